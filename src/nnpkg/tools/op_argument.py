"""The value of --op."""

from __future__ import annotations

import os
import re
from typing import NamedTuple


def split_name(text: str) -> tuple[str | None, str]:
    """`[NAME=]FILE`, where either may hold a `=` too."""
    splits = [(text[:at], text[at + 1 :]) for at, c in enumerate(text) if c == "="]
    if os.path.exists(text) or not splits:
        return None, text
    name, path = next((split for split in splits if os.path.exists(split[1])), splits[0])
    return name, os.path.expanduser(path)  # The shell leaves a ~ after = alone.


class OpArgument(NamedTuple):
    name: str | None
    path: str
    entry: str | None = None

    @classmethod
    def parse(cls, text: str) -> OpArgument:
        """`[NAME=]FILE`, or `NAME=FILE:SYMBOL`."""
        name, path = split_name(text)
        match = re.fullmatch(r"(.+):(\w+)", path)
        if name and match and not os.path.exists(path):
            return cls(name, match[1], match[2])
        return cls(name, path)
