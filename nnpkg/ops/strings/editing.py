"""Changing the case of strings, measuring them and cutting them."""

from __future__ import annotations

import re

import numpy as np

import nnpkg

from .._tensorflow import INDEX, Array, checked_shape, declarer, like_first, require
from ._rows import each

ops = nnpkg.Registry()
op = declarer(ops)

# These ops count each byte that does not continue a character, whether the text is valid or not.
_CONTINUING = bytes(range(0x80, 0xC0))
_CHARACTER = re.compile(rb".[\x80-\xbf]*", re.DOTALL)


def _in_case(case: str, x: Array, encoding: str) -> Array:
    if not encoding:
        return each(getattr(bytes, case), x)
    require(encoding == "utf-8", f"encoding must be utf-8 or empty, not {encoding!r}")
    change = getattr(str, case)
    return each(lambda text: change(text.decode(errors="replace")).encode(), x)


@op("StringLower", "string input", "string")
def lower(x: Array, *, encoding: str) -> Array:
    return _in_case("lower", x, encoding)


@op("StringUpper", "string input", "string")
def upper(x: Array, *, encoding: str) -> Array:
    return _in_case("upper", x, encoding)


@op("StringStrip", "string input", "string")
def strip(x: Array) -> Array:
    return each(bytes.strip, x)


def _counts_bytes(unit: str) -> bool:
    require(unit in ("BYTE", "UTF8_CHAR"), f"unit must be BYTE or UTF8_CHAR, not {unit!r}")
    return unit == "BYTE"


@op("StringLength", "string input", "int32", shape=like_first)
def length(x: Array, *, unit: str) -> Array:
    uncounted = b"" if _counts_bytes(unit) else _CONTINUING
    return each(lambda text: len(text.translate(None, uncounted)), x, np.int32)


@op("Substr", f"string input, {INDEX} pos, {INDEX} len", "string")
def substring(x: Array, positions: Array, lengths: Array, *, unit: str) -> Array:
    require(positions.shape == lengths.shape, "pos and len must have the same shape")
    in_bytes = _counts_bytes(unit)

    def cut(text: bytes, position: int, length: int) -> bytes:
        units = text if in_bytes else _CHARACTER.findall(text)
        if abs(position) > len(units):
            raise ValueError(f"pos {position} is outside a string of length {len(units)}")
        if length < 0:
            require(in_bytes or position >= 0, "in UTF8_CHAR, pos and len cannot both be negative")
            length = len(units) if in_bytes else 0
        start = position + len(units) if position < 0 else position
        part = units[start : start + length]
        return part if isinstance(part, bytes) else b"".join(part)

    checked_shape(np.broadcast_shapes(x.shape, positions.shape))
    return np.asarray(np.frompyfunc(cut, 3, 1)(x, positions, lengths), object)
