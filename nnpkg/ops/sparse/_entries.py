"""Checks, sorts and groups the entries of sparse tensors.

A sparse tensor's own shape may be far too large for any dense one, so nothing here flattens it.
"""

from __future__ import annotations

import numpy as np

from nnpkg.ops._tensorflow import Array, of_rank, require

Sparse = tuple[Array, Array, Array]


def operand(dtypes: str = "any", prefix: str = "") -> str:
    """The three inputs, for a schema."""
    return f"int64 {prefix}indices, {dtypes} {prefix}values, int64 {prefix}shape"


def check_form(indices: Array, values: Array, shape: Array) -> None:
    wanted = of_rank("values", values, 1).size, of_rank("shape", shape, 1).size
    if indices.shape != wanted:
        raise ValueError(f"indices must have the shape {list(wanted)}, not {list(indices.shape)}")
    require((shape >= 0).all(), "a sparse tensor's shape has a negative size")


def check_inside(indices: Array, shape: Array) -> None:
    outside = (indices < 0) | (indices >= shape)
    if outside.any():
        index = indices[outside.any(1)][0].tolist()
        raise ValueError(f"the index {index} is outside the shape {shape.tolist()}")


def check(indices: Array, values: Array, shape: Array) -> None:
    check_form(indices, values, shape)
    check_inside(indices, shape)


def check_order(indices: Array) -> None:
    """The indices must be inside a shape."""
    steps = np.diff(indices, axis=0)
    rising = steps.size and (steps[np.arange(len(steps)), (steps != 0).argmax(1)] > 0).all()
    message = "the indices are repeated or out of order; tf.sparse.reorder sorts them"
    require(len(indices) < 2 or rising, message)


def order(indices: Array) -> Array:
    """Row-major and stable."""
    return np.lexsort(indices.T[::-1]) if indices.size else np.arange(len(indices))


def distinct(indices: Array) -> tuple[Array, Array]:
    """The different indices in order, and for each entry the position of its own among them."""
    ranked = order(indices)
    indices = indices[ranked]
    is_new = np.ones(len(indices), bool)
    is_new[1:] = (indices[1:] != indices[:-1]).any(1)
    groups = np.empty_like(ranked)
    groups[ranked] = is_new.cumsum() - 1
    return indices[is_new], groups


def union(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """`distinct` for two lists of indices."""
    merged, groups = distinct(np.concatenate([first, second]))
    return merged, groups[: len(first)], groups[len(first) :]


def reduced(function: np.ufunc, values: Array, groups: Array) -> Array:
    """One value for each group that `distinct` found."""
    ranked = np.argsort(groups, kind="stable")
    return function.reduceat(values[ranked], np.flatnonzero(np.diff(groups[ranked], prepend=-1)))


def places_in_runs(lengths: Array) -> Array:
    """Counts from 0 in each of the runs that follow one another."""
    places: Array = np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)
    return places


def offsets(indices: Array, shape: Array) -> Array:
    """Where the entries lie in a flat dense tensor, whose size must fit in int64."""
    flat = np.zeros(len(indices), np.int64)
    for column, size in zip(indices.T, shape):
        flat = flat * size + column
    return flat
