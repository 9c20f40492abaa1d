"""String inputs from text files."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable

from ...spec.errors import counted
from ...spec.tensor import Array, Shape, TensorSpec
from ...spec.text_file import split_lines
from .shapes import flat_shape, table_shape
from .stored import string_array

_DELIMITERS = {".csv": ",", ".tsv": "\t"}


def _encoded(strings: list[str], shape: Shape) -> Array:
    return string_array([string.encode() for string in strings], shape)


def _read_cells(text: str, delimiter: str, spec: TensorSpec) -> Array | None:
    """None unless the text is a table that fits the input."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    try:
        rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True))
    except csv.Error:
        return None
    rows = [row or [""] for row in rows]
    if len({len(row) for row in rows}) != 1:
        return None
    if len(rows) == 1 and len(rows[0]) > 1 and flat_shape(spec, 1) is not None:
        return None  # A sentence with a comma in it.
    shape = table_shape(spec, len(rows), len(rows[0]))
    return None if shape is None else _encoded([cell for row in rows for cell in row], shape)


def _read_lines(text: str, spec: TensorSpec) -> Array:
    lines = split_lines(text)
    if not lines and flat_shape(spec, 0) is None:
        lines = [""]
    found = counted(len(lines), "line")
    while (shape := flat_shape(spec, len(lines))) is None:
        if not lines or lines[-1].strip():
            raise ValueError(
                f"it has {found}, and '{spec.name}' is {spec}. Each line is one string; "
                "give --whole-file to make the whole file one"
            )
        lines.pop()  # Editors leave blank lines at the end.
    return _encoded(lines, shape)


def read_strings(text: str, suffix: str, spec: TensorSpec, note: Callable[[str], None]) -> Array:
    """One string for each line, or for each cell of a table that has the input's shape."""
    delimiter = _DELIMITERS.get(suffix)
    strings = _read_cells(text, delimiter, spec) if delimiter else None
    if strings is None:
        if delimiter and (delimiter in text or '"' in text):
            note(f"its cells do not fit {spec}, so each whole line is one string")
        strings = _read_lines(text, spec)
    if blank := sum(not string.strip() for string in strings.flat):
        note(f"blank lines and cells are strings too: it has {blank} among {strings.size}")
    elif not strings.size:
        note("it has no lines, so the input is empty")
    return strings
