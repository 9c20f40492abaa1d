"""TensorFlow's protocol buffers for examples and tensors."""

from __future__ import annotations

from functools import cache
from typing import Any

from .._protobuf import Messages, message_classes

# A map is a list of its entries.
_MESSAGES: Messages = {
    "Example": {"features": (1, "Features")},
    "SequenceExample": {"features": (1, "Features"), "lists": (2, "FeatureLists")},
    "Features": {"entries": (1, "FeatureEntry*")},
    "FeatureEntry": {"key": (1, "bytes"), "value": (2, "Feature")},
    "FeatureLists": {"entries": (1, "FeatureListEntry*")},
    "FeatureListEntry": {"key": (1, "bytes"), "value": (2, "FeatureList")},
    "FeatureList": {"steps": (1, "Feature*")},
    "Feature": {"string": (1, "Strings"), "float32": (2, "Floats"), "int64": (3, "Integers")},
    "Strings": {"values": (1, "bytes*")},
    "Floats": {"values": (1, "float*")},
    "Integers": {"values": (1, "int64*")},
    "Shape": {"dims": (2, "Dim*")},
    "Dim": {"size": (1, "int64")},
    "Tensor": {
        "dtype": (1, "int32"), "shape": (2, "Shape"), "content": (4, "bytes"),
        "float32": (5, "float*"), "float64": (6, "double*"), "int32": (7, "int32*"),
        "string": (8, "bytes*"), "complex64": (9, "float*"), "int64": (10, "int64*"),
        "bool": (11, "bool*"), "complex128": (12, "double*"), "half": (13, "int32*"),
        "uint32": (16, "uint32*"), "uint64": (17, "uint64*"),
    },
}  # fmt: skip


@cache
def message_class(wanted: str) -> Any:
    return message_classes(_MESSAGES, "proto3")[wanted]


def parsed(name: str, serialized: bytes) -> Any:
    from google.protobuf.message import DecodeError

    try:
        return message_class(name).FromString(serialized)
    except DecodeError:
        raise ValueError(f"{serialized[:40]!r} is not a serialized {name}") from None
