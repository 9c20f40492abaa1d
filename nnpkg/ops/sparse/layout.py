"""Moves the entries of sparse tensors, of any dtype."""

from __future__ import annotations

import math

import numpy as np

import nnpkg
from nnpkg.ops._tensorflow import (
    INDEX,
    NUMBER,
    Array,
    checked_shape,
    declarer,
    of_rank,
    require,
    scalar,
)
from nnpkg.ops.sparse import _entries
from nnpkg.ops.sparse._entries import Sparse, operand

ops = nnpkg.Registry()
op = declarer(ops)


@op("SparseToDense", f"{INDEX} indices, {INDEX} shape, any values, any default_value")
def to_dense(
    indices: Array, shape: Array, values: Array, default: Array, *, validate_indices: bool
) -> Array:
    indices = indices if of_rank("indices", indices, 0, 2).ndim == 2 else indices.reshape(-1, 1)
    values = values if values.ndim else np.broadcast_to(values, len(indices))
    _entries.check(indices, values, shape)
    if validate_indices:
        _entries.check_order(indices)
    dense = np.full(checked_shape(shape), of_rank("default_value", default, 0))
    dense.reshape(-1)[_entries.offsets(indices, shape)] = values
    return dense


@op("SparseReorder", operand())
def reorder(indices: Array, values: Array, shape: Array) -> tuple[Array, Array]:
    _entries.check_form(indices, values, shape)
    ranked = _entries.order(indices)
    return indices[ranked], values[ranked]


@op("SparseFillEmptyRows", f"{operand()}, any default_value")
def fill_empty_rows(
    indices: Array, values: Array, shape: Array, default: Array
) -> tuple[Array, Array, Array, Array]:
    _entries.check_form(indices, values, shape)
    require(shape.size, "the sparse tensor must have rows")
    _entries.check_inside(indices[:, :1], shape[:1])
    is_empty = np.ones(checked_shape((shape[0], shape.size))[0], bool)
    is_empty[indices[:, 0]] = False
    added = np.zeros((is_empty.sum(), shape.size), np.int64)
    added[:, 0] = np.flatnonzero(is_empty)
    filled = np.concatenate([indices, added])
    fillers = np.full(len(added), of_rank("default_value", default, 0))
    ranked = _entries.order(filled[:, :1])
    moved_to = np.argsort(ranked)[: len(values)]
    return filled[ranked], np.concatenate([values, fillers])[ranked], is_empty, moved_to


@op("SparseFillEmptyRowsGrad", f"int64 reverse_index_map, {NUMBER} grad_values")
def fill_empty_rows_grad(moved_to: Array, grads: Array) -> tuple[Array, Array]:
    of_rank("reverse_index_map", moved_to, 1)
    _entries.check_inside(moved_to[:, None], np.array(of_rank("grad_values", grads, 1).shape))
    return grads[moved_to], np.delete(grads, moved_to).sum()


@op("SparseReshape", "int64 indices, int64 shape, int64 new_shape")
def reshape(indices: Array, shape: Array, new_shape: Array) -> tuple[Array, Array]:
    _entries.check(indices, np.empty(len(of_rank("indices", indices, 2))), shape)
    count, sizes = math.prod(shape.tolist()), of_rank("new_shape", new_shape, 1).tolist()
    require(count < 1 << 63, "the sparse tensor has more elements than int64 can count")
    if sizes.count(-1) == 1 and all(sizes):
        sizes[sizes.index(-1)] = count // -math.prod(sizes)
    fits = min(sizes, default=0) >= 0 and math.prod(sizes) == count
    require(fits, f"the shape {shape.tolist()} cannot become {new_shape.tolist()}")
    rest = _entries.offsets(indices, shape)
    moved = np.empty(checked_shape((len(indices), len(sizes))), np.int64)
    for axis in reversed(range(len(sizes))):
        rest, moved[:, axis] = np.divmod(rest, sizes[axis])
    return moved, np.array(sizes, np.int64)


def _axis(name: str, axis: int, shape: Array) -> int:
    require(-shape.size <= axis < shape.size, f"{name} {axis} is no axis of {shape.tolist()}")
    return axis % shape.size


@op("SparseConcat", "int64 indices, any... rest")
def concat(*inputs: Array, concat_dim: int) -> Sparse:
    count = len(inputs) // 3
    require(len(inputs) == 3 * count, "each operand needs indices, values and a shape")
    axis = _axis("concat_dim", concat_dim, inputs[-1])
    others, moved, length = np.delete(inputs[-1], axis), [], 0
    step = (np.arange(inputs[-1].size) == axis).astype(np.int64)
    for indices, values, shape in (inputs[at::count] for at in range(count)):
        _entries.check_form(indices, values, shape)
        fits = shape.shape == step.shape and (np.delete(shape, axis) == others).all()
        require(fits, "the shapes must agree, apart from concat_dim")
        moved.append(indices + step * length)
        length += int(shape[axis])
        require(length < 1 << 63, "the result is longer than int64 can count")
    joined = np.concatenate(moved), np.concatenate(inputs[count : 2 * count])
    shape = np.insert(others, axis, length)
    return (*reorder(*joined, shape), shape)


@op("SparseSlice", f"{operand()}, int64 start, int64 size")
def cut(indices: Array, values: Array, shape: Array, start: Array, size: Array) -> Sparse:
    _entries.check_form(indices, values, shape)
    require(start.shape == size.shape == shape.shape, "start and size need a number for each axis")
    require((start >= 0).all() and (size >= 0).all(), "start and size must not be negative")
    kept = ((indices >= start) & (indices - start < size)).all(1)
    return indices[kept] - start, values[kept], np.clip(shape - start, 0, size)


@op("SparseSliceGrad", f"{NUMBER} grads, int64 input_indices, int64 start, int64 output_indices")
def cut_grad(grads: Array, indices: Array, start: Array, kept: Array) -> Array:
    _entries.check_form(kept, grads, start)
    require(indices.shape[1:] == start.shape, "input_indices needs a column for each axis")
    merged, all_at, kept_at = _entries.union(indices, kept + start)
    require(np.isin(kept_at, all_at).all(), "output_indices is no slice of input_indices")
    spread = np.zeros(len(merged), grads.dtype)
    spread[kept_at] = grads
    taken: Array = spread[all_at]
    return taken


@op("SparseSplit", f"int64 split_dim, {operand()}")
def split(
    split_dim: Array, indices: Array, values: Array, shape: Array, *, node: nnpkg.Node
) -> tuple[Array, ...]:
    _entries.check(indices, values, shape)
    axis, count = _axis("split_dim", scalar("split_dim", split_dim), shape), len(node.outputs) // 3
    require(1 <= count <= shape[axis], f"num_split must be from 1 to {shape[axis]}")
    start, size, parts = np.zeros_like(shape), shape.copy(), []
    for at in range(count):
        size[axis] = shape[axis] // count + (at < shape[axis] % count)
        parts.append(cut(indices, values, shape, start, size))
        start[axis] += size[axis]
    return tuple(part[kind] for kind in range(3) for part in parts)
