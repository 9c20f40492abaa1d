"""The ops that rank, find and tell apart elements."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import (
    FLOAT,
    INDEX,
    NUMBER,
    REAL,
    Array,
    declarer,
    of_rank,
    require,
    scalar,
)
from ._values import axis_of, vector

ops = nnpkg.Registry()
op = declarer(ops)


op("Where", f"{NUMBER}|bool x", "int64")(lambda x: np.argwhere(of_rank("x", x, 1, math.inf)))


def _sortable(x: Array) -> Array:
    """Numpy knows where NaN belongs only in its own dtypes."""
    return x.astype(np.float32) if x.dtype.name == "bfloat16" else x


@op("TopKV2", f"{REAL} x, int16|{INDEX} k", f"any, int16|{INDEX}")
def top_k(x: Array, k: Array) -> tuple[Array, Array]:
    count, size = scalar("k", k), of_rank("x", x, 1, math.inf).shape[-1]
    require(0 <= count <= size, f"k must be from 0 to {size}, not {count}")
    if not (count and x.size):
        return x[..., :count], np.zeros(x[..., :count].shape, np.int32)
    rows = _sortable(x).reshape(-1, size)
    # Only those that reach the k-th largest are sorted. The first of equals comes first.
    row, column = np.nonzero(~(rows < np.partition(rows, -count)[:, -count, None]))
    ranked = column[np.lexsort((-column, rows[row, column], -row))[::-1]]
    starts = row.searchsorted(np.arange(len(rows)))
    order = ranked[starts[:, None] + np.arange(count)].reshape(*x.shape[:-1], count)
    return np.take_along_axis(x, order, -1), order


@op("TopK", f"{REAL} x", "any, int32")
def fixed_top_k(x: Array, *, k: int) -> tuple[Array, Array]:
    return top_k(x, np.array(k))


@op("ApproxTopK", f"{FLOAT} x", "any, int32")
def approx_top_k(
    x: Array, *, k: int, reduction_dimension: int, is_max_k: bool, aggregate_to_topk: bool
) -> tuple[Array, ...]:
    """The exact answer meets every recall target."""
    require(aggregate_to_topk, "aggregate_to_topk must be set")
    rows = np.moveaxis(x, reduction_dimension, -1)
    order = top_k(rows if is_max_k else -rows, np.array(k))[1]
    found = np.take_along_axis(rows, order, -1), order
    return tuple(np.moveaxis(each, -1, reduction_dimension) for each in found)


@op("NthElement", f"{REAL} x, int32 n")
def nth_element(x: Array, n: Array, *, reverse: bool) -> Array:
    at, size = scalar("n", n), of_rank("x", x, 1, math.inf).shape[-1]
    require(0 <= at < size, f"n must be in [0, {size}), and is {at}")
    at = size - 1 - at if reverse else at
    return np.partition(x, at)[..., at]


@op("InTopK", f"float32 predictions, {INDEX} targets", "bool")
def in_top_k(predictions: Array, targets: Array, *, k: int) -> Array:
    rows, classes = of_rank("predictions", predictions, 2).shape
    require(targets.shape == (rows,), f"targets must have {rows} numbers")
    hits = (targets >= 0) & (targets < classes) & np.isfinite(predictions).all(1)
    own = predictions[hits, targets[hits]]
    hits[hits] = (predictions[hits] > own[:, None]).sum(1) < k
    return np.asarray(hits)


@op("InTopKV2", f"float32 predictions, {INDEX} targets, {INDEX} k", "bool")
def in_top_k_v2(predictions: Array, targets: Array, k: Array) -> Array:
    return in_top_k(predictions, targets, k=scalar("k", k))


def _bound(side: Any, rows: Array, values: Array) -> Array:
    fits = len(of_rank("sorted_inputs", rows, 2)) == len(of_rank("values", values, 2))
    require(fits, "sorted_inputs and values must have as many rows")
    places = np.empty(values.shape, np.int64)
    for at in range(len(rows) if values.size else 0):
        places[at] = rows[at].searchsorted(values[at], side)
    return places


for _name, _side in (("LowerBound", "left"), ("UpperBound", "right")):
    op(_name, f"{REAL} sorted_inputs, {REAL} values", INDEX, shape=lambda _, values: values.shape)(
        partial(_bound, _side)
    )


def _codes(x: Array) -> Array:
    """A number for each element, which only equal ones share. A NaN equals nothing."""
    return np.unique(_sortable(x).ravel(), return_inverse=True, equal_nan=False)[1].reshape(x.shape)


def unique(x: Array, axis: Array | None = None, *, node: nnpkg.Node) -> tuple[Array, ...]:
    axes = [] if axis is None else vector("axis", axis)
    require(
        len(axes) == 1 or (not axes and x.ndim == 1), "x must be a vector, or have one axis named"
    )
    at = axis_of(axes[0], x.ndim) if axes else 0
    codes = np.moveaxis(_codes(x), at, 0)
    _, firsts, groups, counts = np.unique(codes, True, True, True, 0 if x.ndim > 1 else None)
    order = np.argsort(firsts)  # TensorFlow keeps the order in which they first occur.
    results = x.take(firsts[order], at), np.argsort(order)[groups.ravel()], counts[order]
    return results[: len(node.outputs)]


for _name, _outputs in (("Unique", INDEX), ("UniqueWithCounts", f"{INDEX}, {INDEX}")):
    op(_name, f"{REAL}|bool|string x", f"any, {_outputs}")(unique)
    op(_name + "V2", f"{REAL}|bool|string x, {INDEX} axis", f"any, {_outputs}")(unique)


@op("ListDiff", f"{REAL}|string x, {REAL}|string y", f"any, {INDEX}")
def list_diff(x: Array, y: Array) -> tuple[Array, Array]:
    codes = _codes(np.concatenate([of_rank("x", x, 1), of_rank("y", y, 1)]))
    kept = np.flatnonzero(~np.isin(codes[: len(x)], codes[len(x) :]))
    return x[kept], kept
