"""String inputs from text files."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Callable

from ...spec.conversion import conform
from ...spec.errors import counted
from ...spec.tensor import Array, Shape, TensorSpec
from ...spec.text_file import split_lines
from .shapes import flat_shape, shape_advice, table_shape
from .stored import string_array

Note = Callable[[str], None]
Rows = list[list[str]]

# In order of preference. Spreadsheets write semicolons where the decimal mark is a comma.
_DELIMITERS = {".csv": ",;\t", ".tsv": "\t"}
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def _encoded(strings: list[str], shape: Shape) -> Array:
    return string_array([string.encode() for string in strings], shape)


def _rows(text: str, delimiter: str) -> Rows:
    """No rows unless the text is a table whose rows are equally long."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    try:
        rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True))
    except csv.Error:
        return []
    if any(len(row) > 1 for row in rows):  # In a single column, a blank line is an empty cell.
        rows = [row for row in rows if len(row) > 1 or "".join(row).strip()]
    rows = [row or [""] for row in rows]
    return rows if len({len(row) for row in rows}) == 1 else []


def _without_last_blank_rows(text: str, delimiter: str) -> str:
    end = len(text.rstrip("\r\n" + delimiter))
    return text[:end] + re.split("[\r\n]", text[end:])[0]


def _fit(text: str, delimiter: str, spec: TensorSpec) -> tuple[Rows, Shape, list[str]] | None:
    """The text's cells, their shape and what was skipped, if they fit the input."""
    every_row = _rows(text, delimiter)
    for rows in (_rows(_without_last_blank_rows(text, delimiter), delimiter), every_row):
        if not rows:
            continue
        skipped = ["the blank rows at its end"] * (len(rows) < len(every_row))
        width, first_column = len(rows[0]), [row[0] for row in rows]
        if width > 1 and len(rows) > 1 and first_column == ["", *map(str, range(len(rows) - 1))]:
            rows, width = [row[1:] for row in rows[1:]], width - 1  # As pandas saves a table.
            skipped.append("the headings, and column 1, which numbers the rows")
        elif len(rows) == 1 and width > 1 and text[0] != '"' and flat_shape(spec, 1) is not None:
            continue  # A sentence with a comma in it.
        if (shape := table_shape(spec, len(rows), width)) is not None:
            return rows, shape, skipped
    return None


def _read_table(text: str, delimiters: str, spec: TensorSpec, note: Note) -> Array:
    if named := re.match(r"sep=(.)\r?\n", text):  # Excel's way to name the delimiter.
        text, delimiters = text[named.end() :], named[1]
    # A delimiter that the text lacks would make one column of a table that has another.
    used = [mark for mark in delimiters if mark in _QUOTED.sub("", text)]
    for delimiter in used or delimiters[0]:
        if fit := _fit(text, delimiter, spec):
            rows, shape, skipped = fit
            if delimiter != delimiters[0]:
                note(f"its cells are split at {delimiter!r}")
            for what in skipped:
                note(f"skipped {what}")
            return _encoded([cell for row in rows for cell in row], shape)
    sizes = spec.shape_signature
    if used and -1 in sizes and sizes[-1] > 1:  # Whole lines could fit only by chance.
        raise ValueError(
            f"its cells do not fit '{spec.name}' ({spec}). Give each row {sizes[-1]} cells, "
            "or name the file .txt to make each line one string"
        )
    if used and used[0] != delimiters[0] and (fit := _fit(text, delimiters[0], spec)):
        note(f"its cells do not fit {spec} if split at {used[0]!r}, so each row is one string")
        return _encoded([cell for row in fit[0] for cell in row], fit[1])
    if used or '"' in text:
        note(f"its cells do not fit {spec}, so each whole line is one string")
    return _from_lines(list(map(_unquoted, split_lines(text))), spec)


def _unquoted(line: str) -> str:
    return quoted[1].replace('""', '"') if (quoted := _QUOTED.fullmatch(line)) else line


def _from_lines(lines: list[str], spec: TensorSpec) -> Array:
    if not lines and flat_shape(spec, 0) is None:
        lines = [""]
    count = len(lines)
    while (shape := flat_shape(spec, len(lines))) is None:
        if not lines or lines[-1].strip():
            raise ValueError(
                f"it has {counted(count, 'line')}, and '{spec.name}' is {spec}. Each line is one "
                f"string; give --whole-file to make the whole file one. {shape_advice(spec)}"
            )
        lines.pop()  # Editors leave blank lines at the end.
    return _encoded(lines, shape)


def _read_json(text: str, spec: TensorSpec, note: Note) -> Array:
    try:
        strings = conform(json.loads(text), spec.dtype)
    except (ValueError, TypeError):  # The model may take a JSON document as its text.
        note("it is not a JSON list of strings, so each line is one string")
        return _from_lines(split_lines(text), spec)
    if strings.ndim == len(spec.shape):
        return strings
    if strings.ndim > 1 or (shape := flat_shape(spec, strings.size)) is None:
        raise ValueError(
            f"its strings have the shape {list(strings.shape)}, and '{spec.name}' is {spec}. "
            "Give --whole-file to make the whole file one string"
        )
    return strings.reshape(shape)


def read_strings(text: str, suffix: str, spec: TensorSpec, note: Note) -> Array:
    """One string for each line, each cell of a table that fits the input, or each JSON string."""
    if suffix == ".json":
        return _read_json(text, spec, note)
    if suffix in _DELIMITERS and text:
        strings = _read_table(text, _DELIMITERS[suffix], spec, note)
    else:
        strings = _from_lines(split_lines(text), spec)
    if blank := sum(not string.strip() for string in strings.flat):
        note(f"blank lines and cells are strings too: it has {blank} among {strings.size}")
    elif not strings.size:
        note("it has no lines, so the input is empty")
    return strings
