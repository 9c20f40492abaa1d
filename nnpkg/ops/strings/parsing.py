"""Reading numbers, raw bytes, base64 and CSV out of strings."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import (
    NUMBER,
    Array,
    as_bytes,
    checked_shape,
    declarer,
    like_first,
    require,
    scalar,
)
from ._numbers import parse_number
from ._rows import each

ops = nnpkg.Registry()
op = declarer(ops)

_BASE64 = re.compile(rb"(?:[\w-]{4})*(?:[\w-]{2}(?:==)?|[\w-]{3}=?)?")


@op("StringToNumber", "string input", "float32|float64|int32|int64|uint32|uint64", shape=like_first)
def to_number(x: Array, *, node: nnpkg.Node) -> Array:
    dtype = node.outputs[0].dtype
    return each(lambda text: parse_number(text, dtype), x, dtype)


def _raw(x: Array, size: int, dtype: np.dtype[Any], little_endian: bool) -> Array:
    """Adds an axis of the numbers in each string, once that is cut or padded to `size` bytes."""
    require(size % dtype.itemsize == 0, f"{size} bytes are no whole number of {dtype} values")
    shape = checked_shape((*x.shape, size // dtype.itemsize))
    data = b"".join(text[:size].ljust(size, b"\0") for text in x.flat)
    numbers = np.frombuffer(data, np.uint8 if dtype.kind == "b" else dtype).reshape(shape)
    if little_endian or dtype.kind != "V":
        return numbers if little_endian else numbers.byteswap()
    return numbers.view(np.uint16).byteswap().view(dtype)  # numpy does not know bfloat16.


@op("DecodeRaw", "string bytes", f"{NUMBER}|bool")
def decode_raw(x: Array, *, little_endian: bool, node: nnpkg.Node) -> Array:
    sizes = set(map(len, x.flat))
    require(len(sizes) <= 1, "the strings must all have the same length")
    return _raw(x, max(sizes, default=0), node.outputs[0].dtype, little_endian)


@op("DecodePaddedRaw", "string input_bytes, int32 fixed_length", NUMBER)
def decode_padded_raw(x: Array, length: Array, *, little_endian: bool, node: nnpkg.Node) -> Array:
    require((size := scalar("fixed_length", length)) > 0, "fixed_length must be positive")
    return _raw(x, size, node.outputs[0].dtype, little_endian)


@op("EncodeBase64", "string input", "string")
def encode_base64(x: Array, *, pad: bool) -> Array:
    return each(lambda text: base64.urlsafe_b64encode(text).rstrip(b"" if pad else b"="), x)


@op("DecodeBase64", "string input", "string")
def decode_base64(x: Array) -> Array:
    def decode(text: bytes) -> bytes:
        require(_BASE64.fullmatch(text), f"{text[:40]!r} is not web-safe base64")
        return base64.urlsafe_b64decode(text + b"==")

    return each(decode, x)


def _csv_fields(record: bytes, delimiter: bytes, has_quotes: bool) -> Iterator[bytes]:
    """Stricter than Python's `csv`, which takes a quote in the middle of a field."""
    end, quote = re.escape(delimiter), b'"' if has_quotes else b""
    quoted = rb'"((?:[^"]|"")*)"' if has_quotes else rb"(?!)()"
    field = re.compile(rb"(?:%s|([^%s%s\r\n]*))(?:%s|\Z)" % (quoted, end, quote, end))
    position = 0
    while position < len(record):
        if record[position] in b"\r\n":
            position += 1
        elif match := field.match(record, position):
            yield match[2] if match[1] is None else match[1].replace(b'""', b'"')
            position = match.end()
        else:
            raise ValueError(f"the record {record[:60]!r} has a stray quote or line break")
    if record.endswith(delimiter):
        yield b""


_COLUMN = "float32|float64|int32|int64|string"


@op("DecodeCSV", f"string records, {_COLUMN}... record_defaults", f"{_COLUMN}...")
def decode_csv(
    records: Array,
    *defaults: Array,
    field_delim: str,
    use_quote_delim: bool,
    na_value: str,
    select_cols: list[int],
) -> tuple[Array, ...]:
    require(len(delimiter := as_bytes(field_delim)) == 1, "field_delim must be one byte")
    require(all(x.size <= 1 for x in defaults), "a column can have only one default")
    is_rising = all(a < b for a, b in zip([-1, *select_cols], select_cols))
    require(is_rising, "select_cols must rise, from 0 or more")

    def fields_of(record: bytes) -> list[bytes]:
        needed = select_cols[-1] + 1 if select_cols else None
        fields = list(islice(_csv_fields(record, delimiter, use_quote_delim), needed))
        if select_cols:
            fields = [fields[at] for at in select_cols if at < len(fields)]
        if len(fields) != len(defaults):
            raise ValueError(f"{record[:60]!r} has {len(fields)} fields, not {len(defaults)}")
        return fields

    def column(at: int, default: Array) -> Array:
        def value(fields: list[bytes]) -> Any:
            if fields[at] in (b"", as_bytes(na_value)):
                require(default.size, f"a record lacks field {at}, which has no default")
                return default.item()
            return (
                fields[at] if default.dtype == object else parse_number(fields[at], default.dtype)
            )

        return each(value, table, default.dtype)

    table = each(fields_of, records)
    return tuple(column(at, default) for at, default in enumerate(defaults))
