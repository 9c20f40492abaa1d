"""Joining strings: across tensors, along axes, by segment and into n-grams."""

from __future__ import annotations

import math

import numpy as np

import nnpkg

from .._tensorflow import INDEX, Array, as_bytes, checked_shape, declarer, require, scalar
from ._rows import flat, rows_of, splits_of

ops = nnpkg.Registry()
op = declarer(ops)


@op("StringJoin", "string first, string... others", "string")
def join(*inputs: Array, separator: str) -> Array:
    shapes = {x.shape for x in inputs if x.ndim}
    require(len(shapes) <= 1, "the inputs that are not scalars must have the same shape")
    parts = [x.ravel().tolist() for x in np.broadcast_arrays(*inputs)]
    joined = map(as_bytes(separator).join, zip(*parts))
    return np.fromiter(joined, object).reshape(max(shapes, default=()))


@op("ReduceJoin", "string inputs, int32 reduction_indices", "string")
def reduce_join(x: Array, axes: Array, *, keep_dims: bool, separator: str) -> Array:
    given = axes.ravel().tolist()
    require(all(-x.ndim <= axis < x.ndim for axis in given), f"no axes {given} in {x.ndim}")
    reduced = [axis % x.ndim for axis in reversed(given)]  # The first one varies fastest.
    require(len(set(reduced)) == len(reduced), f"the axes {given} repeat one")
    kept = [axis for axis in range(x.ndim) if axis not in reduced]
    shape = checked_shape(x.shape[axis] for axis in kept)
    length = math.prod(x.shape[axis] for axis in reduced)
    rows = x.transpose(kept + reduced).reshape(math.prod(shape), length).tolist()
    joined = np.fromiter(map(as_bytes(separator).join, rows), object).reshape(shape)
    return np.expand_dims(joined, reduced) if keep_dims else joined


@op("UnsortedSegmentJoin", f"string inputs, {INDEX} segment_ids, {INDEX} num_segments", "string")
def segment_join(x: Array, ids: Array, num_segments: Array, *, separator: str) -> Array:
    require(x.shape[: ids.ndim] == ids.shape, "the shape of inputs must start with segment_ids'")
    shape = checked_shape((scalar("num_segments", num_segments), *x.shape[ids.ndim :]))
    require(np.all((ids >= 0) & (ids < shape[0])), f"segment ids must be below {shape[0]}")
    width = math.prod(shape[1:])
    targets = ids.astype(np.int64).reshape(-1, 1) * width + np.arange(width)
    parts: dict[int, list[bytes]] = {}
    for target, text in zip(targets.ravel().tolist(), x.ravel().tolist()):
        if text or target in parts:  # No separator follows empty strings at the start.
            parts.setdefault(target, []).append(text)
    joined = np.full(shape, b"", object)
    for target, texts in parts.items():
        joined.flat[target] = as_bytes(separator).join(texts)
    return joined


@op("StringNGrams", f"string data, {INDEX} data_splits", f"string, {INDEX}")
def ngrams(
    data: Array,
    splits: Array,
    *,
    separator: str,
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
    ngram_widths: list[int] | None = None,  # A node without the prefix lacks an empty list.
) -> tuple[list[bytes], list[int]]:
    widths = ngram_widths or []
    require(min(widths, default=1) > 0, "ngram_widths must be positive")
    if not data.size:
        return [], [0] * splits.size
    between, left, right = map(as_bytes, (separator, left_pad, right_pad))

    def windows(row: list[bytes], width: int, padding: int) -> list[bytes]:
        count = max(len(row) + 2 * padding - width + 1, 0)
        checked_shape((splits.size, count, width, 8 + len(between + left + right)))
        padded = [left] * padding + row + [right] * padding if count else []
        return [between.join(padded[start : start + width]) for start in range(count)]

    def of_row(row: list[bytes]) -> list[bytes]:
        most = pad_width if pad_width >= 0 else max(widths, default=0)
        found = flat(windows(row, width, min(most, width - 1)) for width in widths)
        if found or not row or not preserve_short_sequences:
            return found
        require(pad_width >= 0, "without ngram_widths, pad_width must not be negative")
        return windows(row, len(row) + 2 * pad_width, pad_width)

    rows = list(map(of_row, rows_of(data, splits)))
    return flat(rows), splits_of(rows)
