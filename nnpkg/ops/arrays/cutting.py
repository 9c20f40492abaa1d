"""The ops that cut tensors into parts, and put parts together."""

from __future__ import annotations

from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import (
    INDEX,
    Array,
    declarer,
    like_first,
    require,
    scalar,
)
from ._slices import assign_slice, slice_index
from ._values import VALUE, axis_of, filled, vector, zero

ops = nnpkg.Registry()
op = declarer(ops)


@op("Slice", f"{VALUE} x, {INDEX} begin, {INDEX} size")
def slice_(x: Array, begin: Array, size: Array) -> Array:
    require(begin.shape == size.shape == (x.ndim,), f"begin and size must have {x.ndim} numbers")
    index: list[Any] = [...]
    for first, count, whole in zip(begin.tolist(), size.tolist(), x.shape):
        last = whole if count == -1 else first + count
        require(0 <= first <= last <= whole, f"{first}:{last} is no slice of {whole} elements")
        index.append(slice(first, last))
    return np.asarray(x[tuple(index)])


_BOUNDS = f"{INDEX} begin, {INDEX} end, {INDEX} strides"


@op("StridedSliceGrad", f"{INDEX} shape, {_BOUNDS}, {VALUE} dy")
def strided_slice_grad(
    shape: Array, begin: Array, end: Array, strides: Array, dy: Array, *, node: nnpkg.Node
) -> Array:
    result = filled(vector("shape", shape), zero(dy.dtype))
    view = result[slice_index(begin, end, strides, node.options)]
    require(view.shape == dy.shape, f"dy must have the slice's shape, {list(view.shape)}")
    np.copyto(view, dy)
    return result


@op("TensorStridedSliceUpdate", f"{VALUE} x, {_BOUNDS}, {VALUE} value", shape=like_first)
def tensor_strided_slice_update(
    x: Array, begin: Array, end: Array, strides: Array, value: Array, *, node: nnpkg.Node
) -> Array:
    result = x.copy()
    assign_slice(result, begin, end, strides, value, node.options)
    return result


@op("Pack", f"{VALUE}... values")
def pack(*values: Array, axis: int) -> Array:
    return np.stack(values, axis)


@op("Concat", f"int32 axis, {VALUE}... values")
def concat(axis: Array, *values: Array) -> Array:
    return np.concatenate(values, axis_of(scalar("axis", axis), values[0].ndim))


op("ParallelConcat", f"{VALUE}... rows")(lambda *rows: np.concatenate(rows))


@op("Unpack", f"{VALUE} x")
def unpack(x: Array, *, axis: int, node: nnpkg.Node) -> tuple[Array, ...]:
    rows, count = np.moveaxis(x, axis, 0), len(node.outputs)
    require(len(rows) == count, f"axis {axis} of {list(x.shape)} must have the size {count}")
    return tuple(rows)


@op("Split", f"int32 axis, {VALUE} x")
def split(axis: Array, x: Array, *, node: nnpkg.Node) -> tuple[Array, ...]:
    return tuple(np.split(x, len(node.outputs), axis_of(scalar("axis", axis), x.ndim)))


@op("SplitV", f"{VALUE} x, int8|{INDEX} size_splits, int32 axis")
def split_v(x: Array, size_splits: Array, axis: Array, *, node: nnpkg.Node) -> tuple[Array, ...]:
    sizes, at = vector("size_splits", size_splits), axis_of(scalar("axis", axis), x.ndim)
    require(len(sizes) == len(node.outputs), "size_splits must have a size for each output")
    if -1 in sizes:
        sizes[sizes.index(-1)] = x.shape[at] - sum(sizes) - 1
    fits = min(sizes) >= 0 and sum(sizes) == x.shape[at]
    require(fits, f"the sizes {size_splits.tolist()} do not add up to {x.shape[at]}")
    return tuple(np.split(x, np.cumsum(sizes)[:-1], at))
