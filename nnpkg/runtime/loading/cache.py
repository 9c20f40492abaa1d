"""The private cache. Any trouble with it only costs another link or compilation."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Callable

from ...platform.private_folder import PrivateFolder

_CHECKSUM_BYTES = 32


def _location() -> str:
    if chosen := os.environ.get("NNPKG_CACHE_DIR"):
        return os.path.abspath(chosen)
    import platformdirs  # Slow to import, so only a run that needs it waits.

    try:
        return os.path.abspath(platformdirs.user_cache_dir("nnpkg"))
    except RuntimeError as error:  # The user has no home, as in some containers.
        raise OSError(error) from None


def _checksum(name: str, content: bytes) -> bytes:
    """Ties the content to its name, so that neither damage nor a renamed file goes unseen."""
    return hashlib.sha256(name.encode() + content).digest()


def _read(folder: PrivateFolder, name: str) -> bytes | None:
    data = folder.read(name)
    content, checksum = data[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:]
    return content if checksum == _checksum(name, content) else None


def _subfolder(name: str) -> str:
    """Raises OSError unless both it and the cache are private."""
    path = os.path.join(_location(), name)
    for each in (_location(), path):
        PrivateFolder(each).close()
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
        if os.access(folder := _subfolder(key), os.W_OK):
            return copy_into(folder)
    folder, owner = tempfile.mkdtemp(prefix="nnpkg-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # Not in a forked child.
            shutil.rmtree(folder, ignore_errors=True)

    return copy_into(folder)


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    """What `make` returned for this key, in this process or an earlier one."""
    try:
        folder = PrivateFolder(_location())
    except OSError:
        folder = None
    if folder is None:
        return make()
    name = hashlib.sha256(os.fsencode(key)).hexdigest() + ".so"
    with contextlib.closing(folder):
        if content := _read(folder, name):
            return content
        with folder.locked():  # Processes that arrive together wait for the first to link.
            if not (content := _read(folder, name)):
                content = make()
                with contextlib.suppress(OSError):
                    folder.write(name, content + _checksum(name, content))
            return content
