"""Keeping a Session sound across threads, `fork` and the end of the process."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import TypeVar

from ...platform.processes import after_fork
from ...spec.errors import Error
from ..engine import extension
from .at_exit import call_last

_T = TypeVar("_T")
_EXIT_SECONDS = 10


class Exclusive:
    """The base of an object that serves one call at a time.

    `gate.run` takes a run straight to one of `direct_runners`, with no Python code between.
    """

    def __init__(self) -> None:
        self.direct_runners: dict[str | None, extension.Runner] = {}
        self.gate = extension.Gate(self.direct_runners)
        _instances.add(self)

    def exclusively(self, action: Callable[[], _T]) -> _T:
        def enter(is_inside: bool) -> _T:
            if is_inside:
                raise Error("A kernel cannot use the Session that is running it. Open another.")
            return action()

        return self.gate.exclusively(enter)

    def forked(self, was_running: bool) -> None:
        """Called in a child process, which has none of the parent's other threads."""

    def after_fork(self) -> None:
        was_running = self.gate.after_fork()
        if not self.gate.is_inside():  # Otherwise one of the Session's own kernels forked.
            self.forked(was_running)

    def before_exit(self) -> None:
        """Python ends a daemon thread abruptly, which the engine's frames do not survive."""
        if self.gate.keep(_EXIT_SECONDS):
            extension.leak(self)  # Other threads now wait at the gate for good.


_instances: weakref.WeakSet[Exclusive] = weakref.WeakSet()


def _after_fork() -> None:
    for instance in list(_instances):
        instance.after_fork()


def _before_exit() -> None:
    if any(thread.daemon for thread in threading.enumerate()):
        for instance in list(_instances):
            instance.before_exit()


after_fork(_after_fork)
call_last(_before_exit)
