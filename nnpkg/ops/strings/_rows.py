"""String tensors and ragged rows, to and from Python's lists."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence, Sized
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np

from .._tensorflow import Array, of_rank, require


def each(function: Callable[[Any], Any], x: Array, dtype: Any = object) -> Array:
    """The function's result for each element, in the same shape."""
    return np.fromiter(map(function, x.ravel().tolist()), dtype, x.size).reshape(x.shape)


def checked_splits(splits: Array, count: int) -> Array:
    """Where the rows of `count` values start, and where the last ends."""
    of_rank("the row splits", splits, 1)
    require(
        splits.size and splits[0] == 0 and splits[-1] == count and all(splits[1:] >= splits[:-1]),
        f"the row splits must rise from 0 to the number of values, {count}",
    )
    return splits


def rows_of(values: Array, splits: Array) -> list[list[Any]]:
    items = of_rank("the values", values, 1).tolist()
    return [items[a:b] for a, b in pairwise(checked_splits(splits, len(items)).tolist())]


def flat(rows: Iterable[Iterable[Any]]) -> list[Any]:
    return list(chain.from_iterable(rows))


def splits_of(rows: Iterable[Sized]) -> list[int]:
    return [0, *accumulate(map(len, rows))]


def columns(rows: Iterable[Iterable[Sequence[Any]]], count: int) -> list[list[Any]]:
    """For rows of records with `count` fields: all the values of each field."""
    records = flat(rows)
    return [[record[field] for record in records] for field in range(count)]
