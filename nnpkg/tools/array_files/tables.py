"""Arrays as text tables: CSV, TSV, and numbers between spaces."""

from __future__ import annotations

import csv
import math
import re
from collections.abc import Callable
from typing import IO

from ...spec.errors import counted
from ...spec.tensor import Array, Shape, TensorSpec
from ...spec.text_file import split_lines
from .numbers import SPACED_THOUSANDS, Cell, parse_numbers
from .shapes import flat_shape, shape_advice, table_shape
from .stored import portable

Row = list[Cell]

# A value, or a failed attempt at one, which must not be skipped as a heading.
_VALUE = re.compile(
    r"\W*\d|[+-]?(nan|inf|infinity|true|false|na|#?n/a|null|none|#[\w/]+[!?]|\W+)$", re.IGNORECASE
)
_WORD = re.compile(rf"(?:{SPACED_THOUSANDS.pattern}|\S)+")
_COMMENT = re.compile(r"\s*#(\s|$)")


def _delimiter(lines: list[str]) -> str:
    """Judged by the lines that start with a value, since a title may hold anything."""
    starts = re.compile(r"\W*\d|\W*(nan|inf|true|false)\b", re.IGNORECASE)
    # Where every row starts with a label, the last one stands for them.
    judged = list(filter(starts.match, lines)) or list(filter(str.strip, lines))[-1:]
    body = re.sub(r'"[^"\n]*"', "", "\n".join(judged))
    # A tab beside a comma, or at either end of a line, is only spacing.
    body = re.sub(r"(?m)^[ \t]+|[ \t]+$|(?<=,)[ \t]+|[ \t]+(?=,)", "", body)
    return next((mark for mark in ";\t|," if mark in body), " ")


def _split(line: str, number: int, delimiter: str) -> Row:
    if delimiter == " ":
        texts = [
            text.strip('"') for text in (line.split() if line.isascii() else _WORD.findall(line))
        ]
    else:
        texts = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [Cell(number, column, text.strip()) for column, text in enumerate(texts, 1)]


def _rows(lines: list[str], delimiter: str, note: Callable[[str], None]) -> list[Row]:
    """The rows of values, without the headings above them and without empty rows."""
    rows: list[Row] = []
    headings = []
    for number, line in enumerate(lines, 1):
        if not line.strip(' \t,;|"\N{NO-BREAK SPACE}'):
            continue
        row = _split(line, number, delimiter)
        judged = row[:1] if delimiter == " " else row
        if rows or any(_VALUE.match(cell.text) for cell in judged):
            rows.append(row)
        else:
            headings.append(line)
    if headings and not rows:
        raise ValueError("it has no line of numbers")
    if headings:
        note(f"skipped {counted(len(headings), 'line')} of text, up to '{headings[-1][:40]}'")
    return rows


def _without_row_numbers(
    rows: list[Row], lines: list[str], delimiter: str, spec: TensorSpec, note: Callable[[str], None]
) -> list[Row]:
    """pandas and R save a first column of row numbers, and give it no heading."""
    if not rows or len(rows[0]) < 2:
        return rows
    names = [cell.text for cell in rows[0]]
    if len(rows) > 1 and names == ["", *map(str, range(len(names) - 1))]:
        body = rows[1:]  # pandas names columns 0, 1, 2...
    else:
        above = next(filter(str.strip, reversed(lines[: rows[0][0].line - 1])), "")
        body, names = rows, [cell.text for cell in _split(above, 0, delimiter)]
    labels = [row[0].text for row in body]
    if not all(map(str.isdecimal, labels)):
        return rows
    counts = labels in ([str(first + at) for at in range(len(body))] for first in (0, 1))
    if len(names) == len(body[0]) and names[0] in ("", "Unnamed: 0") and all(names[1:]):
        rest = [row[1:] for row in body]
        if counts or (_shape(body, spec) is None and _shape(rest, spec) is not None):
            note("skipped column 1, which numbers the rows")
            return [[row[0]._replace(text=""), *row[1:]] for row in body]
        raise ValueError(
            "column 1 has no heading, so it may number the rows. Remove it, or give it a heading"
        )
    if counts and len(body) > 2 and _shape(body, spec) and spec.shape_signature[-1] == -1:
        note("column 1 is read as values. If it numbers the rows, remove it")
    return rows


