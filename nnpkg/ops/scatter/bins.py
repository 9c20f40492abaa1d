"""The ops that count values into bins."""

from __future__ import annotations

import numpy as np

import nnpkg

from .._tensorflow import (
    INDEX,
    REAL,
    Array,
    checked_shape,
    declarer,
    of_rank,
    require,
    scalar,
)
from ..arrays._values import filled, zero

ops = nnpkg.Registry()
op = declarer(ops)


_COUNT = f"float32|float64|{INDEX}"


def _count(rows: Array, size: Array, weights: Array) -> Array:
    """Counts each row on its own. Values from `size` on are left out."""
    bins = filled((len(rows), scalar("size", size)), zero(weights.dtype))
    require((rows >= 0).all(), "it cannot count negative values")
    require(weights.size in (0, rows.size), "weights must be empty, or have the values' shape")
    kept = rows < bins.shape[1]
    amounts = weights.reshape(rows.shape)[kept] if weights.size else bins.dtype.type(1)
    np.add.at(bins.reshape(-1), np.nonzero(kept)[0] * bins.shape[1] + rows[kept], amounts)
    return bins


@op("Bincount", f"int32 x, int32 size, {_COUNT} weights")
def bincount(x: Array, size: Array, weights: Array) -> Array:
    return _count(x.reshape(1, -1), size, weights).ravel()


@op("DenseBincount", f"{INDEX} x, {INDEX} size, {_COUNT} weights")
def dense_bincount(x: Array, size: Array, weights: Array, *, binary_output: bool) -> Array:
    rows = np.atleast_2d(of_rank("x", x, 0, 2))
    bins = _count(rows, size, weights.ravel()[:0] if binary_output else weights)
    bins = bins if x.ndim == 2 else bins[0]
    return bins > 0 if binary_output else bins


@op("HistogramFixedWidth", f"{REAL} x, {REAL} value_range, int32 nbins", INDEX)
def histogram_fixed_width(x: Array, value_range: Array, nbins: Array) -> Array:
    (count,) = checked_shape([scalar("nbins", nbins)])
    require(count, "nbins must be at least 1")
    require(value_range.shape == (2,), "value_range must have two numbers")
    low, high = value_range.astype(np.float64)
    require(low < high, "value_range must go from low to high")
    places = (x.ravel().astype(np.float64) - low) / (high / count - low / count)
    require(not np.isnan(places).any(), "it cannot count NaN")
    return np.bincount(places.clip(0, count - 1).astype(np.intp), minlength=count)
