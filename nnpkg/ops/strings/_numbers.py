"""Reading a number from text, by TensorFlow's rules."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

_INTEGER = re.compile(rb"\s*-?\d+\s*")
_HEXADECIMAL = re.compile(rb"\s*[-+]?0x[\da-f]+\s*", re.IGNORECASE)
_FLOAT = re.compile(rb"\s*[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf|nan)\s*", re.IGNORECASE)


def parse_number(text: bytes, dtype: np.dtype[Any]) -> int | float:
    if dtype.kind == "f":
        if _FLOAT.fullmatch(text):
            return float(text)
        if _HEXADECIMAL.fullmatch(text):
            return float.fromhex(text.decode())
    elif _INTEGER.fullmatch(text) and np.iinfo(dtype).min <= int(text) <= np.iinfo(dtype).max:
        return int(text)
    raise ValueError(f"{text[:40]!r} is not a number of the type {dtype}")
