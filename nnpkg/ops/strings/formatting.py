"""Numbers and tensors as text."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import Array, as_bytes, checked_shape, declarer, require, scalar
from ._rows import each

ops = nnpkg.Registry()
op = declarer(ops)

_ESCAPED = re.compile(rb"[\0-\x1f\x7f\"'\\]")
_NAMED_ESCAPES = {b"\n": b"n", b"\r": b"r", b"\t": b"t", b'"': b'"', b"'": b"'", b"\\": b"\\"}


@op("AsString", "any input", "string")
def as_string(
    x: Array, *, precision: int, scientific: bool, shortest: bool, width: int, fill: str
) -> Array:
    kind = x.dtype.kind
    require(fill in ("", " ", "+", "-", "0", "#"), f"fill {fill!r} is none of ' +-0#'")
    require(not (scientific and shortest), "scientific and shortest exclude each other")
    if kind in "iub":
        is_plain = precision < 0 and not scientific and not shortest
        require(is_plain, f"precision, scientific and shortest are not for {x.dtype}")
    if kind == "b":
        return each(lambda value: b"true" if value else b"false", x)
    if kind == "O" and width <= 0:
        return x.copy()
    checked_shape((x.size, max(width, 0) + max(precision, 0)))

    flag = "" if kind == "u" and fill in "+ " else fill  # C gives unsigned numbers no sign.
    real = "g" if shortest else "e" if scientific else "f"
    size = (str(width) if width > 0 else "") + (f".{precision}" if precision >= 0 else "")
    conversion = size + {"i": "d", "u": "d", "O": "s"}.get(kind, real)
    form, unpadded = (f"%{given}{conversion}".encode() for given in (flag, flag.strip("0")))
    if kind in "iuO":
        return each(form.__mod__, x)

    def number(value: float) -> bytes:
        return (form if np.isfinite(value) else unpadded) % value  # C pads no `inf` with zeros.

    if kind == "c":
        return each(lambda value: b"(%s,%s)" % (number(value.real), number(value.imag)), x)
    return each(number, x.astype(np.float64))


def _element(value: Any) -> bytes:
    if isinstance(value, bytes):
        escaped = _ESCAPED.sub(
            lambda match: b"\\" + _NAMED_ESCAPES.get(match[0], b"%03o" % ord(match[0])), value
        )
        return b'"%s"' % escaped
    if value.dtype.kind in "iub":
        return b"%d" % int(value)
    require(value.dtype.kind != "c", "it does not format complex numbers")
    # The shorter form, if that reads back as the same number.
    kind, few, all_digits = (np.float64, 15, 17) if value.itemsize == 8 else (np.float32, 6, 9)
    short = b"%.*g" % (few, float(value))
    return short if kind(short) == kind(value) else b"%.*g" % (all_digits, float(value))


def _summary(x: Any, at_ends: int, depth: int = 1) -> bytes:
    """As numpy prints it, with only the first and last `at_ends` entries of each axis."""
    if not isinstance(x, np.ndarray):
        return _element(x)
    if not x.ndim:
        return _element(x[()])
    gap = b" " if x.ndim == 1 else b"\n" * (x.ndim - 1) + b" " * depth

    def joined(entries: Array) -> bytes:
        return gap.join(_summary(entry, at_ends, depth + 1) for entry in entries)

    if len(x) <= 2 * at_ends:
        return b"[%s]" % joined(x)
    tail = gap + joined(x[-at_ends:]) if at_ends else b""
    return b"[%s%s...%s]" % (joined(x[:at_ends]), gap, tail)


@op("StringFormat", "any... inputs", "string")
def string_format(*inputs: Array, template: str, placeholder: str, summarize: int) -> bytes:
    text, *rest = as_bytes(template).split(as_bytes(placeholder))
    require(len(rest) == len(inputs), f"the template has {len(rest)} places, not {len(inputs)}")
    for x, after in zip(inputs, rest):
        text += _summary(x, x.size if summarize < 0 else min(summarize, x.size)) + after
    return text


@op("ShardedFilename", "string base, int32 shard, int32 shards", "string")
def shard_name(base: Array, shard: Array, shards: Array) -> bytes:
    return b"%s-%05d-of-%05d" % tuple(scalar("each input", x) for x in (base, shard, shards))


@op("ShardedFilespec", "string base, int32 shards", "string")
def shard_pattern(base: Array, shards: Array) -> bytes:
    return b"%s-?????-of-%05d" % (scalar("basename", base), scalar("num_shards", shards))
