"""The private cache. Any trouble with it only costs another link or compilation."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import stat
from collections.abc import Callable

_SEAL = 32


def _is_private(descriptor: int) -> bool:
    status = os.fstat(descriptor)
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _location() -> str:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.abspath(os.environ.get("NNPKG_CACHE_DIR") or os.path.join(base, "nnpkg"))


def _open_folder(path: str) -> int | None:
    try:
        os.makedirs(path, 0o700, exist_ok=True)
        folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return None
    if _is_private(folder):
        return folder
    os.close(folder)
    return None


def _seal(name: str, content: bytes) -> bytes:
    """Ties the content to its name, so that neither damage nor a renamed entry goes unseen."""
    return hashlib.sha256(name.encode() + content).digest()


def _read(folder: int, name: str) -> bytes | None:
    try:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(name, "rb", opener=lambda *_: os.open(name, flags, dir_fd=folder)) as file:
            data = (file.read() or b"") if _is_private(file.fileno()) else b""
    except OSError:
        return None
    return data[:-_SEAL] if data[-_SEAL:] == _seal(name, data[:-_SEAL]) else None


def _write(folder: int, name: str, content: bytes) -> None:
    # One name will do, under the lock; what a killed writer leaves is replaced by the next.
    partial = name + ".part"
    with contextlib.suppress(OSError):
        os.unlink(partial, dir_fd=folder)
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(partial, flags, 0o600, dir_fd=folder), "wb") as file:
            file.write(content + _seal(name, content))
        os.replace(partial, name, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(partial, dir_fd=folder)


def _private_folder(name: str) -> str | None:
    path = os.path.join(_location(), name)
    for each in (_location(), path):
        if (folder := _open_folder(each)) is None:
            return None
        os.close(folder)
    return path


def cached_copy(key: str, name: str, content: bytes) -> str:
    """The path of a file with this content, in a private folder that only `key` leads to.

    Without a usable cache, the folder lasts as long as the process.
    """
    import atexit
    import shutil
    import tempfile

    def copy_into(folder: str) -> str:
        path = os.path.join(folder, name)
        if not os.path.exists(path):  # Written once, since its readers go by its date.
            with tempfile.NamedTemporaryFile(dir=folder, delete=False) as partial:
                partial.write(content)
            os.replace(partial.name, path)
        return path

    with contextlib.suppress(OSError):
        if (folder := _private_folder(key)) and os.access(folder, os.W_OK):
            return copy_into(folder)
    folder, owner = tempfile.mkdtemp(prefix="nnpkg-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # Not in a forked child.
            shutil.rmtree(folder, ignore_errors=True)

    return copy_into(folder)


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    folder = _open_folder(_location())
    if folder is None:
        return make()
    name = hashlib.sha256(os.fsencode(key)).hexdigest() + ".so"
    try:
        if content := _read(folder, name):
            return content
        # Processes that arrive together wait for the first to link.
        with contextlib.suppress(OSError):
            fcntl.flock(folder, fcntl.LOCK_EX)
        if not (content := _read(folder, name)):
            _write(folder, name, content := make())
        return content
    finally:
        with contextlib.suppress(OSError):
            fcntl.flock(folder, fcntl.LOCK_UN)  # A forked child may share the descriptor.
        os.close(folder)
