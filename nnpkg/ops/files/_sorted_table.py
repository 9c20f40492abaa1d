"""LevelDB's sorted table of keys and values, which both checkpoint formats are built on."""

from __future__ import annotations

import bisect
import io
import struct
from collections.abc import Iterable, Iterator, Mapping

from .._tensorflow import require
from ._disk import damaged, read_part, replacing

_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_FOOTER_SIZE = 48
_TRAILER = struct.Struct("<BI")  # After each block: its compression, and a checksum.


def checksum(*parts: bytes) -> int:
    """CRC-32C, masked as in all of these files."""
    import google_crc32c

    crc = 0
    for part in parts:
        crc = google_crc32c.extend(crc, part)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % (1 << 32)


def varints(*numbers: int) -> bytes:
    result = bytearray()
    for number in numbers:
        while number > 127:
            result.append(number & 127 | 128)
            number >>= 7
        result.append(number)
    return bytes(result)


def read_varint(stream: io.BytesIO, path: str) -> int:
    number = 0
    for shift in range(0, 64, 7):
        if not (byte := stream.read(1)):
            break
        number |= (byte[0] & 127) << shift
        if byte[0] < 128:
            return number
    raise damaged(path, "a number in it has no end")


def _block(entries: Iterable[tuple[bytes, bytes]]) -> bytes:
    data, starts = bytearray(), []
    for key, value in entries:
        starts.append(len(data))
        data += varints(0, len(key), len(value)) + key + value
    starts = starts or [0]
    return bytes(data + struct.pack(f"<{len(starts) + 1}I", *starts, len(starts)))


def write_table(path: str, entries: Mapping[bytes, bytes]) -> None:
    with replacing(path) as file:

        def add(block: bytes) -> bytes:
            place = varints(file.tell(), len(block))
            file.writelines([block, _TRAILER.pack(0, checksum(block, b"\0"))])
            return place

        index = [(key, add(_block([(key, entries[key])]))) for key in sorted(entries)]
        places = add(_block([])) + add(_block(index))
        file.write(places.ljust(_FOOTER_SIZE - len(_MAGIC), b"\0") + _MAGIC)


class SortedTable:
    """It reads only the blocks that are asked for."""

    def __init__(self, path: str) -> None:
        self.path = path
        footer = io.BytesIO(read_part(path, -_FOOTER_SIZE))
        if not footer.getvalue().endswith(_MAGIC):
            raise damaged(path, "it does not end as one does")
        self._entries(footer)  # A block for filters, which checkpoints leave empty.
        index = self._entries(footer)
        self._last_keys, self._places = list(index), list(index.values())
        self._at, self._block = -1, dict[bytes, bytes]()

    def _entries(self, place: io.BytesIO) -> dict[bytes, bytes]:
        start, size = read_varint(place, self.path), read_varint(place, self.path)
        data = read_part(self.path, start, size + _TRAILER.size)
        compression, wanted = _TRAILER.unpack_from(data, size)
        if size < 4 or checksum(data[: size + 1]) != wanted:
            raise damaged(self.path, "a checksum is wrong")
        require(not compression, f"{self.path} is compressed, as TensorFlow's checkpoints are not")
        end = size - 4 - 4 * struct.unpack_from("<I", data, size - 4)[0]
        stream, key, entries = io.BytesIO(data), b"", {}
        while stream.tell() < end:
            shared, own, value_size = (read_varint(stream, self.path) for _ in range(3))
            if shared > len(key) or stream.tell() + own + value_size > end:
                raise damaged(self.path, "an entry does not fit its block")
            key = key[:shared] + stream.read(own)
            entries[key] = stream.read(value_size)
        return entries

    def get(self, key: bytes) -> bytes | None:
        at = bisect.bisect_left(self._last_keys, key)
        if at != self._at and at < len(self._places):
            self._at, self._block = at, self._entries(io.BytesIO(self._places[at]))
        return self._block.get(key)

    def items(self) -> Iterator[tuple[bytes, bytes]]:
        for place in self._places:
            yield from self._entries(io.BytesIO(place)).items()
