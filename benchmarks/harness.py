"""Timing two things side by side, and the rows of the table."""

import os
import statistics
import time
from pathlib import Path
from typing import NamedTuple

from ai_edge_litert.interpreter import Interpreter

HERE = Path(__file__).resolve().parent


class Row(NamedTuple):
    work: str
    ours: str
    peer: str
    figure: float
    unit: str = "x"
    at_most: float | None = None
    at_least: float | None = None

    def __str__(self):
        target, verdict = "", ""
        if (bound := self.at_most if self.at_least is None else self.at_least) is not None:
            met = self.figure <= bound if self.at_least is None else self.figure >= bound
            target = f"{'≤' if self.at_least is None else '≥'} {bound:g}{self.unit}"
            verdict = "met" if met else "**missed**"
        digits = 4 if 0.9 < self.figure < 1.1 else 3
        cells = (
            self.work,
            self.ours,
            self.peer,
            f"{self.figure:.{digits}g}{self.unit}",
            target,
            verdict,
        )
        return f"| {' | '.join(cells)} |"


def duration(seconds):
    for unit, scale in (("s", 1), ("ms", 1e3), ("µs", 1e6), ("ns", 1e9)):
        if abs(seconds) * scale >= 1 or unit == "ns":
            return f"{seconds * scale:.3g} {unit}"


def rounds(*actions, seconds=4.0, least=7, batch=0.004):
    """Seconds for each call of each action, in rounds. Each round takes them in another order."""

    def timed(action, count):
        start = time.perf_counter()
        for _ in range(count):
            action()
        return (time.perf_counter() - start) / count

    for action in actions:
        action()
    counts = [max(1, round(batch / timed(action, 2))) for action in actions]
    results, deadline = [], time.perf_counter() + seconds
    while len(results) < least or time.perf_counter() < deadline:
        times, order = {}, range(len(actions))
        for at in reversed(order) if len(results) % 2 else order:
            times[at] = timed(actions[at], counts[at])
        results.append([times[at] for at in order])
    return results


def row(work, peer, pairs, faster=False, **target):
    """The medians of (ours, peer's) pairs, and the median of their ratios."""
    ours, theirs = (duration(statistics.median(side)) for side in zip(*pairs))
    ratio = statistics.median(b / a if faster else a / b for a, b in pairs)
    return Row(work, ours, f"{peer}: {theirs}", ratio, "x faster" if faster else "x", **target)


def real_model(pattern):
    (path,) = Path(os.environ["NNPKG_TEST_DATA"], "models").glob(pattern)
    return path


def stock_run(path, x, threads=1):
    """The stock Interpreter's set, invoke and get."""
    interpreter = Interpreter(str(path), num_threads=threads)
    interpreter.allocate_tensors()
    source = interpreter.get_input_details()[0]["index"]
    result = interpreter.get_output_details()[0]["index"]

    def run():
        interpreter.set_tensor(source, x)
        interpreter.invoke()
        return interpreter.get_tensor(result)

    return run


def runner(session, x):
    return lambda: session.run([x])
