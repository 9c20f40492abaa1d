"""Reads a field of many FlatBuffer tables at once, with bounds checks.

The flatbuffers package neither verifies nor vectorises: walking a model with it
takes several times as long as the engine needs to load that model.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .tensor import Array

# Tables may share one vector, so a small file can unfold into any number of elements.
MAX_ELEMENTS = 2_000_000


_any = np.count_nonzero  # Several times as quick as ndarray.any on short arrays.


class Malformed(Exception):
    """An offset or length leaves the file, or there are too many elements."""


def read(data: Any, dtype: str, at: Array) -> Array:
    """The values at the byte positions `at`, which need not be aligned."""
    size = np.dtype(dtype).itemsize
    view: Array = np.ndarray((max(len(data) - size + 1, 0),), dtype, data, 0, (1,))
    try:
        values: Array = view[at]
    except IndexError:
        raise Malformed("an offset points past the end of the file") from None
    return values if view.dtype.kind == "f" else values.astype(np.int64)


class Vectors(NamedTuple):
    """One vector for each table. An absent one has start 0 and length 0."""

    data: Any
    starts: Array
    lengths: Array

    def bytes_of(self, row: int) -> bytes:
        start = int(self.starts[row])
        return bytes(self.data[start : start + int(self.lengths[row])])

    def text(self, row: int) -> str:
        return self.bytes_of(row).decode(errors="backslashreplace")

    def values(self, row: int, dtype: str) -> tuple[Any, ...]:
        return tuple(np.ndarray(self.lengths[row], dtype, self.data, self.starts[row]).tolist())


class Ragged(NamedTuple):
    """The elements of many vectors in one array: row i is values[bounds[i]:bounds[i + 1]]."""

    values: Array
    bounds: Array

    def row(self, row: int) -> list[int]:
        result: list[int] = self.values[self.bounds[row] : self.bounds[row + 1]].tolist()
        return result

    @property
    def lengths(self) -> Array:
        return self.bounds[1:] - self.bounds[:-1]

    @property
    def rows(self) -> Array:
        """The row of each element."""
        return np.arange(len(self.bounds) - 1).repeat(self.lengths)


class Tables:
    """Tables of one type. Position 0 stands for an absent table, whose fields are defaults."""

    def __init__(self, data: Any, at: Array) -> None:
        self.data, self.at = data, at
        if not _any(at):
            self.vtables = self.vtable_sizes = at
            return
        present = at != 0
        self.vtables = (at - read(data, "<i4", at)) * present
        if _any(self.vtables < 0):
            raise Malformed("an offset points before the start of the file")
        self.vtable_sizes = read(data, "<u2", self.vtables) * present

    @classmethod
    def root(cls, data: Any) -> Tables:
        return cls(data, read(data, "<u4", np.zeros(1, np.int64)))

    def __len__(self) -> int:
        return len(self.at)

    def position(self, slot: int) -> Array:
        """Where each table keeps a field, or 0."""
        entry = 4 + 2 * slot
        listed = self.vtable_sizes > entry + 1
        if not _any(listed):
            return np.zeros(len(self.at), np.int64)
        offsets = read(self.data, "<u2", (self.vtables + entry) * listed) * listed
        result: Array = (self.at + offsets) * (offsets != 0)
        return result

    def scalar(self, slot: int, dtype: str, default: int = 0) -> Array:
        at = self.position(slot)
        return np.where(at, read(self.data, dtype, at), default) if _any(at) else at + default

    def first_integers(self, rows: Array, wanted: Array) -> Array:
        """Several int32 fields at once: slot j of table rows[i] if wanted[i, j], and else 0."""
        entries = np.arange(4, 4 + 2 * wanted.shape[1], 2)
        listed = wanted & (self.vtable_sizes[rows, None] > entries + 1)
        offsets = read(self.data, "<u2", (self.vtables[rows, None] + entries) * listed) * listed
        result: Array = read(self.data, "<i4", self.at[rows, None] + offsets) * (offsets != 0)
        return result

    def _follow(self, slot: int) -> Array:
        at = self.position(slot)
        result: Array = (at + read(self.data, "<u4", at)) * (at != 0) if _any(at) else at
        return result

    def table(self, slot: int) -> Tables:
        return Tables(self.data, self._follow(slot))

    def vector(self, slot: int, item_size: int = 1) -> Vectors:
        at = self._follow(slot)
        if not _any(at):
            return Vectors(self.data, at, at)
        present = at != 0
        starts, lengths = (at + 4) * present, read(self.data, "<u4", at) * present
        if _any(starts + lengths * item_size > len(self.data)):
            raise Malformed("a vector runs past the end of the file")
        return Vectors(self.data, starts, lengths)

    def _elements(self, slot: int) -> Ragged:
        """The position of every element of a vector of 4-byte items."""
        _, starts, lengths = self.vector(slot, 4)
        bounds = np.zeros(len(lengths) + 1, np.int64)
        if not _any(lengths):
            return Ragged(bounds[:0], bounds)
        lengths.cumsum(out=bounds[1:])
        if bounds[-1] > MAX_ELEMENTS:
            raise Malformed(f"it lists more than {MAX_ELEMENTS:,} items of one kind")
        first = (starts - 4 * bounds[:-1]).repeat(lengths)
        return Ragged(first + np.arange(0, 4 * bounds[-1], 4), bounds)

    def integers(self, slot: int) -> Ragged:
        at, bounds = self._elements(slot)
        return Ragged(read(self.data, "<i4", at), bounds)

    def tables(self, slot: int, most: int = MAX_ELEMENTS) -> tuple[Tables, Array]:
        """All the tables in a vector field, and the bounds of each owner's."""
        at, bounds = self._elements(slot)
        if len(at) > most:
            raise Malformed(f"it lists more than {most:,} items of one kind")
        return Tables(self.data, at + read(self.data, "<u4", at)), bounds
