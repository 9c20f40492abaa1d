"""Row splits: where each row of a ragged tensor starts, and where the last one ends."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._tensorflow import Array, checked_shape, of_rank, require


def checked_splits(nested: Sequence[Array], values: Array) -> list[Array]:
    """The splits of each ragged dimension as int64, once they are known to fit together."""
    require(values.ndim, "a ragged tensor's values must not be a scalar")
    items = len(values)
    for splits in reversed(nested):
        require(len(of_rank("row splits", splits, 1)) and not splits[0], "splits must start with 0")
        require((splits[1:] >= splits[:-1]).all(), "row splits must not fall")
        require(splits[-1] == items, f"row splits end at {splits[-1]}, and there are {items} items")
        items = len(splits) - 1
    return [splits.astype(np.int64) for splits in nested]


def splits_of(lengths: Array) -> Array:
    checked_shape([lengths.sum(dtype=np.float64)])
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def rows_and_columns(splits: Array) -> tuple[Array, Array]:
    """For each item, its row and its place in that row."""
    rows = np.repeat(np.arange(len(splits) - 1), np.diff(splits))
    return rows, np.arange(len(rows)) - splits[rows]
