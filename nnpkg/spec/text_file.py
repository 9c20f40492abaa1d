"""The text files that people edit, as their editors save them."""

from __future__ import annotations

import json
import re

from .errors import refusal

MAX_BYTES = 1 << 20


def decode_text(raw: bytes, place: str, code: str, *, any_size: bool = False) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    if len(raw) > MAX_BYTES and not any_size:
        raise refusal(code, place, "it is larger than 1 MiB", "Check that it is the right file.")
    try:
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise refusal(
            code, place, f"line {line} is not UTF-8 or UTF-16 text", "Save the file as UTF-8."
        ) from None


def split_lines(text: str) -> list[str]:
    """Splits at LF, CRLF and CR. `str.splitlines` also splits at form feed, U+2028 and more."""
    lines = re.split(r"\r\n?|\n", text)
    return lines if lines[-1] else lines[:-1]
