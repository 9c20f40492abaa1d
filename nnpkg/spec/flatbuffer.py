"""Reads a field of many FlatBuffer tables at once, with bounds checks.

The flatbuffers package neither verifies nor vectorises: walking a model with it
takes several times as long as the engine needs to load that model.
"""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

import numpy as np

from .tensor import Array

# Tables may share one vector, so a small file can unfold into any number of elements.
MAX_ELEMENTS = 2_000_000
MAX_SLOTS = 14  # Only the first fields of a table can be read. An operator has the most.

_INT32, _UINT32 = np.dtype("<i4"), np.dtype("<u4")
_VTABLE = np.dtype(f"V{4 + 2 * MAX_SLOTS}")
_ENTRY_ENDS = np.arange(2, _VTABLE.itemsize + 1, 2, dtype=np.uint16)[:, None]
_BEFORE_THE_START = "an offset points before the start of the file"
_PAST_THE_END = "an offset points past the end of the file"
_LONG_VECTOR = "a vector runs past the end of the file"

_any = np.count_nonzero  # Several times as quick as ndarray.any on short arrays.


class Malformed(Exception):
    """An offset or length leaves the file, or there are too many elements."""


def _read(data: Any, dtype: np.dtype[Any], at: Array) -> Array:
    """The values at the byte positions `at`, which need not be aligned."""
    try:
        values: Array = np.ndarray(max(len(data) - dtype.itemsize + 1, 0), dtype, data, 0, 1)[at]
    except IndexError:
        raise Malformed(_PAST_THE_END) from None
    return values


def _unpack(data: Any, layout: str, at: int) -> tuple[int, ...]:
    try:
        return struct.unpack_from(layout, data, at)
    except struct.error:
        raise Malformed(_PAST_THE_END) from None


def _read_vtables(data: Any, at: Array) -> Array:
    """A column for each vtable: its size, its table's size, and then each field's offset."""
    tail = max(len(data) - _VTABLE.itemsize, 0)
    if _any(near_end := at >= tail):  # These are shorter than what we read of each.
        padded = bytes(data[tail:]) + bytes(_VTABLE.itemsize)
        rows = _read(data, _VTABLE, np.minimum(at, tail)) if tail else np.empty(len(at), _VTABLE)
        rows[near_end] = last = _read(padded, _VTABLE, at[near_end] - tail)
        sizes = last.view("<u2")[:: len(_ENTRY_ENDS)] & 0xFFFE
        if _any(at[near_end] + np.maximum(sizes, 2) > len(data)):
            raise Malformed(_PAST_THE_END)
    else:
        rows = _read(data, _VTABLE, at)
    return rows.view("<u2").reshape(len(at), -1).T.copy()


def _check_count(count: int, most: int) -> None:
    if count > most:
        raise Malformed(f"it lists more than {most:,} items of one kind")


class Vectors(NamedTuple):
    """One vector for each table. An absent one has start 0 and length 0."""

    data: Any
    starts: Array
    lengths: Array

    def bytes_of(self, row: int) -> bytes:
        start = self.starts.item(row)
        return bytes(self.data[start : start + self.lengths.item(row)])

    def text(self, row: int) -> str:
        return self.bytes_of(row).decode(errors="backslashreplace")

    def values(self, row: int, dtype: str) -> tuple[Any, ...]:
        return tuple(np.ndarray(self.lengths[row], dtype, self.data, self.starts[row]).tolist())


class Ragged(NamedTuple):
    """The elements of many vectors in one array: row i is values[bounds[i]:bounds[i + 1]]."""

    values: Array
    bounds: Array

    def row(self, row: int) -> list[int]:
        result: list[int] = self.values[self.bounds.item(row) : self.bounds.item(row + 1)].tolist()
        return result

    @property
    def lengths(self) -> Array:
        return self.bounds[1:] - self.bounds[:-1]

    @property
    def rows(self) -> Array:
        """The row of each element."""
        return np.arange(len(self.bounds) - 1).repeat(self.lengths)


