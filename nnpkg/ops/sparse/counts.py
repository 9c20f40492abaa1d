"""Counts how often each value occurs in each row, where the input or the output is sparse."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

import nnpkg
from nnpkg.ops._tensorflow import INDEX, Array, checked_shape, declarer, of_rank, require, scalar
from nnpkg.ops.sparse import _entries
from nnpkg.ops.sparse._entries import Sparse, operand

ops = nnpkg.Registry()
op = declarer(ops)

_WEIGHTS = "int32|int64|float32|float64 weights"


def _count(
    rows: Array, values: Array, weights: Array, limit: int, binary: bool
) -> tuple[Array, Array]:
    """`rows` has a column if there are rows, and else none. A negative limit is no limit."""
    require(not weights.size or weights.shape == values.shape, "each value needs one weight")
    require((values >= 0).all(), "the values must not be negative")
    kept = (values.ravel() < limit) | (limit < 0)
    indices, groups = _entries.distinct(np.column_stack([rows, values.ravel()])[kept])
    if binary:
        return indices, np.ones(len(indices), weights.dtype)
    weights = weights.ravel()[kept] if weights.size else np.ones(len(groups), weights.dtype)
    return indices, _entries.reduced(np.add, weights, groups)


def _check_rows(indices: Array, values: Array, shape: Array) -> None:
    _entries.check(indices, values, shape)
    require(shape.size in (1, 2), "the sparse tensor must have 1 or 2 dimensions")


@op("SparseBincount", f"{operand(INDEX)}, {INDEX} size, {_WEIGHTS}")
def bincount(
    indices: Array, values: Array, shape: Array, size: Array, weights: Array, *, binary_output: bool
) -> Array:
    _check_rows(indices, values, shape)
    bins = np.zeros(checked_shape((*shape[:-1], scalar("size", size))), weights.dtype)
    found, counts = _count(indices[:, :-1], values, weights, bins.shape[-1], binary_output)
    bins[tuple(found.T)] = counts
    return bins


def _sparse_counts(
    rows: Array, batch: Any, values: Array, weights: Array, options: Mapping[str, Any]
) -> Sparse:
    limit = options["maxlength"]
    indices, counts = _count(rows, values, weights, limit or -1, options["binary_output"])
    needed = max(indices[:, -1].max(initial=0) + 1, options["minlength"])
    return indices, counts, np.array([*batch, needed if limit < 0 else limit])


@op("DenseCountSparseOutput", f"{INDEX} values, {_WEIGHTS}")
def count_dense(values: Array, weights: Array, *, node: nnpkg.Node) -> Sparse:
    require(len(of_rank("values", values, 1, 2)) or values.ndim == 1, "values must have rows")
    rows = np.argwhere(np.ones(values.shape, bool))[:, :-1]
    return _sparse_counts(rows, values.shape[:-1], values, weights, node.options)


@op("SparseCountSparseOutput", f"{operand(INDEX)}, {_WEIGHTS}")
def count_sparse(
    indices: Array, values: Array, shape: Array, weights: Array, *, node: nnpkg.Node
) -> Sparse:
    _check_rows(indices, values, shape)
    return _sparse_counts(indices[:, :-1], shape[:-1], values, weights, node.options)


@op("RaggedCountSparseOutput", f"int64 splits, {INDEX} values, {_WEIGHTS}")
def count_ragged(splits: Array, values: Array, weights: Array, *, node: nnpkg.Node) -> Sparse:
    require(of_rank("splits", splits, 1).size > 1, "splits must have a row")
    fits = splits[0] == 0 and splits[-1] == values.size and (splits[1:] >= splits[:-1]).all()
    require(fits, "splits must rise from 0 to the number of values")
    rows = np.arange(splits.size - 1).repeat(np.diff(splits))
    return _sparse_counts(rows[:, None], [splits.size - 1], values, weights, node.options)
