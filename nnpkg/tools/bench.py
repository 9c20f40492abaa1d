"""`nnpkg bench`: where a package's time goes."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..platform.processes import peak_memory_bytes
from ..runtime.engine.delegate import Observer
from ..runtime.session.package_runner import PackageRunner
from ..spec.tensor import Array
from .text_table import table

_PROFILED_RUNS = 200


def time_runs(run: Callable[[], object], count: int | None, seconds: float = 2) -> Array:
    """Start and end of each run in nanoseconds, on the native core's clock."""
    spans, clock = list[tuple[int, int]](), time.monotonic_ns
    deadline = clock() + seconds * 1e9
    while len(spans) < (count or 5) or (not count and clock() < deadline and len(spans) < 100_000):
        start = clock()
        run()
        spans.append((start, clock()))
    return np.array(spans)


def _profile(
    session: PackageRunner, run: Callable[[], object], count: int
) -> tuple[Any, list[Any]]:
    def event(name: str, start: int, end: int) -> dict[str, Any]:
        origin = int(spans[0, 0])
        return {
            "name": name,
            "ph": "X",
            "pid": 1,
            "tid": 1,
            "ts": (start - origin) / 1e3,
            "dur": (end - start) / 1e3,
        }

    for model in session.loader.models:
        model.delegate.native.observe(*Observer(timed=True))
    spans = time_runs(run, count)
    total = float((spans[:, 1] - spans[:, 0]).sum())
    trace = [event("run", start, end) for start, end in spans.tolist()]
    rows: list[dict[str, Any]] = []
    for model in session.loader.models:
        steps, events = model.delegate.steps, model.delegate.native.take_events()
        model.delegate.native.observe(*Observer())
        spent = np.bincount(events[:, 0], events[:, 2] - events[:, 1], len(steps))
        trace += [event(str(steps[at].node), start, end) for at, start, end in events.tolist()]
        rows += [
            {"node": str(s.node), "supplier": s.source.name, "ns": t} for s, t in zip(steps, spent)
        ]
    rest = total - sum(row["ns"] for row in rows)
    rows.append({"node": "all else", "supplier": "engine", "ns": rest})
    for row in rows:
        spent = row.pop("ns")
        row.update(ms=float(spent / count / 1e6), share=float(spent / total))
    return sorted(rows, key=lambda row: -row["ms"]), trace


def bench(
    open_session: Callable[[], PackageRunner],
    get_inputs: Callable[[PackageRunner], Sequence[Array]],
    shapes: Mapping[str, Sequence[int]],
    runs: int | None,
    warmup: int,
    profile: bool,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The figures, and a Chrome trace. Profiled runs come after the timed ones."""
    start = time.perf_counter()
    with open_session() as session:
        session.prepare(shapes, None, others=False)
        load = time.perf_counter() - start
        inputs = list(get_inputs(session))

        def run() -> object:
            return session.run(inputs)

        first = np.diff(time_runs(run, 1)).item() / 1e6
        for _ in range(warmup):
            run()
        times = np.diff(time_runs(run, runs)).ravel() / 1e6
        figures: dict[str, Any] = {
            "threads": session.loader.threads,
            "runs": len(times),
            "load_ms": load * 1e3,
            "first_run_ms": first,
            "median_ms": float(np.median(times)),
            "p90_ms": float(np.percentile(times, 90)),
            "p99_ms": float(np.percentile(times, 99)),
            "max_ms": float(times.max()),
            "peak_memory_mib": peak_memory_bytes() / 2**20,
        }
        trace: list[Any] = []
        if profile:
            figures["profile"], trace = _profile(session, run, min(len(times), _PROFILED_RUNS))
    return figures, {"traceEvents": trace}


def render(figures: dict[str, Any]) -> str:
    rows = [
        [k[:-3].replace("_", " "), f"{v:.4g} ms"] for k, v in figures.items() if k[-3:] == "_ms"
    ]
    rows += [["peak memory", f"{figures['peak_memory_mib']:.0f} MiB"]]
    lines = table([*rows, ["runs", figures["runs"]], ["threads", figures["threads"]]])
    if "profile" in figures:
        rows = [
            [f"{r['share']:.1%}", f"{r['ms']:.4g}", r["supplier"], r["node"]]
            for r in figures["profile"]
        ]
        lines += ["", *table([["share", "ms per run", "run by", "node"], *rows])]
    return "\n".join(lines)
