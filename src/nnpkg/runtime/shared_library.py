"""A loaded shared library: its symbols, and its table of ops (nnpkg_kernel.h)."""

from __future__ import annotations

import ctypes as c
import os
from typing import TypeVar


class _Op(c.Structure):
    _fields_ = (
        ("size", c.c_size_t),
        ("declaration", c.c_char_p),
        ("create", c.c_void_p),
        ("prepare", c.c_void_p),
        ("eval", c.c_void_p),
        ("reset", c.c_void_p),
        ("destroy", c.c_void_p),
    )


class _Table(c.Structure):
    _fields_ = (("size", c.c_size_t), ("count", c.c_size_t), ("ops", c.c_void_p))


_Struct = TypeVar("_Struct", _Op, _Table)
_MAX_STRUCT_BYTES = 4096
_CLOSE_ON_EXEC = 1  # MFD_CLOEXEC


def _read(struct: type[_Struct], address: int) -> _Struct:
    """A copy in today's size. Fields that the library's struct lacks are NULL."""
    size, ours = c.c_size_t.from_address(address).value, c.sizeof(struct)
    if not 0 < size <= _MAX_STRUCT_BYTES or size % c.alignment(struct):
        raise ValueError(f"its table gives a struct the size {size}")
    content = c.string_at(address, size)
    if any(content[ours:]):
        raise ValueError("its table uses fields that this nnpkg does not know")
    return struct.from_buffer_copy(content.ljust(ours, b"\0"))


class SharedLibrary:
    """Never unloaded: a thread or an exit handler may still be in its code. Raises OSError."""

    def __init__(self, path: str) -> None:
        self._library = c.CDLL(path, os.RTLD_NOW | os.RTLD_LOCAL)

    @classmethod
    def from_bytes(cls, content: bytes, name: str) -> SharedLibrary:
        """Loads from memory, so that nothing can swap the file after it was hashed."""
        # A Python that was built against an old glibc, as conda-forge's is, lacks os.memfd_create.
        label = os.path.basename(name).encode(errors="replace")[:60]
        descriptor = c.CDLL(None, use_errno=True).memfd_create(label, _CLOSE_ON_EXEC)
        if descriptor < 0:
            raise OSError(c.get_errno(), os.strerror(c.get_errno()))
        try:
            with open(descriptor, "wb", closefd=False) as copy:
                copy.write(content)
            # Stays open: the loader knows a library by its path, so the number must not come again.
            return cls(f"/proc/{os.readlink('/proc/self')}/fd/{descriptor}")
        except BaseException:
            os.close(descriptor)
            raise

    def symbol(self, name: str) -> int:
        try:
            return c.cast(self._library[name], c.c_void_p).value or 0
        except (AttributeError, ValueError):
            return 0

    def table(self, symbol: str) -> list[tuple[str, int]]:
        """Each op's declaration and address. ValueError if the table needs a newer host."""
        if not (address := self.symbol(symbol)):
            return []
        table, ops = _read(_Table, address), []
        if table.count and not table.ops:
            raise ValueError("its table points at no ops")
        address = table.ops
        for _ in range(table.count):
            op = _read(_Op, address)
            if not (op.declaration and op.eval):
                raise ValueError("an op in its table has no eval function")
            address += op.size
            op.size = c.sizeof(_Op)
            # The bridge keeps the address, so the copy must last as long as the library does.
            c.pythonapi.Py_IncRef(c.py_object(op))
            ops.append((op.declaration.decode(errors="replace"), c.addressof(op)))
        return ops
