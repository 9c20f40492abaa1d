"""`nnpkg test`: a package against the test case that it carries."""

from __future__ import annotations

import contextlib
import fcntl
import io
import mmap
import multiprocessing
import os
import shutil
import signal
from collections.abc import Sequence
from multiprocessing.connection import Connection

import numpy as np

from ..runtime.engine.delegate import Observer
from ..runtime.session.package_runner import PackageRunner
from ..spec.errors import Error, KernelError, refusal
from ..spec.source import PARTIAL
from ..spec.tensor import Array, DoesNotFit, TensorSpec, convert, dtype_name, integer_range
from .array_files.hdf5 import read_h5, write_h5
from .output import check_writable, staged

FOLDER = "metadata/tc"
INPUT, EXPECTED = f"{FOLDER}/input.h5", f"{FOLDER}/expected.h5"


def has_file(session: PackageRunner, name: str) -> bool:
    source = session.package.source
    return bool(source and source.exists(name))


def read_case(session: PackageRunner, name: str, specs: Sequence[TensorSpec]) -> list[Array]:
    source = session.package.source
    if not (source and source.exists(name)):
        remedy = "Write one with `nnpkg test PKG --record`."
        raise refusal("file-missing", session.package.path, f"it has no {name}", remedy)
    blob, place = source.read(name), source.place(name)
    arrays = read_h5(blob.path or io.BytesIO(blob.data), specs, place)
    return [_from_float32(array, spec, place) for array, spec in zip(arrays, specs)]


def _from_float32(array: Array, spec: TensorSpec, place: str) -> Array:
    """nnpkg 0.1.0 recorded every output as float32. It is usable where that lost nothing."""
    if array.dtype != np.float32 or spec.dtype == np.float32:
        return array
    small_integers = integer_range(spec.dtype) and (np.abs(array) < 2**24).all()
    if small_integers or spec.dtype == np.float16:
        with contextlib.suppress(DoesNotFit):
            return convert(array, spec.dtype)
    raise refusal(
        "file-unreadable",
        place,
        f"it stores '{spec.name}' as float32, which loses {dtype_name(spec.dtype)} values",
        "Record the case again with `nnpkg test PKG --record --force`.",
    )


def check_recordable(session: PackageRunner, force: bool) -> None:
    path = session.package.path
    if not os.path.isdir(path):
        remedy = "Record in a package directory; `nnpkg pack` turns a zip into one and back."
        raise refusal("output-failed", path, "it is not a directory", remedy)
    if has_file(session, EXPECTED) and not force:
        raise refusal("output-exists", path, "it has a test case", "Give --force to replace it.")
    assert session.package.source
    session.package.source.names(FOLDER)  # Refuses links that lead outside.
    for name in (INPUT, EXPECTED):
        if has_file(session, name):
            session.package.source.read(name)
        check_writable(os.path.join(path, name))


def record(session: PackageRunner, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
    """Swaps in the whole folder, so that old and new files are never paired."""
    folder = os.path.join(session.package.path, FOLDER)
    files = {
        os.path.basename(INPUT): (inputs, session.interface().inputs),
        os.path.basename(EXPECTED): (outputs, session.interface().outputs),
    }

    def left_out(parent: str, names: list[str]) -> list[str]:
        return [n for n in names if n.startswith(PARTIAL) or (parent == folder and n in files)]

    with staged(folder) as new:
        if os.path.exists(folder):
            shutil.copytree(folder, new, symlinks=True, ignore=left_out)
        else:
            os.mkdir(new)
        for name, (arrays, specs) in files.items():
            with open(os.path.join(new, name), "xb") as file:
                write_h5(file, arrays, specs)


def _die_with_parent(lifeline: Connection) -> None:
    """Has the system kill this process once the pipe's other end closes, however that happens.

    A signal handler or a watching thread would need the GIL, which a hung kernel may hold.
    """
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    if lifeline.poll():  # It closed before we asked.
        os._exit(1)


def _child(
    session: PackageRunner,
    inputs: Sequence[Array],
    pipe: Connection,
    lifeline: Connection,
    parents_end: Connection,
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C is the parent's to report.
    parents_end.close()
    _die_with_parent(lifeline)
    try:
        plans = session.loader.plan()
        pipe.send([[str(s.node) for s in plan.steps if s.delegated] for plan in plans])
        pipe.send(tuple(session.run(inputs)))
    except (Error, OSError, MemoryError) as error:
        pipe.send(Error(str(error) or "out of memory"))


def run_isolated(session: PackageRunner, inputs: Sequence[Array], seconds: float) -> list[Array]:
    """Runs an unprepared session in a child process, which a kernel may crash or hang."""
    running = memoryview(mmap.mmap(-1, 4 * len(session.loader.positions))).cast("i")
    session.loader.observers = {
        at: Observer(current=running[at : at + 1]) for at in range(len(running))
    }
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    lifeline, held = context.Pipe(duplex=False)
    child = context.Process(target=_child, args=(session, inputs, theirs, lifeline, held))
    child.start()
    theirs.close()
    lifeline.close()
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
        held.close()
    culprits = [steps[step - 1] for steps, step in zip(labels, running) if 0 < step <= len(steps)]
    raise KernelError(f"{culprits[0] if culprits else 'Outside any kernel call'}: {what}.")
