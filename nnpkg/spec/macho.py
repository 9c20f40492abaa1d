"""Facts about Mach-O code, which a package holds for darwin."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from .binary import Binary
from .declaration import declarations_in

MAGIC = b"\xcf\xfa\xed\xfe"
_UNIVERSAL_MAGIC = b"\xca\xfe\xba\xbe"
_ARCHES = {0x1000007: "x86_64", 0x100000C: "aarch64"}
_OBJECT, _DYLIB, _BUNDLE = 1, 6, 8
_SYMBOL_TABLE = 2
# A symbol's type: external, defined in a section, and neither private nor debug data.
_EXPORTED = 0x0F


def slices(data: bytes) -> Iterator[bytes]:
    """Each processor's part of a universal file. Any other file is one part."""
    if data[:4] != _UNIVERSAL_MAGIC:
        yield data
        return
    (count,) = struct.unpack_from(">I", data, 4)
    for at in range(min(count, 8)):
        start, size = struct.unpack_from(">II", data, 16 + 20 * at)
        yield data[start : start + size]


def read_macho(binary: Binary, data: bytes) -> None:
    """Adds a file's processor, exports and ops to `binary`. Raises ValueError or struct.error."""
    cpu, _, kind, num_commands = struct.unpack_from("<4I", data, 4)
    if kind not in ((_DYLIB, _BUNDLE) if binary.shared else (_OBJECT,)):
        raise ValueError("it is Mach-O, but no library")
    binary.systems.add("darwin")
    binary.arches.add(_ARCHES.get(cpu, f"processor {cpu:#x}"))
    binary.declarations += declarations_in(data)
    at = 32
    for _ in range(min(num_commands, 10_000)):
        command, size = struct.unpack_from("<II", data, at)
        if command == _SYMBOL_TABLE:
            _read_exports(binary, data, at)
            return
        at += size


def _read_exports(binary: Binary, data: bytes, command: int) -> None:
    start, count, strings, size = struct.unpack_from("<4I", data, command + 8)
    if max(start + 16 * count, strings + size) > len(data):
        raise ValueError("its symbols run past the end of the file")
    table = data[start : start + 16 * min(count, 200_000)]
    for offset, kind in struct.iter_unpack("<IB11x", table):
        if kind == _EXPORTED:
            text = data[strings + offset : strings + offset + 512].partition(b"\0")[0]
            name = text.decode(errors="replace").removeprefix("_")
            binary.defined.add(name)
            binary.functions.add(name)
