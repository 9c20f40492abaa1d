"""Runs and reopens sessions for a long time, and fails if any resource grows."""

import argparse
import contextlib
import gc
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

import nnpkg

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
import c_apps
from builder import chain

KERNELS = Path(__file__).resolve().parent.parent / "tests/native/kernels.c"
SLACK_KIB = 2048  # The allocator's own drift.
PYTHON_KERNEL = """
import nnpkg
ops = nnpkg.Registry()

@ops.op("Checked")
def checked(x):
    if x[0] == 7:
        raise ValueError("seven")
    return x + 1
"""


def usage() -> dict[str, int]:
    gc.collect()
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return {
        "memory (KiB)": int(status["RssAnon"].split()[0]),
        "threads": int(status["Threads"]),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "temporary files": len(os.listdir(tempfile.gettempdir())),
    }


def exercise(session: nnpkg.Session, turn: int) -> None:
    """Of 100 turns, one fails in C, one fails in Python, and two resize."""
    x = np.full(3 + turn // 50 % 40, {10: -1, 20: 7}.get(turn % 100, 1), np.float32)
    if x[0] == 1:
        assert np.array_equal(session.run([x])[0], -3 * x)
        return
    with contextlib.suppress(nnpkg.KernelError):
        session.run([x])
        raise AssertionError("the kernel did not fail")


def watch(label: str, count: int, action) -> bool:
    for turn in range(count // 5):
        action(turn)
    before = usage()
    for turn in range(count):
        action(turn)
    return report(f"{count:,} {label}", before, usage())


def report(label: str, before: dict[str, int], after: dict[str, int]) -> bool:
    flat = all(after[key] - before[key] <= SLACK_KIB * ("KiB" in key) for key in before)
    changes = ", ".join(f"{key} {before[key]} -> {after[key]}" for key in before)
    print(f"{label}: {'flat' if flat else 'GROWING'}; {changes}", flush=True)
    return flat


def main(folder: Path, runs: int, cycles: int) -> bool:
    (folder / "tmp").mkdir()
    tempfile.tempdir = str(folder / "tmp")
    (folder / "checked.py").write_text(PYTHON_KERNEL)
    ops = ("FailIfNegative", "Checked", "Positive", "AddOne", "NEG")
    model = chain(*ops, shape=(-1,)).save(folder / "model.tflite")
    package = nnpkg.pack(model, folder / "soak.zip", ops=[KERNELS, folder / "checked.py"])

    def cycle(turn: int) -> None:
        session = nnpkg.Session(package, trust=True, threads=1 + turn % 2)
        for step in (0, 10, 20, 50):
            exercise(session, step)
        if turn % 3:  # The others are only dropped.
            session.close()

    with nnpkg.Session(package, trust=True) as session:
        steady = watch("runs", runs, lambda turn: exercise(session, turn))
    return watch("open and close cycles", cycles, cycle) and steady


def in_c(runs: int, cycles: int) -> bool:
    labels = (f"{runs:,} runs in C", f"{cycles:,} open and close cycles in C")
    sides = ([dict(zip(usage(), row)) for row in pair] for pair in c_apps.soak(runs, cycles))
    return all([report(label, *pair) for label, pair in zip(labels, sides)])  # noqa: C419


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--cycles", type=int, default=5_000)
    with tempfile.TemporaryDirectory() as scratch:
        counts = vars(parser.parse_args())
        os.chdir(scratch)
        sys.exit(not (main(Path(scratch), **counts) & in_c(**counts)))
