"""The ops that reduce the rows that share a segment's number, and their gradients."""

from __future__ import annotations

import math
from collections.abc import Callable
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
    checked_shape,
    declarer,
    of_rank,
    require,
    scalar,
)
from ..arrays._values import filled, zero
from ._indices import in_range, rows_for, scatter_rows

ops = nnpkg.Registry()
op = declarer(ops)


_Divisor = Callable[[Array], Array]  # What a sum is divided by, given the number of its rows.


def _widened(x: Array) -> Array:
    """Sums of 16-bit floats would lose their small terms."""
    return x.astype(np.float32) if x.dtype.name in ("float16", "bfloat16") else x


def _along_rows(factors: Array, like: Array) -> Array:
    return factors.reshape(-1, *[1] * (like.ndim - 1))


def _sorted(
    combine: np.ufunc,
    divisor: _Divisor | None,
    x: Array,
    ids: Array,
    num_segments: Array | None = None,
) -> Array:
    """A segment without rows gives 0, or 1 for a product."""
    rows = _widened(rows_for(of_rank("segment_ids", ids, 1), x))
    require((ids[:-1] <= ids[1:]).all(), "segment_ids must be sorted")
    count = (
        int(ids.max(initial=-1)) + 1
        if num_segments is None
        else scalar("num_segments", num_segments)
    )
    result = filled((count, *x.shape[1:]), np.array(combine is np.multiply, x.dtype))
    starts = np.flatnonzero(np.diff(in_range("segment_ids", ids, count), prepend=-1))
    totals = combine.reduceat(rows, starts, dtype=rows.dtype)
    if divisor:
        by = _along_rows(divisor(np.diff(starts, append=len(ids))), x)
        if x.dtype.kind in "iu":
            by = by.astype(np.int64 if x.dtype.kind == "i" else np.uint64)
            totals = (totals - np.fmod(totals, by)) // by  # It rounds towards zero.
        else:
            totals = totals / by
    result[ids[starts]] = totals
    return result


def _start(combine: np.ufunc, dtype: np.dtype[Any]) -> Array:
    """What a segment without rows gives: for a maximum, the lowest finite value."""
    if combine.identity is not None:
        return np.array(combine.identity, dtype)
    if dtype.kind in "iu":
        return np.array(
            np.iinfo(dtype).max if combine is np.minimum else np.iinfo(dtype).min, dtype
        )
    endless = np.array(np.inf if combine is np.minimum else -np.inf, dtype)
    return np.array(np.nextafter(endless, zero(dtype)), dtype)


def _unsorted(combine: np.ufunc, x: Array, ids: Array, num_segments: Array) -> Array:
    """Rows with a negative number are left out."""
    rows, ids = _widened(rows_for(ids, x)), ids.ravel()
    start = _widened(_start(combine, x.dtype))
    result = filled((scalar("num_segments", num_segments), *rows.shape[1:]), start)
    scatter_rows(
        result, in_range("segment_ids", ids[ids >= 0], len(result)), rows[ids >= 0], combine
    )
    return result


_REDUCTIONS: dict[str, tuple[str, np.ufunc]] = {
    "Sum": (NUMBER, np.add),
    "Prod": (NUMBER, np.multiply),
    "Min": (REAL, np.minimum),
    "Max": (REAL, np.maximum),
}
for _name, (_dtypes, _combine) in _REDUCTIONS.items():
    op("Segment" + _name, f"{_dtypes} x, {INDEX} segment_ids")(partial(_sorted, _combine, None))
    op("UnsortedSegment" + _name, f"{_dtypes} x, int16|{INDEX} segment_ids, {INDEX} num_segments")(
        partial(_unsorted, _combine)
    )
    op(f"Segment{_name}V2", f"{_dtypes} x, {INDEX} segment_ids, {INDEX} num_segments")(
        partial(_unsorted, _combine)
    )
op("SegmentMean", f"{NUMBER} x, {INDEX} segment_ids")(partial(_sorted, np.add, np.positive))


def _require_pairs(indices: Array, ids: Array) -> None:
    fits = indices.ndim == 1 and indices.shape == ids.shape
    require(fits, "indices and segment_ids must be vectors of one length")


def _sparse(divisor: _Divisor | None, x: Array, indices: Array, ids: Array, *count: Array) -> Array:
    _require_pairs(indices, ids)
    checked_shape((len(indices), *of_rank("x", x, 1, math.inf).shape[1:]))
    return _sorted(np.add, divisor, x[in_range("indices", indices, len(x))], ids, *count)


def _sparse_grad(
    divisor: _Divisor | None, dy: Array, indices: Array, ids: Array, count: Array
) -> Array:
    _require_pairs(indices, ids)
    checked_shape((len(ids), *of_rank("grad", dy, 1, math.inf).shape[1:]))
    rows = _widened(dy[in_range("segment_ids", ids, len(dy))])
    if divisor:
        rows = rows / _along_rows(divisor(np.bincount(ids)[ids]), dy).astype(rows.dtype)
    result = filled((scalar("output_dim0", count), *dy.shape[1:]), zero(rows.dtype))
    scatter_rows(result, in_range("indices", indices, len(result)), rows, np.add)
    return result


def _sparse_grad_v2(
    divisor: _Divisor | None, dy: Array, indices: Array, ids: Array, count: Array
) -> tuple[Array, Array]:
    """Only the rows that have a gradient, and their numbers."""
    in_range("indices", of_rank("indices", indices, 1), scalar("dense_output_dim0", count))
    used, places = np.unique(indices, return_inverse=True)
    return _sparse_grad(divisor, dy, places, ids, np.array(len(used))), used


_DIVISORS: dict[str, _Divisor | None] = {"Sum": None, "Mean": np.positive, "SqrtN": np.sqrt}
for _name, _divisor in _DIVISORS.items():
    _name, _picks = "SparseSegment" + _name, f"{INDEX} indices, {INDEX} segment_ids"
    _inputs, _grad = (
        f"{FLOAT if _divisor else REAL} x, {_picks}",
        f"{FLOAT} grad, {_picks}, int32 rows",
    )
    op(_name, _inputs)(partial(_sparse, _divisor))
    op(_name + "WithNumSegments", f"{_inputs}, {INDEX} num_segments")(partial(_sparse, _divisor))
    op(_name + "Grad", _grad)(partial(_sparse_grad, _divisor))
    op(_name + "GradV2", _grad, f"any, {INDEX}")(partial(_sparse_grad_v2, _divisor))
