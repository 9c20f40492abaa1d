"""Runs a case in nnpkg, in each form that the converter may write, against TensorFlow's answer."""

import numpy as np
from flatbuffers import flexbuffers

import nnpkg
from nnpkg.runtime.engine.delegate import Observer
from nnpkg.runtime.planning.engine_ops import ENGINE_OPS
from nnpkg.runtime.session.options import Options
from nnpkg.runtime.session.package_runner import PackageRunner

from builder import Model, flex_bytes, schema

# "flex" has free inputs. "old" has constant ones and no default attributes, and runs on two
# threads with fences around its memory. "plain" has names without the prefix.
FORMS = ("flex", "old", "plain")
_TOLERANCES = {
    "float16": 4e-3, "bfloat16": 3e-2, "float32": 1e-5, "float64": 1e-10,
    "complex64": 1e-5, "complex128": 1e-10,
}  # fmt: skip


def _name(array):
    return "string" if array.dtype.kind == "O" else array.dtype.name


def _options(node, form):
    if form != "plain":
        return flex_bytes(node["op"], node["node_def" if form == "flex" else "stripped"])
    if node["op"].startswith("TensorList"):
        return b""

    def written(value):
        if isinstance(value, dict):
            return getattr(schema.TensorType, value["type"].upper())
        if isinstance(value, list):
            return list(map(written, value))
        is_text = isinstance(value, bytes) and value.isascii()
        return value.decode() if is_text else value

    return bytes(flexbuffers.Dumps({key: written(value) for key, value in node["map"].items()}))


def _model(nodes, form):
    """No output declares its shape, as when the converter does not know it."""
    model, inputs, outputs = Model(), [], []

    def tensor(source):
        if isinstance(source, tuple):
            return outputs[source[0]][source[1]]
        if form == "old" and source.size:
            return model.const(source, _name(source))
        inputs.append(source)
        return model.input(source.shape if form == "plain" else [-1] * source.ndim, _name(source))

    for node in nodes:
        given = list(map(tensor, node["inputs"]))
        outputs.append([model.tensor((), dtype) for dtype in node["dtypes"]])
        model.custom(
            "Flex" * (form != "plain") + node["op"], given, outputs[-1], _options(node, form)
        )
    return model.output(*outputs[-1]), inputs


def _agree(ours, theirs, tolerance):
    assert len(ours) == len(theirs)
    for at, (got, wanted) in enumerate(zip(ours, theirs)):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), (
            f"output {at} is {got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}"
        )
        limit = _TOLERANCES.get(_name(wanted)) if tolerance is None else tolerance
        if limit is None or wanted.dtype.kind in "Ob":
            np.testing.assert_array_equal(got, wanted, f"output {at}")
        else:
            wide = np.complex128 if wanted.dtype.kind == "c" else np.float64
            np.testing.assert_allclose(
                got.astype(wide), wanted.astype(wide), limit, limit, err_msg=f"output {at}"
            )


def check_form(case, answer, form):
    nodes = answer["nodes"]
    if form == "plain" and not all(map(_has_plain_form, nodes)):
        return
    if form == "plain" and answer["error"] and "Trying to modify element" in answer["error"]:
        return  # In this form a list grows.
    model, inputs = _model(nodes, form)
    options = Options(None, trust=True, threads=2 if form == "old" else 1)
    with PackageRunner(model.save(), options) as session:
        if form == "old":
            session.loader.observers = {0: Observer(poison=0xA5)}
        if answer["error"]:
            try:
                results = session.run(inputs)
            except nnpkg.KernelError:
                return
            raise AssertionError(f"it gave {results}, and TensorFlow says: {answer['error']}")
        for theirs in answer["runs"]:
            theirs = [np.asarray(x, object if isinstance(x, bytes) else None) for x in theirs]
            if case.compare:
                case.compare(session.run(inputs), theirs)
            else:
                _agree(session.run(inputs), theirs, case.tolerance)


def _has_plain_form(node):
    if node["op"].startswith("TensorList"):
        # These have no options, so only attributes that change nothing can be left out.
        return node["map"] is not None and node["map"].get("num_elements", -1) == -1
    return node["map"] is not None and node["op"] not in ENGINE_OPS
