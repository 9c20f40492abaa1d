"""`nnpkg test`: a package against the test case that it carries."""

from __future__ import annotations

import io
import mmap
import multiprocessing
import os
import signal
from collections.abc import Sequence
from multiprocessing.connection import Connection

from ..runtime.bridge import Observer
from ..runtime.session import Session
from ..spec.errors import Error, KernelError, refusal
from ..spec.tensor import Array, TensorSpec
from .arrays import read_h5, write_h5

INPUT, EXPECTED = "metadata/tc/input.h5", "metadata/tc/expected.h5"


def has_file(session: Session, name: str) -> bool:
    source = session._package.source
    return bool(source and source.exists(name))


def read_case(session: Session, name: str, specs: Sequence[TensorSpec]) -> list[Array]:
    source = session._package.source
    if not (source and source.exists(name)):
        remedy = "Write one with `nnpkg test PKG --record`."
        raise refusal("file-missing", session._package.path, f"it has no {name}", remedy)
    blob = source.read(name)
    return read_h5(blob.path or io.BytesIO(blob.data), specs, source.place(name))


def check_recordable(session: Session, force: bool) -> None:
    path = session._package.path
    if not os.path.isdir(path):
        remedy = "Record in a package directory; `nnpkg pack` turns a zip into one and back."
        raise refusal("output-failed", path, "it is not a directory", remedy)
    if has_file(session, EXPECTED) and not force:
        raise refusal("output-exists", path, "it has a test case", "Give --force to replace it.")
    assert session._package.source
    session._package.source.names(os.path.dirname(INPUT))  # Refuses links that lead outside.
    for name in (INPUT, EXPECTED):
        if has_file(session, name):
            session._package.source.read(name)


def record(session: Session, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
    for name, arrays, specs in (
        (INPUT, inputs, session.inputs),
        (EXPECTED, outputs, session.outputs),
    ):
        write_h5(os.path.join(session._package.path, name), arrays, specs)


def _child(session: Session, inputs: Sequence[Array], pipe: Connection) -> None:
    try:
        session._plans = session._plan()
        pipe.send([[str(s.node) for s in plan.steps if s.bridged] for plan in session._plans])
        pipe.send(tuple(session.run(inputs)))
    except Error as error:
        pipe.send(Error(str(error)))


def run_isolated(session: Session, inputs: Sequence[Array], seconds: float) -> list[Array]:
    """Runs an unprepared session in a child process, which a kernel may crash or hang."""
    running = memoryview(mmap.mmap(-1, 4 * len(session._positions))).cast("i")
    session._observers = {at: Observer(current=running[at : at + 1]) for at in range(len(running))}
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_child, args=(session, inputs, theirs))
    child.start()
    theirs.close()
    labels: list[list[str]] = []
    try:
        while ours.poll(seconds):
            message = ours.recv()
            if isinstance(message, Error):
                raise message
            if isinstance(message, tuple):
                return list(message)
            labels = message
        what = f"it did not finish within {seconds:g} s (--timeout)"
    except EOFError:
        child.join()
        status = child.exitcode or 0
        how = f"crashed with {signal.Signals(-status).name}" if status < 0 else "ended the process"
        what = f"it {how}"
    finally:
        child.kill()
        child.join()
        ours.close()
    culprits = [steps[step - 1] for steps, step in zip(labels, running) if step]
    raise KernelError(f"{culprits[0] if culprits else 'Outside any kernel call'}: {what}.")
