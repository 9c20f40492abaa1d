"""The second checkpoint format: a table, PREFIX.index, that points into files of raw values."""

from __future__ import annotations

import io
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from .._tensorflow import Array, checked_shape, require
from . import _messages as messages
from ._disk import damaged, make_folder_for, read_part, replacing
from ._slices import Piece, Slice, by_name
from ._sorted_table import SortedTable, checksum, read_varint, varints, write_table


def index_path(prefix: str) -> str:
    return f"{prefix}.index"


def _data_path(prefix: str, shard: int, shards: int) -> str:
    return f"{prefix}.data-{shard:05}-of-{shards:05}"


def _write_index(prefix: str, shards: int, entries: dict[bytes, bytes]) -> None:
    header = messages.encoded("Header", shards=shards, version=messages.VERSION)
    write_table(index_path(prefix), {**entries, b"": header})


def _write_values(file: BinaryIO, values: Array) -> dict[str, int]:
    """Strings come after their lengths and a checksum of those, which counts them as uint32."""
    if values.dtype.kind == "O":
        lengths = list(map(len, values.flat))
        written, summed = varints(*lengths), np.array(lengths, "<u4").tobytes()
        data = checksum(summed).to_bytes(4, "little") + b"".join(values.flat)
    else:
        written, summed, data = b"", b"", values.tobytes()
    offset = file.tell()
    file.writelines([written, data])
    return {"offset": offset, "size": file.tell() - offset, "checksum": checksum(summed, data)}


def write(prefix: str, pieces: Sequence[Piece]) -> None:
    def entry(values: Array, shape: tuple[int, ...], **rest: Any) -> bytes:
        dtype = messages.DTYPES[values.dtype.name]
        return messages.encoded("Entry", dtype=dtype, shape=messages.shape_message(shape), **rest)

    groups, entries = by_name(pieces), {}
    make_folder_for(prefix)
    with replacing(_data_path(prefix, 0, 1)) as file:
        for name, place, values in pieces:
            key = name if values.shape == place.whole else place.key(name)
            entries[key] = entry(values, values.shape, **_write_values(file, values))
    for name, group in groups.items():
        slices = [piece.place.message() for piece in group]
        entries.setdefault(name, entry(group[0].values, group[0].place.whole, slices=slices))
    _write_index(prefix, 1, entries)


class Reader:
    def __init__(self, prefix: str) -> None:
        self.prefix, self.table = prefix, SortedTable(index_path(prefix))
        header = messages.first_entry("Header", self.table)
        messages.require_readable(header.version, self.table.path)
        require(not header.big_endian, f"{self.table.path} is from a big-endian machine")
        self.shards: int = header.shards

    def entry(self, data: bytes | None) -> Any:
        return messages.decoded("Entry", data, self.table.path)

    def _values(self, entry: Any, dtype: np.dtype[Any]) -> Array:
        path = _data_path(self.prefix, entry.shard, self.shards)
        shape = checked_shape(messages.shape_of(entry))
        data, summed, lengths = read_part(path, entry.offset, entry.size), b"", []
        if dtype.kind == "O":
            stream = io.BytesIO(data)
            lengths = [read_varint(stream, path) % 2**32 for _ in range(math.prod(shape))]
            data, summed = stream.read(), np.array(lengths, "<u4").tobytes()
        size = 4 + sum(lengths) if dtype.kind == "O" else math.prod(shape) * dtype.itemsize
        if len(data) != size or checksum(summed, data) != entry.checksum:
            raise damaged(path, "a tensor's size or checksum is wrong")
        if dtype.kind == "O":
            return np.array(list(map(io.BytesIO(data[4:]).read, lengths)), object).reshape(shape)
        return np.frombuffer(data, dtype).reshape(shape)

    def pieces(self, name: bytes, dtype: np.dtype[Any]) -> Iterator[Piece]:
        if not name or (found := self.table.get(name)) is None:
            return
        messages.require_stored_as(entry := self.entry(found), dtype, name)
        whole = messages.shape_of(entry)
        if not entry.slices:
            yield Piece(name, Slice.all_of(whole), self._values(entry, dtype))
        for place in (Slice.of_message(whole, each) for each in entry.slices):
            shape, part = place.shape(), self.entry(self.table.get(place.key(name)))
            if (messages.shape_of(part), part.dtype) != (shape, entry.dtype):
                raise damaged(self.table.path, "a slice does not match its tensor")
            yield Piece(name, place, self._values(part, dtype))


def merge(prefixes: Sequence[str], target: str) -> None:
    """Makes one checkpoint of several, by moving their files of values."""
    merged: dict[bytes, Any] = {}
    shards: dict[str, int] = {}  # The new number of each file that is in use.
    for reader in map(Reader, prefixes):
        for key, entry in ((key, reader.entry(data)) for key, data in reader.table.items() if key):
            if not entry.slices:
                path = _data_path(reader.prefix, entry.shard, reader.shards)
                entry.shard = shards.setdefault(path, len(shards))
            if (first := merged.setdefault(key, entry)) is not entry:
                agree = (first.dtype, first.shape) == (entry.dtype, entry.shape)
                require(first.slices and entry.slices and agree, f"two of them hold {key!r}")
                first.slices.extend(entry.slices)
    make_folder_for(target)
    for path, shard in shards.items():
        os.replace(path, _data_path(target, shard, len(shards)))
    _write_index(target, len(shards), {k: x.SerializeToString() for k, x in merged.items()})
    for index in set(map(index_path, prefixes)):
        if not os.path.samefile(index, index_path(target)):
            os.remove(index)
