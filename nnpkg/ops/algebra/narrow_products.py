"""Products of types below 32 bits. They are summed in 32 bits, and rounded once."""

from __future__ import annotations

import math

import numpy as np

import nnpkg
from nnpkg.ops._tensorflow import Array, checked_shape, declarer, of_rank, require

from ._matrices import must_fit

ops = nnpkg.Registry()
op = declarer(ops)

_HALF = "float16|bfloat16"
_PAIR = f"{_HALF} x, {_HALF} y"
_MIXED = "bfloat16|int8|uint8|int16"


def _batch_product(x: Array, y: Array, *, adj_x: bool, adj_y: bool) -> Array:
    x, y = of_rank("x", x, 2, math.inf), of_rank("y", y, 2, math.inf)
    x, y = x.swapaxes(-1, -2) if adj_x else x, y.swapaxes(-1, -2) if adj_y else y
    must_fit(x.shape[-1] == y.shape[-2], x, y)
    checked_shape((*np.broadcast_shapes(x.shape[:-2], y.shape[:-2]), x.shape[-2], y.shape[-1]))
    wide = np.int32 if x.dtype.kind in "iu" and y.dtype.kind in "iu" else np.float32
    return x.astype(wide) @ y.astype(wide)


def _product(a: Array, b: Array, *, transpose_a: bool, transpose_b: bool) -> Array:
    a, b = of_rank("a", a, 2), of_rank("b", b, 2)
    return _batch_product(a, b, adj_x=transpose_a, adj_y=transpose_b)


op("MatMul", _PAIR)(_product)
op("SparseMatMul", "float32|bfloat16 a, float32|bfloat16 b")(_product)
op("BatchMatMulV2", f"{_HALF}|int16 x, {_HALF}|int16 y")(_batch_product)
op("BatchMatMulV3", f"{_MIXED} x, {_MIXED} y")(_batch_product)


@op("BatchMatMul", _PAIR)
def equal_batches(x: Array, y: Array, *, adj_x: bool, adj_y: bool) -> Array:
    must_fit(x.shape[:-2] == y.shape[:-2], x, y)
    return _batch_product(x, y, adj_x=adj_x, adj_y=adj_y)


@op("Einsum", f"{_HALF} x, {_HALF}? y")
def einsum(x: Array, y: Array | None = None, *, equation: str) -> Array:
    inputs = [each.astype(np.float32) for each in (x, y) if each is not None]
    terms, arrow, result = equation.partition("->")
    require(arrow, f"the equation '{equation}' lacks '->'")
    sizes: dict[str, int] = {}
    batches = []
    for term, each in zip(terms.split(","), inputs, strict=True):
        before, _, after = term.partition("...")
        end = each.ndim - len(after)
        batches.append(each.shape[len(before) : end])
        for label, size in zip(before + after, each.shape[: len(before)] + each.shape[end:]):
            # numpy would broadcast a label of size 1.
            require(sizes.setdefault(label, size) == size, f"the sizes of '{label}' differ")
    checked_shape((*np.broadcast_shapes(*batches), *(sizes.get(label, 1) for label in result)))
    require("..." in result or not any(batches), f"the result of '{equation}' needs '...'")
    return np.asarray(np.einsum(equation, *inputs, optimize=True))