def _trimmed(rows: list[Row], note: Callable[[str], None]) -> list[Row]:
    """Without the columns at either side that are empty or hold only labels."""
    cells = [cell for row in rows for cell in row if cell.text]
    # One row cannot show that a column holds labels.
    used = {cell.column for cell in cells if len(rows) == 1 or _VALUE.match(cell.text)}
    first, last = min(used, default=1), max(used, default=0)
    for column in sorted({cell.column for cell in cells if not first <= cell.column <= last}):
        note(f"skipped column {column}, which holds text")
    return [row[first - 1 : last] or row for row in rows]


def _shape(rows: list[Row], spec: TensorSpec) -> Shape | None:
    widths = [len(row) for row in rows]
    if len(set(widths)) == 1:
        return table_shape(spec, len(rows), widths[0])
    # A long list that was wrapped has only its last line short.
    wrapped = len(set(widths[:-1])) == 1 and widths[-1] < widths[0]
    if not rows or (wrapped and -1 not in spec.shape_signature):
        return flat_shape(spec, sum(widths))
    return None


def _misfit(rows: list[Row], spec: TensorSpec, delimiter: str) -> ValueError:
    width = len(rows[0]) if rows else 0
    if odd := next((row for row in rows if len(row) != width), None):
        problem = f"line {odd[0].line} has {counted(len(odd), 'value')}"
        problem += f" where line {rows[0][0].line} has {width}"
    else:
        problem = f"it has {counted(len(rows), 'row')} of {counted(width, 'value')}"
    problem += f", and '{spec.name}' is {spec}"
    pairs = max(map(len, rows), default=0) == 2 and flat_shape(spec, len(rows)) is not None
    if delimiter == "," and pairs and not any("." in cell.text for row in rows for cell in row):
        remedy = "If the commas are decimal marks, write points"
    elif width > 1 and not odd and table_shape(spec, len(rows), width - 1):
        remedy = "If a column holds row numbers or labels, remove it"
    else:
        remedy = "Give a row for each run of its last dimension, or use .npy"
    return ValueError(f"{problem}. {remedy}. {shape_advice(spec, 0 if odd else len(rows), width)}")


def read_table(text: str, spec: TensorSpec, note: Callable[[str], None]) -> Array:
    lines = ["" if _COMMENT.match(line) else line for line in split_lines(text)]
    delimiter = _delimiter(lines)
    rows = _without_row_numbers(_rows(lines, delimiter, note), lines, delimiter, spec, note)
    rows = _trimmed(rows, note)
    if len(rows) > 1 and all(cell.text == str(at) for at, cell in enumerate(rows[0])):
        # pandas names columns 0, 1, 2...
        where = f"line {rows[0][0].line}"
        if _shape(rows, spec) is None and _shape(rows[1:], spec) is not None:
            note(f"skipped {where}, which numbers the columns")
            del rows[0]
        elif -1 in spec.shape_signature and (len(rows[0]) > 1 or "." in rows[1][0].text):
            note(f"{where} is read as values. If it numbers the columns, remove it")
    values = parse_numbers([cell for row in rows for cell in row], spec.dtype, delimiter)
    if (shape := _shape(rows, spec)) is None:
        raise _misfit(rows, spec, delimiter)
    if not rows:
        note("it has no values, so the input is empty")
    elif -1 in spec.shape_signature:
        # A row of empty cells may be missing values, as may a blank line in a single column.
        for number in range(rows[0][0].line, rows[-1][0].line):
            line = lines[number - 1].strip()
            if not line.strip(' \t,;|"') and (line or len(rows[0]) == 1):
                note(f"skipped line {number}, which has no value")
                break
    return values.reshape(shape)


def write_table(file: IO[bytes], array: Array, suffix: str) -> None:
    """A row for each run of the last dimension, or a column for a vector."""
    delimiter = b"," if suffix == ".csv" else b"\t"
    needs_quotes = re.compile(rb"[\t\r\n]" if suffix == ".txt" else rb'^$|["\r\n%b]' % delimiter)

    def cell(value: object) -> bytes:
        if not isinstance(value, bytes):
            return str(value).encode()
        return b'"%b"' % value.replace(b'"', b'""') if needs_quotes.search(value) else value

    array = array.view("u1") if array.dtype == bool else portable(array)
    shape = array.shape if array.ndim > 1 else (array.size, 1)
    for row in array.reshape(math.prod(shape[:-1]), shape[-1]):
        file.write(delimiter.join(map(cell, row)) + b"\n")
