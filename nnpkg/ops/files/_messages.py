"""The protobuf messages in TensorFlow's checkpoints."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from .._protobuf import Messages, message_classes
from .._tensorflow import Shape
from ._disk import damaged
from ._sorted_table import SortedTable

# TensorFlow's number for each dtype. numpy calls that of strings `object`.
DTYPES = {
    "float32": 1, "float64": 2, "int32": 3, "uint8": 4, "int16": 5, "int8": 6, "object": 7,
    "complex64": 8, "int64": 9, "bool": 10, "bfloat16": 14, "uint16": 17, "complex128": 18,
    "float16": 19, "uint32": 22, "uint64": 23,
}  # fmt: skip
VERSION = {"producer": 1}

# A packed list of floats is read as its bytes.
_MESSAGES: Messages = {
    "Shape": {"dim": (2, "Dim*")},
    "Dim": {"size": (1, "int64")},
    "Slice": {"extent": (1, "Extent*")},
    "Extent": {"start": (1, "int64"), "length": (2, "int64")},
    "Version": {"producer": (1, "int32"), "min_consumer": (2, "int32")},
    "Record": {"contents": (1, "Contents"), "data": (2, "SavedSlice")},
    "Contents": {"tensor": (1, "Listed*"), "version": (2, "Version")},
    "Listed": {
        "name": (1, "bytes"), "shape": (2, "Shape"), "dtype": (3, "int32"), "slices": (4, "Slice*"),
    },
    "SavedSlice": {"name": (1, "bytes"), "slice": (2, "Slice"), "values": (3, "Values")},
    "Values": {
        "float32": (5, "bytes"), "float64": (6, "bytes"), "int32": (7, "int32*"),
        "object": (8, "bytes*"), "complex64": (9, "bytes"), "int64": (10, "int64*"),
        "bool": (11, "bool*"), "complex128": (12, "bytes"), "half": (13, "int32*"),
        "uint32": (16, "uint32*"), "uint64": (17, "uint64*"),
    },
    "Header": {"shards": (1, "int32"), "big_endian": (2, "int32"), "version": (3, "Version")},
    "Entry": {
        "dtype": (1, "int32"), "shape": (2, "Shape"), "shard": (3, "int32"), "offset": (4, "int64"),
        "size": (5, "int64"), "checksum": (6, "fixed32"), "slices": (7, "Slice*"),
    },
}  # fmt: skip


@cache
def _classes() -> dict[str, Any]:
    return message_classes(_MESSAGES, "proto2")  # It tells a length of 0 from none.


def encoded(kind: str, **fields: Any) -> bytes:
    """A field that is a message may be given as a dict."""
    return bytes(_classes()[kind](**fields).SerializeToString())


def decoded(kind: str, data: bytes | None, path: str) -> Any:
    from google.protobuf.message import DecodeError

    if data is None:
        raise damaged(path, "an entry is missing")
    try:
        return _classes()[kind].FromString(data)
    except DecodeError:
        raise damaged(path, "an entry cannot be decoded") from None


def first_entry(kind: str, table: SortedTable) -> Any:
    """The one that describes the file."""
    return decoded(kind, table.get(b""), table.path)


def shape_message(shape: Shape) -> dict[str, Any]:
    return {"dim": [{"size": size} for size in shape]}


def shape_of(entry: Any) -> Shape:
    return tuple(dim.size for dim in entry.shape.dim)


def require_readable(version: Any, path: str) -> None:
    if version.min_consumer > VERSION["producer"]:
        raise ValueError(f"{path} is in a newer checkpoint format than nnpkg reads")


def require_stored_as(entry: Any, dtype: np.dtype[Any], name: bytes) -> None:
    if entry.dtype != DTYPES[dtype.name]:
        found = next((key for key, n in DTYPES.items() if n == entry.dtype), "another dtype")
        words = f"is {found} in the checkpoint, not {dtype}".replace("object", "string")
        raise ValueError(f"the tensor {name.decode(errors='replace')!r} {words}")
