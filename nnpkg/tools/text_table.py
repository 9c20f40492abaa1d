"""Columns for a terminal."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from ..spec.errors import printable


def table(rows: Sequence[Sequence[object]], indent: str = "") -> list[str]:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [
        min(max(map(len, column)), 60) for column in itertools.zip_longest(*cells, fillvalue="")
    ]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]
