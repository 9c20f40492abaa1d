"""Opening the files that a model names."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import BinaryIO

from .._tensorflow import Array, require, scalar


def path_of(name: Array) -> str:
    path = os.fsdecode(scalar("the file's name", name))
    require(path and "://" not in path, f"{path!r} is not the path of a local file")
    return path


def damaged(path: str, why: str) -> ValueError:
    return ValueError(f"{path} is damaged, or is no checkpoint: {why}")


def _require_ordinary(path: str) -> None:
    # A pipe or a device could be endless, and must not be replaced.
    require(os.path.isfile(path) or not os.path.exists(path), f"{path} is not an ordinary file")


def read_part(path: str, start: int = 0, size: int | None = None) -> bytes:
    """A negative `start` counts from the end."""
    _require_ordinary(path)
    with open(path, "rb") as file:
        length = os.fstat(file.fileno()).st_size
        start += length * (start < 0)
        size = length - start if size is None else size
        if not 0 <= start <= start + size <= length:
            raise damaged(path, "it is too short")
        file.seek(start)
        return file.read(size)


@contextlib.contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A new file, which gets this name only once it is whole."""
    _require_ordinary(path)
    temporary = f"{path}.{os.urandom(6).hex()}.tmp"
    try:
        with open(temporary, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    except OSError as error:
        raise ValueError(f"it cannot write {path}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(temporary)


def make_folder_for(path: str) -> None:
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
