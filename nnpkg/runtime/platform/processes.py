"""This process and its children."""

from __future__ import annotations

import os
from collections.abc import Callable


def after_fork(function: Callable[[], None]) -> None:
    """Has each forked child call `function` first."""
    os.register_at_fork(after_in_child=function)
