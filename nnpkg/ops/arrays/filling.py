"""The ops that make a tensor by repeating values."""

from __future__ import annotations

import math

import numpy as np

import nnpkg

from .._tensorflow import (
    FLOAT,
    INDEX,
    NUMBER,
    Array,
    checked_shape,
    declarer,
    like_first,
    of_rank,
    require,
    scalar,
)
from ._values import VALUE, filled, vector, zero

ops = nnpkg.Registry()
op = declarer(ops)


op("ZerosLike", f"{VALUE} x", shape=like_first)(lambda x: filled(x.shape, zero(x.dtype)))
op("OnesLike", f"{NUMBER}|bool x", shape=like_first)(lambda x: np.ones_like(x))


@op("Fill", f"{INDEX} dims, {VALUE} value")
def fill(dims: Array, value: Array) -> Array:
    scalar("value", value)
    return filled(vector("dims", np.atleast_1d(dims)), value.reshape(()))


@op("Empty", "int32 shape", VALUE)
def empty(shape: Array, *, node: nnpkg.Node) -> Array:
    return filled(vector("shape", shape), zero(node.outputs[0].dtype))


@op("BroadcastTo", f"{VALUE} x, {INDEX} shape")
def broadcast_to(x: Array, shape: Array) -> Array:
    return np.broadcast_to(x, checked_shape(vector("shape", shape)))


@op("Tile", f"{VALUE} x, {INDEX} multiples")
def tile(x: Array, multiples: Array) -> Array:
    counts = vector("multiples", multiples)
    require(len(counts) == x.ndim, f"multiples must have {x.ndim} numbers")
    require(min(counts, default=0) >= 0, "multiples cannot be negative")
    shape = checked_shape(size * count for size, count in zip(x.shape, counts))
    return np.tile(x, counts) if all(shape) else np.empty(shape, x.dtype)


@op("OneHot", f"uint8|int8|{INDEX} indices, int32 depth, {VALUE} on_value, {VALUE} off_value")
def one_hot(indices: Array, depth: Array, on: Array, off: Array, *, axis: int) -> Array:
    require(-1 <= axis <= indices.ndim, f"axis must be from -1 to {indices.ndim}")
    count, flat = scalar("depth", depth), indices.ravel().astype(np.int64)
    result = filled((*indices.shape, count), of_rank("off_value", off, 0))
    (rows,) = np.nonzero((flat >= 0) & (flat < count))
    result.reshape(-1)[rows * count + flat[rows]] = of_rank("on_value", on, 0)
    return np.moveaxis(result, -1, axis)


@op("LinSpace", f"{FLOAT} start, {FLOAT} stop, {INDEX} num")
def lin_space(start: Array, stop: Array, num: Array) -> Array:
    (count,) = checked_shape([scalar("num", num)])
    require(count, "num must be at least 1")
    step = (of_rank("stop", stop, 0) - of_rank("start", start, 0)) / start.dtype.type(count - 1)
    result: Array = start + step * np.arange(count).astype(start.dtype)
    result[-1] = stop
    result[0] = start
    return result


@op("Range", "float16|bfloat16 start, float16|bfloat16 limit, float16|bfloat16 delta")
def short_range(start: Array, limit: Array, delta: Array) -> Array:
    """The other dtypes have a native kernel."""
    steps = float(scalar("each input", np.asarray((limit - start) / delta)))
    require(0 <= steps < math.inf, f"steps of {delta} do not lead from {start} to {limit}")
    (count,) = checked_shape([math.ceil(steps)])
    return np.asarray(start + np.arange(count).astype(start.dtype) * delta)
