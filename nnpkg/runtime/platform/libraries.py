"""Giving the system's loader a library that is in memory."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

_CLOSE_ON_EXEC = 1


@contextmanager
def library_in_memory(content: bytes, name: str) -> Iterator[str]:
    """Yields a path to load. Nothing can swap its content after that was hashed."""
    # A Python that was built against an old glibc, as conda-forge's is, lacks os.memfd_create.
    label = os.path.basename(name).encode(errors="replace")[:60]
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(label, _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    try:
        with open(descriptor, "wb", closefd=False) as copy:
            copy.write(content)
        # Stays open: the loader knows a library by its path, so the number must not come again.
        yield f"/proc/{os.readlink('/proc/self')}/fd/{descriptor}"
    except BaseException:
        os.close(descriptor)
        raise
