"""UTF-8 that need not be valid."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

# A character, or as many bytes as could have begun one: Unicode counts those as one error.
CHARACTER = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]"
    rb"|(?:\xe0[\xa0-\xbf]|[\xe1-\xec\xee\xef][\x80-\xbf]|\xed[\x80-\x9f])[\x80-\xbf]?"
    rb"|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{0,2}"
    rb"|.",
    re.DOTALL,
)
# Unicode's White_Space. Python's own \s takes four control characters more.
SPACES = (
    "\t\n\v\f\r \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)


def decoded(text: bytes) -> str:
    """`encoded` restores the invalid bytes."""
    return text.decode(errors="surrogateescape")


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def matches(pattern: Any, text: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Each match of a pattern on characters, with its start and end in bytes."""
    characters, position, end = decoded(text), 0, 0
    for match in pattern.finditer(characters):
        start = end + len(encoded(characters[position : match.start()]))
        position, end = match.end(), start + len(encoded(match[0]))
        yield text[start:end], start, end
