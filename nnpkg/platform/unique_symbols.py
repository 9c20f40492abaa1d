"""Keeping the static data of C++ libraries apart.

GCC marks inline variables, and the statics of inline functions and templates, as "unique". glibc
gives all libraries in a process the first copy that it saw of such a symbol, so a rebuilt or
unrelated kernel would run on another's data. A weak symbol, which Clang makes, is not shared so.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Container, Iterator

import numpy as np

_SHT_DYNSYM, _STB_WEAK, _STB_GNU_UNIQUE = 11, 2, 10
# By the file's class, 32-bit or 64-bit: the formats of (e_shoff, e_shentsize, e_shnum) and of
# (sh_type, sh_offset, sh_size, sh_link), the size of a symbol, and where its st_info lies.
_LAYOUTS = {
    b"\x7fELF\1\1": ("<32xI10xHH", "<4xI8xIII", 16, 12),
    b"\x7fELF\2\1": ("<40xQ10xHH", "<4xI16xQQI", 24, 4),
}
# The C++ library's own data, such as a locale's, must stay one with that library's copy.
_IN_NAMESPACE_STD = re.compile(rb"_Z(GV)?Z?N?K?S[tabsiod]")


def _walk(content: bytes) -> Iterator[tuple[bytes, int]]:
    # Not with pyelftools, whose import would slow every run of a native kernel.
    header, section, symbol_size, info_at = _LAYOUTS[content[:6]]
    table, step, count = struct.unpack_from(header, content)
    sections = [struct.unpack_from(section, content, table + at * step) for at in range(count)]
    for kind, start, size, link in sections:
        if kind != _SHT_DYNSYM:
            continue
        bindings = np.frombuffer(content, np.uint8, size, start)[info_at::symbol_size] >> 4
        for index in np.flatnonzero(bindings == _STB_GNU_UNIQUE).tolist():
            symbol = start + index * symbol_size
            name = sections[link][1] + struct.unpack_from("<I", content, symbol)[0]
            yield content[name : content.index(0, name)], symbol + info_at


def unique_symbols(content: bytes) -> list[tuple[bytes, int]]:
    """The name of each unique symbol in a shared library, and the offset of its binding."""
    try:
        return list(_walk(content))
    except (LookupError, ValueError, OverflowError, struct.error):
        return []  # The system's loader will say what is wrong with it.


def with_own_statics(content: bytes, shared: Container[bytes] = ()) -> bytes:
    """A shared library with its unique symbols made weak, except those named in `shared`."""
    places = [
        at
        for name, at in unique_symbols(content)
        if name not in shared and not _IN_NAMESPACE_STD.match(name)
    ]
    if not places:
        return content
    changed = bytearray(content)
    for at in places:
        changed[at] = _STB_WEAK << 4 | changed[at] & 15
    return bytes(changed)
