"""Assertions, printing and the clock."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Sequence
from typing import Any, TextIO

import numpy as np

import nnpkg

from .._tensorflow import Array, as_bytes, declarer, require, scalar

ops = nnpkg.Registry()
op = declarer(ops)

_LOGS = ("stderr", "log(info)", "log(warning)", "log(error)")


def _text(value: Any) -> str:
    """Control characters become escapes, so that a model cannot act on a terminal."""
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    return re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


def _summaries(tensors: Sequence[Any], most: int) -> list[str]:
    def summary(tensor: Any) -> str:
        if not isinstance(tensor, np.ndarray):
            return "[?]"
        shown = tensor.ravel()[: most if most >= 0 else None]
        return f"[{' '.join(map(_text, shown))}{'...' * (len(shown) < tensor.size)}]"

    return list(map(summary, tensors))


def _write(stream: TextIO, text: str) -> None:
    print(text, end="", file=stream, flush=True)


@op("Assert", "bool condition, any... data", "")
def check(condition: Array, *data: Any, summarize: int) -> None:
    if not scalar("condition", condition):
        raise ValueError(f"assertion failed: {' '.join(_summaries(data, summarize))}")


@op("NoOp", "", "")
def nothing() -> None:
    pass


@op("Timestamp", "", "float64")
def timestamp() -> float:
    return time.time()


@op("PrintV2", "string text", "")
class PrintText:
    def __init__(self, *, output_stream: str, end: str | bytes) -> None:
        known = output_stream in ("stdout", *_LOGS)
        require(known, f"it prints only to stdout and stderr, not to {output_stream!r}")
        self._to_stdout, self._end = output_stream == "stdout", as_bytes(end)

    def __call__(self, text: Array) -> None:
        _write(
            sys.stdout if self._to_stdout else sys.stderr, _text(scalar("text", text) + self._end)
        )


@op("Print", "any value, any... data", "any")
class PrintTensors:
    def __init__(self, *, message: str | bytes, first_n: int, summarize: int) -> None:
        self._message, self._left, self._most = _text(message), first_n, summarize

    def __call__(self, value: Any, *data: Any) -> Any:
        if self._left:  # A negative count never runs out.
            self._left -= 1
            _write(sys.stderr, self._message + "".join(_summaries(data, self._most)) + "\n")
        return value
