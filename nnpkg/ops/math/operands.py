"""Elementwise ops with rules of their own for their operands' shapes."""

import functools
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import FLOAT, NUMBER, REAL, Array, broadcast, declarer, like_first, require
from ._formulas import require_one_shape, widened

ops = nnpkg.Registry()
op = declarer(ops)

PLAIN = f"{NUMBER}|bool|string"
CHOICE = f"bool condition, {PLAIN} yes, {PLAIN} no"


@op("SelectV2", CHOICE, "any", shape=broadcast)
def select_v2(condition: Array, yes: Array, no: Array) -> Array:
    return np.where(condition, yes, no)


@op("Select", CHOICE, "any", shape=lambda _, yes, no: yes.shape)
def select(condition: Array, yes: Array, no: Array) -> Array:
    require_one_shape(yes, no)
    require(
        condition.shape in ((), yes.shape[:1], yes.shape),
        f"the condition must be a scalar, or have a value for each row or each element of "
        f"{list(yes.shape)}, and has the shape {list(condition.shape)}",
    )
    return np.where(condition[(..., *[None] * (yes.ndim - condition.ndim))], yes, no)


@op("ClipByValue", f"{REAL} x, {REAL} low, {REAL} high", "any", shape=like_first)
@widened
def clip_by_value(x: Array, low: Array, high: Array) -> Any:
    require_one_shape(x, *(limit for limit in (low, high) if limit.ndim))
    return np.maximum(np.minimum(x, high), low)


@op("AddN", f"{NUMBER} first, {NUMBER}... others", "any", shape=like_first)
@widened
def add_n(*inputs: Array) -> Any:
    require_one_shape(*inputs)
    return functools.reduce(np.add, inputs)


@op("ApproximateEqual", f"{FLOAT} x, {FLOAT} y", "bool", shape=like_first)
@widened
def approximate_equal(x: Array, y: Array, *, tolerance: float) -> Any:
    require_one_shape(x, y)
    return np.abs(x - y) <= x.dtype.type(tolerance)


@op("Cross", f"{REAL} a, {REAL} b", "any", shape=like_first)
@widened
def cross(a: Array, b: Array) -> Any:
    require_one_shape(a, b)
    require(a.shape[-1:] == (3,), f"the last size in {list(a.shape)} must be 3")
    return np.cross(a, b)


@op("Bucketize", f"{REAL} x", "int32", shape=like_first)
class Bucketize:
    def __init__(self, *, boundaries: list[float]) -> None:
        self.boundaries = np.array(boundaries, np.float32)
        require(not (self.boundaries[1:] < self.boundaries[:-1]).any(), "boundaries must be sorted")

    def __call__(self, x: Array) -> Any:
        # TensorFlow compares an integer as a float32.
        values = x if x.dtype == np.float64 else x.astype(np.float32)
        return np.searchsorted(self.boundaries, values, "right")


@op("Bitcast", f"{NUMBER} x", NUMBER)
def bitcast(x: Array, *, node: nnpkg.Node) -> Array:
    """A narrower dtype adds a last axis, and a wider one takes it away."""
    dtype, shape = node.outputs[0].dtype, x.shape
    if dtype.itemsize < x.itemsize:
        shape = (*shape, x.itemsize // dtype.itemsize)
    elif dtype.itemsize > x.itemsize:
        parts = dtype.itemsize // x.itemsize
        require(shape[-1:] == (parts,), f"the last size in {list(shape)} must be {parts}")
        shape = shape[:-1]
    return x.ravel().view(np.uint8).view(dtype).reshape(shape)


@op("ToBool", f"{PLAIN} x", "bool", shape=lambda x: ())
def to_bool(x: Array) -> bool:
    return bool(x.size if x.ndim else x.item())
