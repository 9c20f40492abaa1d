"""The numbers in the cells of a text table."""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from ...spec.conversion import DoesNotFit, convert, integer_range, what_fits
from ...spec.tensor import Array

_TRUTH = {"false": "0", "true": "1"}
# 1,234 and 1.234 are about one in some countries, and over a thousand in others.
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
# French and other spreadsheets group thousands with a no-break or thin space.
SPACED_THOUSANDS = re.compile(r"(?<![\d.])\d{1,3}(?:[^\S\x00-\x7f]\d{3})+(?!\d)")
_PLAIN = "Write plain numbers, such as 1234.5"


class Cell(NamedTuple):
    line: int
    column: int
    text: str

    def error(self, problem: str) -> ValueError:
        return ValueError(f"line {self.line}, column {self.column}: '{self.text[:40]}' {problem}")


def _check_decimal_mark(cells: Sequence[Cell], delimiter: str) -> None:
    """Refuses a file that does not show whether a comma or a point is its decimal mark."""
    commas, points = ([cell for cell in cells if mark in cell.text] for mark in ",.")
    if commas and points:
        where = f"line {points[0].line} has '{points[0].text[:40]}'"
        raise commas[0].error(f"has a comma, and {where}, so one may mark thousands. {_PLAIN}")
    # Spreadsheets write semicolons where the decimal mark is a comma.
    doubtful = commas or (points if delimiter == ";" else [])
    if doubtful and all(_MAYBE_THOUSANDS.fullmatch(cell.text) for cell in doubtful):
        raise doubtful[0].error(
            f"may have a decimal mark or a thousands mark. {_PLAIN}, with commas between them"
        )


def _parse(cell: Cell, dtype: np.dtype[Any], limits: tuple[int, int] | None) -> complex:
    text = cell.text.replace(",", ".").replace("\N{MINUS SIGN}", "-").lower()
    if not text:
        raise ValueError(f"line {cell.line}, column {cell.column} is empty. Give it a number")
    text = _TRUTH.get(text, text)
    try:
        value = complex(text) if dtype.kind == "c" else float(text)
        exact = Decimal(text) if limits else None  # A float cannot hold every int64.
    except (ValueError, ArithmeticError):
        problem = "has a thousands mark" if SPACED_THOUSANDS.search(text) else "is not a number"
        raise cell.error(f"{problem}. {_PLAIN}") from None
    if limits and exact is not None:
        if exact.is_finite() and limits[0] <= exact <= limits[1] and exact == int(exact):
            return int(exact)
    elif "inf" in text or "inf" not in str(value):
        return value
    raise cell.error(f"does not fit {what_fits(dtype)}")


def parse_numbers(cells: Sequence[Cell], dtype: np.dtype[Any], delimiter: str) -> Array:
    """A flat array. ValueError names the first cell that `dtype` cannot hold."""
    _check_decimal_mark(cells, delimiter)
    limits = integer_range(dtype)
    values = [_parse(cell, dtype, limits) for cell in cells]
    try:
        return convert(np.array(values, dtype if dtype.kind in "iu" else None), dtype)
    except DoesNotFit as error:
        raise cells[error.at].error(f"does not fit {what_fits(dtype)}") from None