class Tables:
    """Tables of one type. Position 0 stands for an absent table, whose fields are defaults.

    The time goes into numpy's cost for each call. So a field that no table has takes a short
    way, and so does one that all have.
    """

    def __init__(self, data: Any, at: Array) -> None:
        self.data, self.at = data, at
        # `_offsets` has a row for each slot. `_in_some` and `_in_all` say which tables have it.
        if not (count := int(_any(at))):
            self.vtables = self.vtable_sizes = at
            self._offsets: Array = np.zeros((MAX_SLOTS, len(at)), np.uint16)
            self._in_some = self._in_all = [0] * MAX_SLOTS
        elif len(at) == 1:
            self._read_only_vtable()
        else:
            self._read_all_vtables(count)

    def _read_only_vtable(self) -> None:
        at = self.at.item()
        if (vtable := at - _unpack(self.data, "<i", at)[0]) < 0:
            raise Malformed(_BEFORE_THE_START)
        (size,) = _unpack(self.data, "<H", vtable)
        offsets = _unpack(self.data, f"<{min(size // 2, 2 + MAX_SLOTS)}H", vtable)[2:]
        self._in_some = self._in_all = [*offsets, *[0] * (MAX_SLOTS - len(offsets))]
        column = np.array([vtable, size, *self._in_all])[:, None]
        self.vtables, self.vtable_sizes, self._offsets = column[0], column[1], column[2:]

    def _read_all_vtables(self, count: int) -> None:
        data, at = self.data, self.at
        self.vtables = at - _read(data, _INT32, at)
        if count < len(at):
            self.vtables[absent := at == 0] = 0
        if _any(self.vtables < 0):
            raise Malformed(_BEFORE_THE_START)
        entries = _read_vtables(data, self.vtables)
        if count < len(at):
            entries[0][absent] = 0
        self.vtable_sizes, self._offsets = entries[0], entries[2:]
        self._offsets *= self.vtable_sizes >= _ENTRY_ENDS[2:]
        self._in_some = np.maximum.reduce(self._offsets, 1).tolist()
        self._in_all = np.minimum.reduce(self._offsets, 1).tolist()

    @classmethod
    def root(cls, data: Any) -> Tables:
        return cls(data, np.array(_unpack(data, "<I", 0), np.int64))

    def __len__(self) -> int:
        return len(self.at)

    def has(self, slot: int) -> bool:
        """Whether any of the tables has a field."""
        return bool(self._in_some[slot])

    def _zeros(self) -> Array:
        return np.zeros(len(self.at), np.int64)

    def _masked(self, slot: int, values: Array) -> Array:
        """Sets the values of the tables that lack a field to 0, in place."""
        if not self._in_all[slot]:
            values[self._offsets[slot] == 0] = 0
        return values

    def position(self, slot: int) -> Array:
        """Where each table keeps a field, or 0."""
        if not self._in_some[slot]:
            return self._zeros()
        return self._masked(slot, self.at + self._offsets[slot])

    def scalar(self, slot: int, dtype: str, default: int = 0) -> Array:
        """An integer field."""
        if not self._in_some[slot]:
            return self._zeros() + default if default else self._zeros()
        offsets = self._offsets[slot]
        values = _read(self.data, np.dtype(dtype), self.at + offsets).astype(np.int64)
        if not self._in_all[slot]:
            values[offsets == 0] = default
        return values

    def first_integers(self, rows: Array, wanted: Array) -> Array:
        """Several int32 fields at once: slot j of table rows[i] if wanted[i, j], and else 0."""
        offsets = self._offsets[: wanted.shape[1], rows].T * wanted
        result: Array = _read(self.data, _INT32, self.at[rows, None] + offsets) * (offsets != 0)
        return result

    def _follow(self, slot: int) -> Array:
        if not self._in_some[slot]:
            return self._zeros()
        at = self.at + self._offsets[slot]
        return self._masked(slot, at + _read(self.data, _UINT32, at))

    def table(self, slot: int) -> Tables:
        return Tables(self.data, self._follow(slot))

    def vector(self, slot: int, item_size: int = 1) -> Vectors:
        at = self._follow(slot)
        if not self._in_some[slot]:
            return Vectors(self.data, at, at)
        starts, lengths = at + 4, _read(self.data, _UINT32, at).astype(np.int64)
        if not self._in_all[slot]:
            absent = self._offsets[slot] == 0
            starts[absent] = lengths[absent] = 0
        if _any(starts + (lengths if item_size == 1 else lengths * item_size) > len(self.data)):
            raise Malformed(_LONG_VECTOR)
        return Vectors(self.data, starts, lengths)

    def _only_elements(self, slot: int) -> Ragged:
        """`_elements` for the root, and for a model's only subgraph."""
        field = self.at.item() + self._offsets.item(slot, 0)
        start = field + _unpack(self.data, "<I", field)[0] + 4
        (length,) = _unpack(self.data, "<I", start - 4)
        if start + 4 * length > len(self.data):
            raise Malformed(_LONG_VECTOR)
        _check_count(length, MAX_ELEMENTS)
        return Ragged(np.arange(start, start + 4 * length, 4), np.array((0, length)))

    def _elements(self, slot: int) -> Ragged:
        """The position of every element of a vector of 4-byte items."""
        if len(self.at) == 1 and self._in_some[slot]:
            return self._only_elements(slot)
        bounds = np.zeros(len(self.at) + 1, np.int64)
        if not self._in_some[slot]:
            return Ragged(bounds[:0], bounds)
        _, starts, lengths = self.vector(slot, 4)
        np.add.accumulate(lengths, out=bounds[1:])
        _check_count(total := bounds.item(-1), MAX_ELEMENTS)
        first = (starts - 4 * bounds[:-1]).repeat(lengths)
        return Ragged(first + np.arange(0, 4 * total, 4), bounds)

    def integers(self, slot: int) -> Ragged:
        at, bounds = self._elements(slot)
        return Ragged(_read(self.data, _INT32, at).astype(np.int64) if len(at) else at, bounds)

    def tables(self, slot: int, most: int = MAX_ELEMENTS) -> tuple[Tables, Array]:
        """All the tables in a vector field, and the bounds of each owner's."""
        at, bounds = self._elements(slot)
        _check_count(len(at), most)
        return Tables(self.data, at + _read(self.data, _UINT32, at) if len(at) else at), bounds
