"""TensorFlow's table with open addressing. Its buckets show only when it is exported."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._tensorflow import Array, Shape, checked_shape, of_rank, require
from ..arrays._values import zero
from ..strings._murmur import murmur64
from ._table import Table


def _hash(key: Any) -> int:
    if isinstance(key, bytes):
        return murmur64(key, 0xDECAFCAFFE)
    if not isinstance(key, tuple) or len(key) == 1:
        return _hash(key[0]) if isinstance(key, tuple) else int(key) % (1 << 64)
    result = 0
    for part in key:
        result ^= (_hash(part) + 0x9E3779B97F4A7800 + (result << 10) + (result >> 4)) % (1 << 64)
    return result


class DenseTable(Table):
    def __init__(
        self, key_dtype: str, value_dtype: str, value_shape: Shape, empty: Array, deleted: Array,
        *, initial_num_buckets: int, max_load_factor: float,
    ) -> None:  # fmt: skip
        super().__init__(key_dtype, value_dtype, value_shape)
        self.key_shape = of_rank("empty_key", empty, 0, 1).shape
        self._buckets, self._load = initial_num_buckets, max_load_factor
        self._marks: list[Any] = []
        self._marks = self._keys(empty) + self._keys(deleted)
        require(len(set(self._marks)) == 2, "empty_key and deleted_key must differ")
        require(0 < self._load < 1, "max_load_factor must be between 0 and 1")
        require(
            self._buckets >= 4 and self._buckets.bit_count() == 1,
            "initial_num_buckets must be a power of two, from 4 on",
        )

    def _keys(self, keys: Array) -> list[Any]:
        fitting = keys.shape[keys.ndim - len(self.key_shape) :] == self.key_shape
        require(fitting, "the keys have not the shape of empty_key")
        found = super()._keys(keys)
        require(set(self._marks).isdisjoint(found), "empty_key and deleted_key cannot be keys")
        return found

    def insert(self, keys: Array, values: Array) -> None:
        needed = len(self.entries) + keys.size // max(1, sum(self.key_shape))
        while needed > self._buckets * self._load:
            (self._buckets,) = checked_shape([2 * self._buckets])
        super().insert(keys, values)

    def load(self, keys: Array, values: Array) -> None:
        """From buckets, as `export` gives them."""
        count = len(of_rank("keys", keys, 1, 2))
        keys, values = (
            keys.reshape(count, *self.key_shape),
            values.reshape(count, *self.value_shape),
        )
        used = np.array([key not in self._marks for key in super()._keys(keys)], bool)
        super().load(keys[used], values[used])
        self._buckets = 1 << max(count - 1, len(self.entries), 3).bit_length()

    def export(self) -> tuple[Array, Array]:
        """Each key is where TensorFlow would look for it, so that it can import them."""
        count = self._buckets
        keys = np.empty(checked_shape([count, *(self.key_shape or [1])]), self.key_dtype)
        values = np.full(checked_shape([count, *(self.value_shape or [1])]), zero(self.value_dtype))
        keys[:] = np.array(self._marks[0], self.key_dtype)
        taken: dict[int, None] = {}
        for key in self.entries:
            bucket, step = _hash(key) % count, 0
            while bucket in taken:
                step += 1
                bucket = (bucket + step) % count
            taken[bucket] = None
        for target, items in zip((keys, values), super().export()):
            target[list(taken)] = items.reshape(len(taken), target.shape[1])
        return keys, values
