"""Checks one kernel, with no model file."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..runtime.engine.delegate import Observer
from ..runtime.loading.registry import Registry
from ..runtime.session.options import Options
from ..runtime.session.package_runner import PackageRunner
from ..spec.conversion import conform
from ..spec.errors import KernelError
from ..spec.options import encode_options
from ..spec.tensor import Array, TensorSpec
from ..tools.compare import compare, position
from .model_writer import ModelWriter

_POISONS = (0xA5, 0x5A)


@contextmanager
def model_file(content: bytes) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="nnpkg-") as folder:
        with open(path := os.path.join(folder, "check.tflite"), "wb") as file:
            file.write(content)
        yield path


def _array(value: Any) -> Array:
    array = np.asarray(value)
    return conform(array, np.dtype(object)) if array.dtype.kind in "OSUT" else array


def _spec(value: Any) -> TensorSpec:
    if isinstance(value, TensorSpec):
        return value
    array = _array(value)
    return TensorSpec(array.shape, array.dtype, value=array)


def _poisoned(array: Array, poison: int) -> Array:
    raw = np.ascontiguousarray(array).ravel().view(np.uint8).reshape(-1, array.itemsize)
    result: Array = np.all(raw == poison, axis=1)
    return result


def opcheck(
    ops: Registry | None,
    op: str,
    inputs: Sequence[Array | TensorSpec | None],
    outputs: Sequence[Array | TensorSpec] | None = None,
    *,
    options: Mapping[str, Any] | bytes = b"",
    version: int = 1,
    reference: Callable[..., Any] | Registry | None = None,
    atol: float = 1e-5,
    rtol: float = 1e-5,
) -> list[Array]:
    """Runs one kernel on the given inputs, with no model file, and checks it for common faults.

    Args:
        ops: The Registry with the kernel. Without one there, the op library's is used.
        op: The op's name.
        inputs: An array for each input, or None for an omitted one. To give one a
            quantization, pass a `TensorSpec` with a `value`.
        outputs: An array or `TensorSpec` with the right dtype and shape for each output.
            Default: those of the reference function's results, or else of the first input.
        options: The node's options, as a dict or as raw bytes.
        version: The node's op version.
        reference: What gives the right answer: another Registry, or a function that takes the
            inputs, and a dict's options by keyword.
        atol: The absolute difference from the reference that is allowed.
        rtol: The relative difference that is allowed on top of that.

    Returns:
        The kernel's outputs.

    Raises:
        KernelError: The kernel fails, gives a wrong shape, changes an input, leaves output
            unwritten, writes out of bounds, is not deterministic, or differs from `reference`.
        UnresolvedOpError: There is no kernel for `op`.

    Example:
        opcheck(ops, "Scale", [x], options={"factor": 2}, reference=lambda x, factor: x * factor)
    """
    specs = [None if value is None else _spec(value) for value in inputs]
    arrays = [spec and spec.value for spec in specs]
    present = [array for array in arrays if array is not None]
    expected = None
    if callable(reference):
        result = reference(*arrays, **({} if isinstance(options, bytes) else options))
        expected = [_array(item) for item in (result if isinstance(result, tuple) else [result])]
    wanted = list(map(_spec, outputs if outputs is not None else expected or present[:1]))

    writer = ModelWriter()
    sources = [-1 if spec is None else writer.tensor(spec) for spec in specs]
    targets = list(map(writer.tensor, wanted))
    raw = options if isinstance(options, bytes) else encode_options(options)
    writer.custom(op, version, sources, targets, raw)

    with model_file(writer.finish([at for at in sources if at >= 0], targets)) as path:

        def run(registry: Registry | None, poison: int) -> list[list[Array]]:
            with PackageRunner(path, Options(registry, threads=1)) as session:
                session.loader.observers = {0: Observer(poison=poison)}
                first = session.run(present)
                session.reset()
                return [first, session.run(present)]

        (got, after_reset), (again, _), (other, _) = (run(ops, _POISONS[n]) for n in (0, 0, 1))
        if isinstance(reference, Registry):
            expected = run(reference, _POISONS[0])[0]

    for at, (array, spec) in enumerate(zip(got, wanted)):
        if not spec.accepts(array.shape):
            raise KernelError(
                f"{op}: its shape function, prepare or eval gave output {at} the shape "
                f"{list(array.shape)}, expected {list(spec.shape)}."
            )
        if array.dtype.kind != "O" and array.shape == other[at].shape:
            unwritten = _poisoned(array, _POISONS[0]) & _poisoned(other[at], _POISONS[1])
            if unwritten.any():
                raise KernelError(
                    f"{op}: it left {unwritten.sum()} of the {array.size} elements of output {at} "
                    f"unwritten, the first at {position(int(unwritten.argmax()), array.shape)}."
                )
        for results, fault, tolerances in (
            (again, "is not deterministic", (0.0, 0.0)),
            (after_reset, "gives another result after reset()", (0.0, 0.0)),
            (other, "depends on memory that it did not write, or reads out of bounds", (0.0, 0.0)),
            (expected or got, "differs from the reference", (atol, rtol)),
        ):
            agree, detail = compare(array, results[at], *tolerances)
            if not agree:
                raise KernelError(f"{op}: it {fault}: in output {at}, {detail}.")
    return got
