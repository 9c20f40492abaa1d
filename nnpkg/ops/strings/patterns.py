"""Matching and replacing with regular expressions."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import nnpkg

from .._tensorflow import Array, as_bytes, declarer, like_first, require, scalar
from ._regex import compiled
from ._rows import each
from ._utf8 import CHARACTER

ops = nnpkg.Registry()
op = declarer(ops)

# A pattern that is just one class, which lists only ASCII characters.
_ASCII_CLASS = re.compile(rb"\[(?!\^)(?:\[:[a-z]+:\]|\\[dfnrstvw\W_]|[^\\\[\]])+\]")


def _rewrite_parts(rewrite: bytes) -> list[bytes | int]:
    """Literal text, and the numbers of groups."""
    parts: list[bytes | int] = []
    for literal, escaped in re.findall(rb"([^\\]+)|\\(.?)", rewrite, re.DOTALL):
        require(
            literal or escaped.isdigit() or escaped == b"\\",
            f"in the rewrite {rewrite!r}, a backslash must precede a digit or a backslash",
        )
        parts.append(int(escaped) if escaped.isdigit() else literal or escaped)
    return parts


def _replaced_matches(regex: Any, text: bytes) -> Iterator[Any]:
    """RE2 takes no empty match where the last one ended, and steps on by whole characters."""
    last_end, resume = -1, 0
    for match in regex.finditer(text):
        start, end = match.span()
        if start < resume:
            continue
        if start == end:
            character = CHARACTER.match(text, start)
            is_valid = character and character[0].decode(errors="ignore")
            resume = character.end() if character and is_valid else start + 1
        if end != last_end:
            last_end = end
            yield match


@lru_cache(maxsize=64)
def _replacer(pattern: bytes, rewrite: bytes, replace_global: bool) -> Callable[[bytes], bytes]:
    regex, parts = compiled(pattern), _rewrite_parts(rewrite)
    if any(isinstance(part, int) and part > regex.groups for part in parts):
        return bytes  # RE2 replaces nothing if the rewrite names a group that is not there.

    # Keras strips punctuation so. A table does it many times faster than a call for each match.
    is_one_class = pattern.isascii() and _ASCII_CLASS.fullmatch(pattern)
    if is_one_class and replace_global and len(rewrite) <= 1:
        members = bytes(byte for byte in range(128) if regex.fullmatch(bytes([byte])))
        table = bytes.maketrans(members, rewrite * len(members)) if rewrite else None
        deleted = b"" if rewrite else members
        return lambda text: text.translate(table, deleted)

    def replace(text: bytes) -> bytes:
        pieces, position = [], 0
        for match in islice(_replaced_matches(regex, text), None if replace_global else 1):
            pieces.append(text[position : match.start()])
            pieces += [(match[part] or b"") if isinstance(part, int) else part for part in parts]
            position = match.end()
        return b"".join(pieces) + text[position:]

    return replace


@op("StaticRegexReplace", "string input", "string", needs=["re2"])
class StaticReplace:
    def __init__(self, *, pattern: str, rewrite: str, replace_global: bool) -> None:
        self._replace = _replacer(as_bytes(pattern), as_bytes(rewrite), replace_global)

    def __call__(self, x: Array) -> Array:
        return each(self._replace, x)


@op("RegexReplace", "string input, string pattern, string rewrite", "string", needs=["re2"])
def replace(x: Array, pattern: Array, rewrite: Array, *, replace_global: bool) -> Array:
    replacer = _replacer(scalar("pattern", pattern), scalar("rewrite", rewrite), replace_global)
    return each(replacer, x)


@op("StaticRegexFullMatch", "string input", "bool", shape=like_first, needs=["re2"])
def static_full_match(x: Array, *, pattern: str | bytes) -> Array:
    regex = compiled(as_bytes(pattern))
    return each(lambda text: regex.fullmatch(text) is not None, x, bool)


@op("RegexFullMatch", "string input, string pattern", "bool", shape=like_first, needs=["re2"])
def full_match(x: Array, pattern: Array) -> Array:
    return static_full_match(x, pattern=scalar("pattern", pattern))
