"""Takes the last axis of a tensor as a set."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

import nnpkg
from nnpkg.ops._tensorflow import Array, checked_shape, declarer, require
from nnpkg.ops.sparse import _entries
from nnpkg.ops.sparse._entries import Sparse, operand

ops = nnpkg.Registry()
op = declarer(ops)

_MEMBERS = "int8|int16|int32|int64|uint8|uint16|string"
_OPERATIONS: dict[str, Callable[[Array, Array], Array]] = {
    "a-b": np.greater,
    "b-a": np.less,
    "intersection": np.logical_and,
    "union": np.logical_or,
}


class _Sets(NamedTuple):
    owners: Array  # For each member, the index of its set.
    members: Array
    shape: Array  # Without the last axis.


def _dense(x: Array) -> _Sets:
    require(x.ndim >= 2, "a tensor of sets must have 2 dimensions or more")
    owners = np.argwhere(np.ones(x.shape, bool))[:, :-1]
    return _Sets(owners, x.ravel(), np.array(x.shape[:-1]))


def _sparse(tensor: Sequence[Array], validate: bool) -> _Sets:
    indices, values, shape = tensor
    _entries.check(indices, values, shape)
    require(shape.size >= 2, "a tensor of sets must have 2 dimensions or more")
    if validate:
        _entries.check_order(indices)
    return _Sets(indices[:, :-1], values, shape[:-1])


def _combined(a: _Sets, b: _Sets, operation: str) -> Sparse:
    choose = _OPERATIONS.get(operation.lower())
    if choose is None:
        raise ValueError(f"set_operation must be one of {', '.join(_OPERATIONS)}")
    require(np.array_equal(a.shape, b.shape), "the shapes must agree, apart from the last axis")
    members, codes = np.unique(np.concatenate([a.members, b.members]), return_inverse=True)
    owners = np.concatenate([a.owners, b.owners])
    pairs, places = _entries.distinct(np.column_stack([owners, codes]))
    present = np.zeros((2, len(pairs)), bool)
    present[0, places[: len(a.members)]] = present[1, places[len(a.members) :]] = True
    pairs = pairs[choose(*present)]
    sizes = np.bincount(_entries.distinct(pairs[:, :-1])[1])
    indices = np.column_stack([pairs[:, :-1], _entries.places_in_runs(sizes)])
    return indices, members[pairs[:, -1]], np.append(a.shape, sizes.max(initial=0))


@op("DenseToDenseSetOperation", f"{_MEMBERS} a, {_MEMBERS} b")
def dense_with_dense(a: Array, b: Array, *, set_operation: str) -> Sparse:
    return _combined(_dense(a), _dense(b), set_operation)


@op("DenseToSparseSetOperation", f"{_MEMBERS} a, {operand(_MEMBERS, 'b_')}")
def dense_with_sparse(a: Array, *b: Array, set_operation: str, validate_indices: bool) -> Sparse:
    return _combined(_dense(a), _sparse(b, validate_indices), set_operation)


@op("SparseToSparseSetOperation", f"{operand(_MEMBERS, 'a_')}, {operand(_MEMBERS, 'b_')}")
def sparse_with_sparse(*inputs: Array, set_operation: str, validate_indices: bool) -> Sparse:
    a, b = (_sparse(each, validate_indices) for each in (inputs[:3], inputs[3:]))
    return _combined(a, b, set_operation)


@op("SetSize", operand(_MEMBERS), "int32")
def set_size(indices: Array, values: Array, shape: Array, *, validate_indices: bool) -> Array:
    sets = _sparse((indices, values, shape), validate_indices)
    sizes = np.zeros(checked_shape(sets.shape), np.int32)
    codes = np.unique(sets.members, return_inverse=True)[1]
    pairs, _ = _entries.distinct(np.column_stack([sets.owners, codes]))
    np.add.at(sizes.reshape(-1), _entries.offsets(pairs[:, :-1], sets.shape), 1)
    return sizes
