"""Files and folders."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import IO


def path_of_open_file(file: IO[bytes]) -> str:
    """A path to this very file, even if it was renamed or removed."""
    return f"/proc/self/fd/{file.fileno()}"


def read_at(file: IO[bytes], start: int, size: int) -> bytes:
    """Leaves the file's position alone, so threads and forked children may share the file."""
    return os.pread(file.fileno(), size, start)


def flush_to_disk(path: str) -> None:
    """Waits until a file's content, or a folder's list of names, is stored."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def claim_folder(path: str) -> Iterator[None]:
    """Locks a folder until the block or the process ends. OSError if another holds it."""
    import fcntl

    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def exchange(first: str, second: str) -> bool:
    """Swaps two paths in one step. False if the system or file system cannot."""
    import ctypes

    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    at_cwd, swap = -100, 2
    return bool(
        rename and not rename(at_cwd, os.fsencode(first), at_cwd, os.fsencode(second), swap)
    )
