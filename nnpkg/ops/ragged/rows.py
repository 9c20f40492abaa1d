"""Making, picking, counting and filling the rows of ragged tensors."""

from __future__ import annotations

import numpy as np

import nnpkg

from .._tensorflow import INDEX, REAL, Array, checked_shape, declarer, of_rank, require, scalar
from ._splits import checked_splits, rows_and_columns, splits_of

ops = nnpkg.Registry()
op = declarer(ops)


@op("RaggedRange", f"{REAL} starts, {REAL} limits, {REAL} deltas", f"{INDEX}, {REAL}")
def ragged_range(*bounds: Array) -> tuple[Array, Array]:
    sizes = {len(x) for x in bounds if of_rank("a range's bounds", x, 0, 1).ndim}
    require(len(sizes) < 2, "starts, limits and deltas must have the same length")
    starts, limits, deltas = np.broadcast_arrays(*map(np.atleast_1d, bounds))
    require(deltas.all(), "a delta must not be 0")
    if starts.dtype.kind == "i":
        # A difference that overflows is still right as an unsigned number.
        low, high = np.minimum(starts, limits), np.maximum(starts, limits)
        distance = (high.astype(np.int64) - low).astype(np.uint64)
        whole, rest = np.divmod(distance, np.abs(deltas.astype(np.int64)).astype(np.uint64))
        lengths = whole + (rest > 0)
    else:
        lengths = np.ceil(np.abs((limits - starts) / deltas)).astype(np.float64)
        require(np.isfinite(lengths).all(), "a range has no finite length")
    splits = splits_of(np.where((limits > starts) == (deltas > 0), lengths, 0))
    rows, columns = rows_and_columns(splits)
    return splits, starts[rows] + columns * deltas[rows]


@op("RaggedGather", f"{INDEX} splits, any, any...")
def gather(*inputs: Array) -> tuple[Array, ...]:
    *nested, values, indices = inputs
    require(nested and indices.dtype.kind == "i", "it needs row splits, values and whole indices")
    nested = checked_splits(nested, values)
    picked, rows = indices.ravel().astype(np.int64), len(nested[0]) - 1
    require(((picked >= 0) & (picked < rows)).all(), f"an index is not in [0, {rows})")
    result, count = [], 1
    for size, width in zip(indices.shape, indices.shape[1:]):
        count *= size
        result.append(np.arange(*checked_shape([count + 1])) * width)
    for splits in nested:
        result.append(splits_of(np.diff(splits)[picked]))
        row, column = rows_and_columns(result[-1])
        picked = splits[picked][row] + column
    checked_shape([len(picked), *values.shape[1:]])
    return *result[not indices.ndim :], values[picked]


@op("RaggedTensorToSparse", f"{INDEX} splits, any, any...", "int64, any, int64")
def to_sparse(*inputs: Array) -> tuple[Array, Array, list[int]]:
    *nested, values = inputs
    nested = checked_splits(nested, values)
    items, *within = np.indices(values.shape).reshape(values.ndim, values.size)
    for splits in reversed(nested):
        rows, columns = rows_and_columns(splits)
        items, within = rows[items], [columns[items], *within]
    widths = [np.diff(splits).max(initial=0) for splits in nested]
    shape = [len(nested[0]) - 1, *widths, *values.shape[1:]]
    return np.stack([items, *within], 1), values.ravel(), shape


@op("RaggedBincount", f"int64 splits, {INDEX} values, {INDEX} size, {REAL} weights", REAL)
def bincount(
    splits: Array, values: Array, size: Array, weights: Array, *, binary_output: bool
) -> Array:
    values, weights = values.ravel(), weights.ravel()
    rows, _ = rows_and_columns(*checked_splits([splits], values))
    counts = np.zeros(checked_shape([len(splits) - 1, scalar("size", size)]), weights.dtype)
    require((values >= 0).all(), "values must not be negative")
    require(len(weights) in (0, len(values)), "weights must be empty, or one for each value")
    kept = values < counts.shape[1]
    if binary_output:
        counts[rows[kept], values[kept]] = 1
    else:
        np.add.at(counts, (rows[kept], values[kept]), weights[kept] if len(weights) else 1)
    return counts


@op("RaggedFillEmptyRows", "int64 rows, any values, int64 nrows, any", "int64, any, bool, int64")
def fill_empty_rows(
    rows: Array, values: Array, nrows: Array, default: Array
) -> tuple[Array, Array, Array, Array]:
    (count,) = checked_shape([scalar("nrows", nrows)])
    require(of_rank("values", values, 1).shape == rows.shape, "each value needs one row id")
    require(((rows >= 0) & (rows < count)).all(), f"a row id is not in [0, {count})")
    empty = np.bincount(rows, minlength=count) == 0
    all_rows = np.concatenate([rows, np.flatnonzero(empty)])
    all_values = np.concatenate([values, of_rank("default_value", default, 0).repeat(empty.sum())])
    order = np.argsort(all_rows, kind="stable")
    return all_rows[order], all_values[order], empty, np.argsort(order)[: len(rows)]
