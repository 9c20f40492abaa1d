"""Filling a lookup table from the lines of a text file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import Array, as_bytes, declarer, require
from ..state._resources import held
from ..state._table import StaticTable
from ..strings._numbers import parse_number
from ._disk import path_of, read_part

ops = nnpkg.Registry()
op = declarer(ops)

_WHOLE_LINE, _LINE_NUMBER = -2, -1


def _column(
    lines: Sequence[bytes], index: int, delimiter: bytes, dtype: np.dtype[Any], offset: int
) -> Array:
    if index == _LINE_NUMBER:
        require(dtype == np.int64, f"line numbers are int64, and the table has {dtype}")
        return np.arange(offset, offset + len(lines), dtype=dtype)
    if index == _WHOLE_LINE:
        require(dtype.kind in "Oi", f"whole lines are strings or integers, not {dtype}")
    else:
        rows = [line.split(delimiter) for line in lines]
        require(all(0 <= index < len(row) for row in rows), f"a line has no column {index}")
        lines = [row[index] for row in rows]
    if dtype.kind == "O":
        return np.array(lines, object)
    require(dtype.kind in "if", f"it cannot read {dtype} from text")
    numbers = np.array([parse_number(text, dtype) for text in lines], dtype)
    # Of the numbers in the file, TensorFlow shifts only those of 32 bits.
    return numbers + offset if dtype == np.int32 else numbers


@op("InitializeTableFromTextFileV2", "resource table, string filename", "")
def initialize(
    handle: object,
    filename: Array,
    *,
    key_index: int,
    value_index: int,
    vocab_size: int,
    delimiter: str | bytes,
    offset: int,
) -> None:
    table, path, separator = held(handle, StaticTable), path_of(filename), as_bytes(delimiter)
    require(len(separator) == 1, "delimiter must be one byte")
    if table.is_loaded:
        return
    lines = read_part(path).replace(b"\r", b"").removesuffix(b"\n").split(b"\n")
    if vocab_size != -1:
        require(0 < vocab_size <= len(lines), f"{path} has {len(lines)} lines, not {vocab_size}")
        del lines[vocab_size:]
    require(all(lines), f"{path} has an empty line")
    table.load(
        _column(lines, key_index, separator, table.key_dtype, offset),
        _column(lines, value_index, separator, table.value_dtype, offset),
    )
