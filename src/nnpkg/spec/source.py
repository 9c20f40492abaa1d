"""Where a package's files come from: a directory here, or a zip in zip_source.py."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from .blob import Blob
from .errors import refusal

MAX_FILES = 10_000


def is_litter(name: str) -> bool:
    """What file managers and Python leave behind."""
    return any(
        part in ("__MACOSX", ".DS_Store", "Thumbs.db", "__pycache__") or part.startswith("._")
        for part in name.split("/")
    )


@contextmanager
def reading(place: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise refusal("file-missing", place, "there is no such file", "Check the path.") from None
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", None) or error
        remedy = "Check the path, its permissions, and the space in TMPDIR."
        raise refusal("file-unreadable", place, f"it cannot be read: {why}", remedy) from None


def read_file(path: str | os.PathLike[str], place: str | None = None) -> Blob:
    place = place or os.fspath(path)
    with reading(place):
        # Opening a pipe would wait for a writer.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise refusal("file-unreadable", place, "it is not a regular file", "Give a file.")
        return Blob.of_file(open(path, "rb"))


class Source(Protocol):
    """Names are normalised, relative, and use / between folders."""

    def place(self, name: str) -> str: ...
    def exists(self, name: str) -> bool: ...
    def read(self, name: str) -> Blob: ...
    def names(self, folder: str = "") -> list[str]:
        """The files below a folder, sorted, without litter."""


class Directory:
    def __init__(self, path: str) -> None:
        self._shown, self._root = path, os.path.realpath(path)

    def place(self, name: str) -> str:
        return os.path.join(self._shown, name)

    def _resolve(self, name: str) -> str:
        path = os.path.realpath(os.path.join(self._root, name))
        if not (path + "/").startswith(os.path.join(self._root, "")):
            raise refusal(
                "path-escape",
                self.place(name),
                "it is a link that leaves the package",
                "Copy the file into the package.",
            )
        return path

    def exists(self, name: str) -> bool:
        return os.path.lexists(os.path.join(self._root, name))

    def read(self, name: str) -> Blob:
        return read_file(self._resolve(name), self.place(name))

    def names(self, folder: str = "") -> list[str]:
        found, pending, seen = list[str](), [folder], 0
        while pending:
            prefix = pending.pop()
            if not os.path.isdir(path := self._resolve(prefix)):
                continue
            with reading(self.place(prefix)), os.scandir(path) as entries:
                for entry in entries:
                    name = os.path.join(prefix, entry.name)
                    if (seen := seen + 1) > MAX_FILES:
                        message = f"it holds more than {MAX_FILES:,} files"
                        raise refusal("too-large", self._shown, message, "Remove some.")
                    if not is_litter(name):
                        (pending if entry.is_dir() else found).append(name)
        return sorted(found)
