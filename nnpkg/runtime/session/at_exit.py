"""Running a function after all of the app's exit handlers."""

from __future__ import annotations

import atexit
from collections.abc import Callable


class _Last:
    """`atexit` drops its handlers only once it has called them all."""

    def __init__(self, function: Callable[[], None]) -> None:
        self._function, self._exiting = function, False

    def __call__(self) -> None:
        self._exiting = True  # They are also dropped, uncalled, in a multiprocessing child.

    def __del__(self) -> None:
        if self._exiting:
            self._function()


def call_last(function: Callable[[], None]) -> None:
    """Calls `function` at exit, while daemon threads still run."""
    atexit.register(_Last(function))
