"""`nnpkg bench`."""

import json
from pathlib import Path

from helpers import cli


def test_bench(package):
    result = cli("bench", package, "--trust", "--runs", 20, "--trace", "trace.json", "--json")
    figures = json.loads(result.stdout)
    assert figures["runs"] == 20 and 0 < figures["median_ms"] <= figures["p99_ms"]
    assert {row["node"] for row in figures["profile"]} == {"FillFrom (node 0)", "all else"}
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    outer, inner = events[0], events[20]
    assert len(events) == 40 and outer["ts"] <= inner["ts"] <= outer["ts"] + outer["dur"]
    assert "peak memory" in cli("bench", package, "--trust", "--runs", 1).stdout
