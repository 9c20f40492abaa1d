"""Files and folders."""

from __future__ import annotations

import os


def exchange(first: str, second: str) -> bool:
    """Swaps two paths in one step. False if the system or file system cannot."""
    import ctypes

    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    at_cwd, swap = -100, 2
    return bool(
        rename and not rename(at_cwd, os.fsencode(first), at_cwd, os.fsencode(second), swap)
    )
