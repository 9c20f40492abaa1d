"""Letting go of the arrays that a debugger holds after it has stopped in a kernel."""

from __future__ import annotations

import gc
import inspect
import sys
from types import FrameType

import numpy as np

_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def release_debugger(owners: object) -> None:
    """Drops the locals of finished calls that are views whose base is `owners`."""

    def is_view(value: object, depth: int = 4) -> bool:
        if isinstance(value, tuple):  # As `*tensors`, `out` and nnfw's params are.
            return depth > 0 and any(is_view(item, depth - 1) for item in value)
        while isinstance(value, np.ndarray):
            value = value.base
        return value is owners

    running = set()
    for top in sys._current_frames().values():  # noqa: SLF001
        frame: FrameType | None = top
        while frame:
            running.add(id(frame))
            frame = frame.f_back
    debugger = getattr(sys.modules.get("bdb"), "Bdb", ())
    for found in gc.get_objects():
        snapshots = []  # Copies of a frame's locals, which may outlive it.
        if issubclass(type(found), debugger):
            snapshots = list(vars(found).values())
        elif type(found) is FrameType and id(found) not in running:
            finished = not found.f_code.co_flags & _RESUMABLE
            if finished and any(map(is_view, found.f_locals.values())):
                snapshots = [found.f_locals]
                found.clear()
        for snapshot in snapshots:
            if type(snapshot) is dict:
                for name in [name for name, value in snapshot.items() if is_view(value)]:
                    del snapshot[name]
