"""Strings to and from code points."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import INDEX, Array, declarer, like_first, of_rank, require
from ._rows import checked_splits, flat, splits_of
from ._scripts import scripts
from ._utf8 import CHARACTER

ops = nnpkg.Registry()
op = declarer(ops)

_INVALID, _LAST = -1, 0x10FFFF
# The bytes of one character, valid or not, for each of Python's codecs.
_CHARACTERS = {
    "utf-8": CHARACTER.pattern,
    "utf-16-be": rb"[\xd8-\xdb].(?:[\xdc-\xdf].|.\Z)|..?",
    "utf-16-le": rb".[\xd8-\xdb](?:.[\xdc-\xdf]|.\Z)|..?",
    "utf-32-be": rb".{1,4}",
    "utf-32-le": rb".{1,4}",
    "latin-1": rb".",
    "ascii": rb".",
}
# ICU, which TensorFlow uses, ignores case and punctuation in a name.
_CODECS = {name.replace("-", ""): name for name in [*_CHARACTERS, "utf-16", "utf-32"]}
_CODECS |= {"iso88591": "latin-1", "usascii": "ascii"}


@lru_cache(maxsize=1 << 14)
def _code_point(character: bytes, codec: str) -> int:
    text = character.decode(codec, "ignore")
    return ord(text) if text else _INVALID


def _read(text: bytes, codec: str) -> tuple[list[int], list[int]]:
    """The code points, and where each starts."""
    if codec not in _CHARACTERS:  # A mark may give the byte order. It counts to what follows it.
        is_little = text.startswith("\ufeff".encode(f"{codec}-le"))
        code_points, starts = _read(text, f"{codec}-le" if is_little else f"{codec}-be")
        if code_points[:1] == [0xFEFF]:
            del code_points[0], starts[min(1, len(starts) - 1)]
        return code_points, starts
    characters = re.findall(_CHARACTERS[codec], text, re.DOTALL)
    return [_code_point(each, codec) for each in characters], splits_of(characters)[:-1]


def _policy(options: Mapping[str, Any]) -> tuple[str, int]:
    errors, replacement = options["errors"], options["replacement_char"]
    require(errors in ("strict", "replace", "ignore"), "errors must be strict, replace or ignore")
    require(0 <= replacement <= _LAST, f"replacement_char {replacement} is no code point")
    return errors, replacement


def _after_dropping(kept: Array, splits: Array) -> Array:
    return np.append(0, kept.cumsum())[splits]


def _decode(x: Array, options: Mapping[str, Any], is_transcoding: bool = False) -> list[Array]:
    """The row splits, the code points and their offsets."""
    errors, replacement = _policy(options)
    encoding = options.get("input_encoding", "")
    codec = _CODECS.get(re.sub(r"[\W_]", "", encoding).lower(), "")
    known = "UTF-8, UTF-16, UTF-32, ISO-8859-1 and US-ASCII"
    require(codec, f"it reads {known}, not the input_encoding {encoding!r}")

    rows = [_read(text, codec) for text in x.flat]
    code_points = np.array(flat(row for row, _ in rows), np.int32)
    starts = np.array(flat(row for _, row in rows), np.int64)
    splits = np.array(splits_of(row for row, _ in rows))
    kept = code_points >= (0x20 if options["replace_control_characters"] else 0)
    if errors == "ignore":
        return [_after_dropping(kept, splits), code_points[kept], starts[kept]]
    if errors == "strict":  # Only UnicodeTranscode counts a control character as an error.
        valid = kept if is_transcoding else code_points != _INVALID
        require(valid.all(), f"the input is not valid {encoding} text")
    return [splits, np.where(kept, code_points, replacement), starts]


@op("UnicodeDecode", "string input", f"{INDEX}, int32")
@op("UnicodeDecodeWithOffsets", "string input", f"{INDEX}, int32, int64")
def decode(x: Array, *, node: nnpkg.Node) -> tuple[Array, ...]:
    return tuple(_decode(x, node.options)[: len(node.outputs)])


def _written(code_points: Array, splits: Array, encoding: str) -> Array:
    known = ("UTF-8", "UTF-16-BE", "UTF-32-BE")
    require(encoding in known, f"output_encoding must be one of {', '.join(known)}")
    text = code_points.astype("<u4").tobytes().decode("utf-32-le", "replace")
    return np.array([text[a:b].encode(encoding) for a, b in pairwise(splits.tolist())], object)


@op("UnicodeTranscode", "string input", "string")
def transcode(x: Array, *, output_encoding: str, node: nnpkg.Node) -> Array:
    splits, code_points, _ = _decode(x, node.options, is_transcoding=True)
    return _written(code_points, splits, output_encoding).reshape(x.shape)


@op("UnicodeEncode", f"int32 input_values, {INDEX} input_splits", "string")
def encode(values: Array, splits: Array, *, output_encoding: str, node: nnpkg.Node) -> Array:
    errors, replacement = _policy(node.options)
    checked_splits(splits, len(of_rank("input_values", values, 1)))
    in_range = (values >= 0) & (values <= _LAST)
    if errors == "ignore":
        return _written(values[in_range], _after_dropping(in_range, splits), output_encoding)
    is_surrogate = (values >= 0xD800) & (values <= 0xDFFF)
    is_noncharacter = (values >= 0xFDD0) & (values <= 0xFDEF) | (values & 0xFFFE == 0xFFFE)
    valid = in_range & ~is_surrogate & ~is_noncharacter
    require(errors != "strict" or valid.all(), "input_values has one that is no character")
    return _written(np.where(valid, values, replacement), splits, output_encoding)


op("UnicodeScript", "int32 input", "int32", shape=like_first, needs=["regex"])(scripts)
