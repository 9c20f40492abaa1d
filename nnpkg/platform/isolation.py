"""Running code that may crash or hang in a copy of this process."""

from __future__ import annotations

import contextlib
import fcntl
import mmap
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess


def shared_integers(count: int) -> memoryview:
    """Zeros that a child can change, and that its parent can read after it died."""
    return memoryview(mmap.mmap(-1, 4 * count)).cast("i")


def _die_with_parent(lifeline: Connection) -> None:
    """Has the system kill this process once the pipe's other end closes, however that happens.

    A signal handler or a watching thread would need the GIL, which a hung kernel may hold.
    """
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    if lifeline.poll():  # It closed before we asked.
        raise SystemExit(1)


@contextlib.contextmanager
def child_process(work: Callable[[Connection], None]) -> Iterator[tuple[BaseProcess, Connection]]:
    """Calls `work` with a pipe in a child, and yields the child and the pipe's reading end.

    The child is killed when the block ends, or when this process does.
    """
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    lifeline, parents_end = context.Pipe(duplex=False)

    def start() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C is the parent's to report.
        parents_end.close()
        _die_with_parent(lifeline)
        work(writer)

    with reader, parents_end:
        child = context.Process(target=start)
        with writer, lifeline:
            child.start()
        try:
            yield child, reader
        finally:
            child.kill()
            child.join()
