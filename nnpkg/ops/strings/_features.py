"""The features of a batch of examples, as dense, sparse and ragged tensors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._tensorflow import Array, checked_shape, require
from ._messages import parsed
from ._rows import flat, splits_of


def _values(feature: Any, key: bytes, dtype: str) -> list[Any] | None:
    """None for a feature that is missing, or has no kind."""
    if feature is None or not (fields := feature.ListFields()):
        return None
    kind, values = fields[-1]
    if kind.name != dtype:
        raise ValueError(f"the feature {key!r} holds {kind.name}, not {dtype}")
    return list(values.values)


def _array(values: list[Any], dtype: str) -> Array:
    return np.array(values, object if dtype == "string" else dtype)


def _shape(sizes: list[int] | None, key: bytes) -> tuple[int, ...]:
    require(sizes is not None, f"the shape of the feature {key!r} must be known")
    return checked_shape(sizes or ())


def _positions(splits: list[int]) -> Array:
    """The row and column of each value."""
    rows = np.repeat(np.arange(len(splits) - 1), np.diff(splits))
    return np.stack([rows, np.arange(len(rows)) - np.array(splits)[rows]], axis=1)


class Batch:
    """If `serialized` is a scalar, the results have no batch axis."""

    def __init__(self, message: str, serialized: Array) -> None:
        require(serialized.ndim <= 1, "serialized must be a scalar or a vector")
        self._examples = [parsed(message, text) for text in serialized.flat]
        self._features = [{e.key: e.value for e in x.features.entries} for x in self._examples]
        self._shape, self._first_axis = serialized.shape, 1 - serialized.ndim
        self._no_splits = () if message == "Example" else 0  # In place of that axis's row splits.

    def _rows(self, key: bytes, dtype: str) -> list[list[Any] | None]:
        return [_values(features.get(key), key, dtype) for features in self._features]

    def _ragged(self, key: bytes, dtype: str) -> tuple[Array, list[int]]:
        rows = [row or [] for row in self._rows(key, dtype)]
        return _array(flat(rows), dtype), splits_of(rows)

    def ragged(self, key: bytes, dtype: str) -> tuple[Array, Any]:
        values, splits = self._ragged(key, dtype)
        return values, splits if self._shape else self._no_splits

    def sparse(self, key: bytes, dtype: str) -> tuple[Any, ...]:
        values, splits = self._ragged(key, dtype)
        shape = (*self._shape, np.diff(splits).max(initial=0))
        return _positions(splits)[:, self._first_axis :], values, shape

    def dense(self, key: bytes, sizes: list[int] | None, default: Array) -> Array:
        dtype = "string" if default.dtype == object else default.dtype.name
        rows = self._rows(key, dtype)
        if sizes and sizes[0] == -1:
            require(default.size == 1, f"the feature {key!r} needs one value to pad with")
            return self._padded(key, [row or [] for row in rows], sizes[1:], default.reshape(()))
        shape = _shape(sizes, key)
        require(not default.size or default.shape == shape, f"the default of {key!r} does not fit")
        for row in rows:
            if row is None:
                require(default.size, f"an example lacks the feature {key!r}, which has no default")
            elif len(row) != math.prod(shape):
                raise ValueError(f"the feature {key!r} has {len(row)} values for {list(shape)}")
        filled = flat(default.ravel().tolist() if row is None else row for row in rows)
        return _array(filled, dtype).reshape(self._shape + shape)

    def _padded(self, key: bytes, rows: list[list[Any]], sizes: list[int], pad: Array) -> Array:
        """Each row holds any number of items of this shape."""
        size = math.prod(shape := _shape(sizes, key))
        is_whole = size and not any(len(row) % size for row in rows)
        require(is_whole, f"the feature {key!r} has no whole number of items of the shape {sizes}")
        longest = max(map(len, rows), default=0)
        padded = np.full(checked_shape((len(rows), longest)), pad, pad.dtype)
        for target, row in zip(padded, rows):
            target[: len(row)] = row
        return padded.reshape(*self._shape, longest // size, *shape)

    def _sequences(self, key: bytes, dtype: str, may_lack: bool = True) -> list[list[list[Any]]]:
        """The values of each step of each example."""
        sequences = []
        for example in self._examples:
            found = [entry.value.steps for entry in example.lists.entries if entry.key == key]
            require(found or may_lack, f"an example lacks the feature list {key!r}")
            sequences.append([_values(step, key, dtype) or [] for step in flat(found[-1:])])
        return sequences

    def _ragged_list(self, key: bytes, dtype: str) -> tuple[Array, list[int], list[int]]:
        steps = flat(sequences := self._sequences(key, dtype))
        return _array(flat(steps), dtype), splits_of(sequences), splits_of(steps)

    def ragged_list(self, key: bytes, dtype: str) -> tuple[Array, Any, list[int]]:
        values, outer, inner = self._ragged_list(key, dtype)
        return values, outer if self._shape else self._no_splits, inner

    def sparse_list(self, key: bytes, dtype: str) -> tuple[Any, ...]:
        values, outer, inner = self._ragged_list(key, dtype)
        steps, columns = _positions(inner).T
        indices = np.column_stack([_positions(outer)[steps], columns])
        shape = (*self._shape, np.diff(outer).max(initial=0), np.diff(inner).max(initial=0))
        return indices[:, self._first_axis :], values, shape

    def dense_list(
        self, key: bytes, dtype: str, sizes: list[int] | None, may_lack: bool
    ) -> tuple[Array, Array]:
        """The values, and each example's number of steps."""
        sequences, shape = self._sequences(key, dtype, may_lack), _shape(sizes, key)
        fits = all(len(step) == math.prod(shape) for step in flat(sequences))
        require(fits, f"a step of the feature list {key!r} does not have the shape {sizes}")
        pad = _array([b"" if dtype == "string" else 0], dtype).reshape(())
        values = self._padded(key, list(map(flat, sequences)), list(shape), pad)
        return values, np.array(list(map(len, sequences))).reshape(self._shape)
