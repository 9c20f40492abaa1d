"""Making a case's calls on a Session, and comparing the results."""

import os

import numpy as np

import nnpkg

from . import kernels
from .graph import brief
from .values import numpy_dtype
from .writing import write_model


def laid_out(array, layout):
    """A copy that lies in memory this way."""
    if layout == "strided":
        copy = np.empty((*array.shape, 2), array.dtype)[..., 0]
    elif layout == "misaligned" and array.dtype != object:
        copy = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    else:
        copy = np.empty(array.shape, array.dtype, "F" if layout == "fortran" else "C")
    copy[...] = array
    copy.flags.writeable = layout != "read-only"
    return copy


def assert_same(got, expected, what):
    alike = (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if not (alike and np.all((got == expected) | ((got != got) & (expected != expected)))):
        raise AssertionError(
            f"{what} is {got.dtype} {brief(got)}, and should be {expected.dtype} {brief(expected)}"
        )


def _targets(run, inputs):
    """Arrays for `out`, with contents that no result has."""
    spare = [x for x in inputs if x.flags.writeable] if run.out == "inputs" else []
    for expected in run.expected:
        fits = [(x.dtype, x.shape) == (expected.dtype, expected.shape) for x in spare]
        if any(fits):
            yield spare.pop(fits.index(True))
        else:
            filler = b"unwritten" if expected.dtype == object else 77
            yield laid_out(np.full(expected.shape, filler).astype(expected.dtype), run.out)


def _call(session, run):
    """Returns the results in the graph's order."""
    graph = run.graph
    inputs = [laid_out(array, run.layout) for array in run.inputs]
    targets = list(_targets(run, inputs)) if run.out and run.expected else None
    input_names, output_names = [t.name for t in graph.inputs], [t.name for t in graph.outputs]
    if run.signature:
        input_names = [f"in{at}" for at in range(len(graph.inputs))]
        output_names = [f"out{at}" for at in range(len(graph.outputs))]
    interface = session.signatures[run.signature] if run.signature else session
    assert [spec.name for spec in interface.inputs] == input_names
    assert [spec.name for spec in interface.outputs] == output_names
    assert [spec.dtype for spec in interface.outputs] == [
        numpy_dtype(t.dtype) for t in graph.outputs
    ]
    given, out = inputs, targets
    if run.by_name:
        given = dict(reversed(list(zip(input_names, inputs))))
        if targets and len(set(output_names)) == len(targets):
            out = dict(zip(output_names, targets))
    results = session.run(given, run.signature, out)
    assert len(results) == len(graph.outputs)
    assert all(result is target for result, target in zip(results, targets or ()))
    for name, array, original in zip(input_names, inputs, run.inputs):
        if not any(array is target for target in targets or ()):
            assert_same(array, original, f"after the run, input {name}")
            if array.flags.writeable:  # No result, and no later run, may still depend on it.
                array[...] = b"" if array.dtype == object else 1
    return results


def _check_run(session, run, compare):
    if run.reset_first:
        session.reset()
    os.environ.pop(kernels.FAIL_VARIABLE, None)
    if run.failing:
        os.environ[kernels.FAIL_VARIABLE] = "1"
    try:
        results = _call(session, run)
    except nnpkg.KernelError as error:
        if run.expected is None and kernels.FAILURE in str(error):
            return []
        raise
    assert run.expected is not None, "a kernel's failure was not reported"
    for at, (got, expected) in enumerate(zip(results, run.expected)):
        compare(got, expected, f"output {at} ({run.graph.outputs[at].name})")
    return results


def open_session(case, libraries, providers=()):
    path = write_model(case.main, case.signatures).save()
    ops = kernels.registry(libraries, case.replacing)
    session = nnpkg.Session(path, ops=ops, threads=case.threads, providers=providers)
    kernels.register_nnfw_style(session, {node.op for g in case.graphs() for node in g.nodes})
    return session


def check_case(case, libraries, providers=(), compare=assert_same):
    kept = []
    with open_session(case, libraries, providers) as session:
        if case.prepare_first:
            session.prepare()
        for at, run in enumerate(case.runs):
            try:
                kept += [(y, y.copy()) for y in _check_run(session, run, compare)]
            except Exception as error:
                raise AssertionError(f"run {at}: {type(error).__name__}: {error}") from error
    for result, copy in kept:
        assert_same(result, copy, "after later runs, a result")
