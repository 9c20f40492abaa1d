"""The config file: one KEY=VALUE on each line."""

from __future__ import annotations

import re
from typing import NamedTuple

from .errors import Finding, refusal
from .text_file import decode_text, split_lines

MAX_THREADS = 1024


class Config(NamedTuple):
    values: dict[str, str]
    threads: int | None = None


def parse_config(raw: bytes, place: str, findings: list[Finding]) -> Config:
    values = {}
    for number, line in enumerate(split_lines(decode_text(raw, place, "config-encoding")), 1):
        key, equals, value = (part.strip() for part in line.partition("#")[0].partition("="))
        if equals and key:
            values[key] = value
        elif key and len(findings) < 100:
            findings.append(
                Finding(
                    "config-line",
                    f"{place}:{number}",
                    f"'{key[:60]}' is ignored",
                    "Write it as KEY=VALUE.",
                    "warning",
                )
            )
    values = {key: value for key, value in values.items() if value}
    if unused := [key for key in values if key != "NUM_THREADS"]:
        near = any(key.upper() == "NUM_THREADS" for key in unused)
        findings.append(
            Finding(
                "config-unused",
                place,
                f"nnpkg keeps but does not use {', '.join(unused[:50])}",
                "Keys are case-sensitive: write NUM_THREADS." if near else "They are for onert.",
                "warning" if near else "note",
            )
        )
    threads = values.get("NUM_THREADS", "-1")
    if not re.fullmatch(r"[+-]?[0-9]{1,9}", threads) or int(threads) > MAX_THREADS:
        raise refusal(
            "config-value",
            place,
            f"NUM_THREADS is {threads[:60]!r}",
            f"Give a whole number up to {MAX_THREADS}, without quotes, or -1 for the default.",
        )
    return Config(values, int(threads) if int(threads) > 0 else None)
