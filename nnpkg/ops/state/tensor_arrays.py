"""TensorFlow 1's arrays of tensors. Their `flow` scalars only put the nodes in order."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import NUMBER, Array, Shape, checked_shape, declarer, of_rank, require, scalar
from ..arrays._values import zero
from ._resources import fits, held, require_dtype

ops = nnpkg.Registry()
op = declarer(ops)

_VALUE = f"{NUMBER}|bool|string"
Partial = Sequence[int] | None


class TensorArray:
    def __init__(self, size: int, dtype: np.dtype[Any], element_shape: Partial) -> None:
        self.size, self.dtype, self.element_shape = size, dtype, element_shape
        self.grows = self.clears = self.one_shape = self.sums = False
        self.items: dict[int, Array] = {}
        self.shapes: dict[int, Shape] = {}  # They outlast the items, for the gradient's zeros.
        self.read_once: set[int] = set()
        self.gradients: dict[str, TensorArray] = {}

    def narrow(self, shape: Partial) -> None:
        """Adds to what is known of the elements' shape."""
        if shape is not None and (known := self.element_shape) is not None:
            merged = list(map(max, shape, known))
            require(fits(merged, shape) and fits(merged, known), "the element shapes disagree")
            shape = merged
        self.element_shape = self.element_shape if shape is None else shape

    def known_shape(self) -> Shape:
        if self.element_shape is None or -1 in self.element_shape:
            raise ValueError("an element was never written, and its shape is not known")
        return checked_shape(self.element_shape)

    def write(self, index: int, value: Array) -> None:
        require_dtype("the array's elements", value.dtype, self.dtype)
        if self.grows:
            self.size = max(self.size, index + 1)
        require(0 <= index < self.size, f"there is no element {index} in an array of {self.size}")
        require(fits(value.shape, self.element_shape), "the value has not the elements' shape")
        require(index not in self.read_once, f"element {index} has been read already")
        if self.one_shape:
            self.element_shape = value.shape
        if index in self.items:
            require(self.sums, f"element {index} has been written already")
            require(value.shape == self.shapes[index], "gradients of different shapes")
            value = value + self.items[index]
        self.items[index], self.shapes[index] = np.array(value), value.shape

    def read(self, index: int) -> Array:
        require(0 <= index < self.size, f"there is no element {index} in an array of {self.size}")
        require(not self.clears or index not in self.read_once, f"element {index} has been cleared")
        self.read_once.add(index)
        if index in self.items:
            return self.items.pop(index) if self.clears else self.items[index]
        shape = self.shapes[index] if index in self.shapes else self.known_shape()
        return np.broadcast_to(zero(self.dtype), shape)

    def join(self, indices: Iterable[int]) -> list[Array]:
        parts = list(map(self.read, indices))
        checked_shape([sum(part.size for part in parts)])
        return parts


def _array(handle: object, node: nnpkg.Node | None = None) -> TensorArray:
    """`node`, if given, reads elements into its first output."""
    array = held(handle, TensorArray)
    require(array.size >= 0, "its array is closed")
    if node:
        require_dtype("the array's elements", array.dtype, node.outputs[0].dtype)
    return array


@op("TensorArrayV3", "int32 size", "resource, float32")
def make(size: Array, *, dtype: str, node: nnpkg.Node) -> tuple[TensorArray, float]:
    (count,), options = checked_shape([scalar("size", size)]), node.options
    kind = np.dtype(object if dtype == "string" else dtype)
    array = TensorArray(count, kind, options["element_shape"])
    array.grows, array.clears = options["dynamic_size"], options["clear_after_read"]
    array.one_shape = options["identical_element_shapes"]
    return array, 0


@op("TensorArrayGradV3", "resource, float32 flow", "resource, float32")
def gradient(handle: object, flow: Array, *, source: str) -> tuple[TensorArray, Array]:
    forward = _array(handle)
    forward.grows = False
    if source not in forward.gradients:
        array = TensorArray(forward.size, forward.dtype, forward.element_shape)
        array.sums, array.clears, array.shapes = True, True, dict(forward.shapes)
        forward.gradients[source] = array
    return forward.gradients[source], flow


@op("TensorArrayWriteV3", f"resource, int32 index, {_VALUE} value, float32 flow", "float32")
def write(handle: object, index: Array, value: Array, flow: Array) -> Array:
    _array(handle).write(scalar("index", index), value)
    return flow


@op("TensorArrayScatterV3", f"resource, int32 indices, {_VALUE} value, float32 flow", "float32")
def scatter(handle: object, indices: Array, value: Array, flow: Array) -> Array:
    require(value.ndim and indices.shape == value.shape[:1], "it needs an index for each row")
    for row, index in enumerate(indices.tolist()):
        _array(handle).write(index, value[row, ...])
    return flow


@op("TensorArraySplitV3", f"resource, {_VALUE} value, int64 lengths, float32 flow", "float32")
def split(handle: object, value: Array, lengths: Array, flow: Array) -> Array:
    array, sizes = _array(handle), of_rank("lengths", lengths, 1).tolist()
    rows = len(of_rank("value", value, 1, math.inf))
    require(min(sizes, default=0) >= 0 and sum(sizes) == rows, "lengths must add up to its rows")
    fitting = array.size == len(sizes) or (array.grows and array.size < len(sizes))
    require(fitting, "it needs a length for each element")
    for index, part in enumerate(np.split(value, np.cumsum(lengths))[:-1]):
        array.write(index, part)
    return flow


@op("TensorArrayReadV3", "resource, int32 index, float32 flow", _VALUE)
def read(handle: object, index: Array, flow: Array, *, node: nnpkg.Node) -> Array:
    return _array(handle, node).read(scalar("index", index))


@op("TensorArrayGatherV3", "resource, int32 indices, float32 flow", _VALUE)
def gather(
    handle: object, indices: Array, flow: Array, *, element_shape: Partial, node: nnpkg.Node
) -> Array:
    array = _array(handle, node)
    array.narrow(element_shape)
    parts = array.join(of_rank("indices", indices, 1).tolist())
    return np.stack(parts) if parts else np.zeros((0, *array.known_shape()))


@op("TensorArrayConcatV3", "resource, float32 flow", f"{_VALUE}, int64")
def concat(
    handle: object, flow: Array, *, element_shape_except0: Partial, node: nnpkg.Node
) -> tuple[Array, list[int]]:
    array = _array(handle, node)
    if not array.size:
        rest = [-1] if element_shape_except0 is None else element_shape_except0
        require(-1 not in rest, "the array is empty, and its elements' shape is not known")
        return np.zeros(checked_shape([0, *rest])), []
    require(array.size - len(array.shapes) < 1 << 20, "too many elements were never written")
    parts = array.join(range(array.size))
    fitting = all(x.ndim and fits(x.shape[1:], element_shape_except0) for x in parts)
    require(fitting, "an element is a scalar, or does not fit element_shape_except0")
    return np.concatenate(parts), list(map(len, parts))


@op("TensorArraySizeV3", "resource, float32 flow", "int32")
def size(handle: object, flow: Array) -> int:
    return _array(handle).size


@op("TensorArrayCloseV3", "resource", "")
def close(handle: object) -> None:
    array = _array(handle)
    array.size, array.items = -1, {}
