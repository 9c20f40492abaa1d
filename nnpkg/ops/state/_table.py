"""The object in a lookup table's resource tensor."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from .._tensorflow import Array, Shape, checked_shape, require
from ._resources import require_dtype


def _items(array: Array, shape: Shape) -> list[Any]:
    """Python values: one for each part of this shape, and a tuple unless that is a scalar's."""
    if not shape:
        return list(array.ravel().tolist())
    count = math.prod(array.shape[: array.ndim - len(shape)])
    return list(map(tuple, array.reshape(count, math.prod(shape)).tolist()))


class Table:
    """`entries` maps Python values to Python values. A string is `bytes`."""

    key_shape: Shape = ()

    def __init__(self, key_dtype: str, value_dtype: str, value_shape: Shape = ()) -> None:
        self.key_dtype, self.value_dtype = (
            np.dtype(object if name == "string" else name) for name in (key_dtype, value_dtype)
        )
        self.value_shape = value_shape
        self.entries: dict[Any, Any] = {}

    def _keys(self, keys: Array) -> list[Any]:
        require_dtype("the table's keys", keys.dtype, self.key_dtype)
        return _items(keys, self.key_shape)

    def _values_shape(self, keys: Array) -> Shape:
        return checked_shape(keys.shape[: keys.ndim - len(self.key_shape)] + self.value_shape)

    def _pairs(self, keys: Array, values: Array) -> list[tuple[Any, Any]]:
        require_dtype("the table's values", values.dtype, self.value_dtype)
        wanted = self._values_shape(keys)
        require(values.shape == wanted, f"values must be {list(wanted)}, not {list(values.shape)}")
        return list(zip(self._keys(keys), _items(values, self.value_shape)))

    def find(self, keys: Array, default: Array) -> Array:
        require_dtype("the table's default value", default.dtype, self.value_dtype)
        shape = self._values_shape(keys)
        require(default.shape in (shape, self.value_shape), "default_value has the wrong shape")
        defaults = itertools.cycle(_items(default, self.value_shape))
        found = list(map(self.entries.get, self._keys(keys), defaults))
        return np.array(found, self.value_dtype).reshape(shape)

    def insert(self, keys: Array, values: Array) -> None:
        self.entries.update(self._pairs(keys, values))

    def remove(self, keys: Array) -> None:
        for key in self._keys(keys):
            self.entries.pop(key, None)

    def load(self, keys: Array, values: Array) -> None:
        self.entries = dict(self._pairs(keys, values))

    def export(self) -> tuple[Array, Array]:
        keys = np.array(list(self.entries), self.key_dtype)
        values = np.array(list(self.entries.values()), self.value_dtype)
        return keys, values.reshape(len(keys), *self.value_shape)


class StaticTable(Table):
    """It is filled once."""

    is_loaded = False

    def find(self, keys: Array, default: Array) -> Array:
        require(self.is_loaded, "its table is not initialized")
        return super().find(keys, default)

    def insert(self, keys: Array, values: Array) -> None:
        raise ValueError("a static table cannot be changed")

    def remove(self, keys: Array) -> None:
        raise ValueError("a static table cannot be changed")

    def load(self, keys: Array, values: Array) -> None:
        entries: dict[Any, Any] = {}
        for key, value in self._pairs(keys, values):
            if entries.setdefault(key, value) is not value and entries[key] != value:
                raise ValueError(f"the key {key!r} has two different values")
        if self.is_loaded:
            require(entries.keys() == self.entries.keys(), "its table already has other keys")
        else:
            self.entries, self.is_loaded = entries, True
