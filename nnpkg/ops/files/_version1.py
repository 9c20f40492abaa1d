"""The first checkpoint format: one table, with a list of contents and an entry for each slice."""

from __future__ import annotations

import glob
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._tensorflow import Array, Shape, require
from . import _messages as messages
from ._disk import damaged
from ._slices import Piece, Slice, by_name
from ._sorted_table import SortedTable, write_table

_AS_BYTES = ("float32", "float64", "complex64", "complex128")
_FIELDS = {
    **dict.fromkeys(("int8", "int16", "uint8", "uint16"), "int32"),
    **dict.fromkeys(("float16", "bfloat16"), "half"),
}


def _values_message(values: Array) -> dict[str, Any]:
    field = _FIELDS.get(values.dtype.name, values.dtype.name)
    if field in _AS_BYTES:
        return {field: values.tobytes()}
    return {field: (values.view(np.uint16) if field == "half" else values).ravel().tolist()}


def _values(message: Any, dtype: np.dtype[Any], shape: Shape, path: str) -> Array:
    stored = getattr(message, field := _FIELDS.get(dtype.name, dtype.name))
    if len(stored) != math.prod(shape) * (dtype.itemsize if field in _AS_BYTES else 1):
        raise damaged(path, "a tensor has too few or too many values")
    if field in _AS_BYTES:
        return np.frombuffer(stored, dtype).reshape(shape)
    if field == "half":
        return np.array(list(stored)).astype(np.uint16).view(dtype).reshape(shape)
    return np.array(list(stored), field).astype(dtype).reshape(shape)


def write(path: str, pieces: Sequence[Piece]) -> None:
    listed = [
        {
            "name": name,
            "shape": messages.shape_message(group[0].place.whole),
            "dtype": messages.DTYPES[group[0].values.dtype.name],
            "slices": [piece.place.message() for piece in group],
        }
        for name, group in by_name(pieces).items()
    ]
    contents = {"tensor": listed, "version": messages.VERSION}
    entries = {b"": messages.encoded("Record", contents=contents)}
    for name, place, values in pieces:
        data = {"name": name, "slice": place.message(), "values": _values_message(values)}
        entries[place.key(name)] = messages.encoded("Record", data=data)
    write_table(path, entries)


class Reader:
    """For all the files that a path names, which may have wildcards."""

    def __init__(self, pattern: str) -> None:
        paths = [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern))
        require(paths, f"there is no checkpoint at {pattern}")
        self._listed: dict[bytes, list[tuple[SortedTable, Any]]] = {}
        for table in map(SortedTable, paths):
            contents = messages.first_entry("Record", table).contents
            messages.require_readable(contents.version, table.path)
            for tensor in contents.tensor:
                self._listed.setdefault(tensor.name, []).append((table, tensor))

    def pieces(self, name: bytes, dtype: np.dtype[Any]) -> Iterator[Piece]:
        for table, tensor in self._listed.get(name, ()):
            messages.require_stored_as(tensor, dtype, name)
            for each in tensor.slices:
                place = Slice.of_message(messages.shape_of(tensor), each)
                shape = place.shape()
                saved = messages.decoded("Record", table.get(place.key(name)), table.path).data
                yield Piece(name, place, _values(saved.values, dtype, shape, table.path))
