"""The ops that rank, find and tell apart elements."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import (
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


@op("TopKV2", f"{REAL} x, int16|{INDEX} k", f"any, int16|{INDEX}")
def top_k(x: Array, k: Array) -> tuple[Array, Array]:
    count, size = scalar("k", k), of_rank("x", x, 1, math.inf).shape[-1]
    require(0 <= count <= size, f"k must be from 0 to {size}, not {count}")
    # Sorted backwards and read backwards, so that the first of equals comes first.
    order = size - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1][..., :count]
    return np.take_along_axis(x, order, -1), order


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
    wide = x.astype(np.float32) if x.dtype.name == "bfloat16" else x
    return np.unique(wide.ravel(), return_inverse=True, equal_nan=False)[1].reshape(x.shape)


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
