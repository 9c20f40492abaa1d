"""The attributes in a serialized NodeDef, which is how a Flex node describes its TensorFlow op."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np

from .options import OptionsTooLarge, text_or_bytes
from .tensor import TYPE_CODES, Array, numpy_dtype

# By TensorFlow's number for each.
_DTYPES = (
    "invalid", "float32", "float64", "int32", "uint8", "int16", "int8", "string", "complex64",
    "int64", "bool", "qint8", "quint8", "qint32", "bfloat16", "qint16", "quint16", "uint16",
    "complex128", "float16", "resource", "variant", "uint32", "uint64", "float8_e5m2",
    "float8_e4m3fn",
)  # fmt: skip
_VALUES = {
    "s": (2, "bytes"), "i": (3, "int64"), "f": (4, "float"), "b": (5, "bool"),
    "type": (6, "int32"), "shape": (7, "Shape"), "tensor": (8, "Tensor"),
}  # fmt: skip
# The part of TensorFlow's messages that is needed: each field's number and type. * repeats it.
_MESSAGES: dict[str, dict[str, tuple[int, str]]] = {
    "NodeDef": {"attr": (5, "Attribute*")},
    "Attribute": {"key": (1, "bytes"), "value": (2, "Value")},
    "Value": {"list": (1, "List"), **_VALUES, "placeholder": (9, "bytes"), "func": (10, "Func")},
    "List": {**{key: (n, f"{kind}*") for key, (n, kind) in _VALUES.items()}, "func": (9, "Func*")},
    "Func": {"name": (1, "bytes")},
    "Shape": {"dim": (2, "Dim*"), "unknown_rank": (3, "bool")},
    "Dim": {"size": (1, "int64")},
    "Tensor": {
        "dtype": (1, "int32"), "shape": (2, "Shape"), "content": (4, "bytes"),
        "float32": (5, "float*"), "float64": (6, "double*"), "int32": (7, "int32*"),
        "string": (8, "bytes*"), "complex64": (9, "float*"), "int64": (10, "int64*"),
        "bool": (11, "bool*"), "complex128": (12, "double*"), "half": (13, "int32*"),
        "uint32": (16, "uint32*"), "uint64": (17, "uint64*"),
    },
}  # fmt: skip
_MAX_FILLED = 1 << 22  # A few bytes can ask for a tensor of any size, filled with one value.


@cache
def _node_def_class() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="node_def.proto")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for key, (number, text) in fields.items():
            field, kind = message.field.add(name=key, number=number), text.rstrip("*")
            field.label = field.LABEL_OPTIONAL if kind == text else field.LABEL_REPEATED
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, kind
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("NodeDef"))


def _dtype(number: int) -> str:
    return _DTYPES[number] if 0 <= number < len(_DTYPES) else f"type{number}"


def _shape(shape: Any) -> list[int] | None:
    return None if shape.unknown_rank else [dim.size for dim in shape.dim]


def _listed_values(tensor: Any, name: str, dtype: np.dtype[Any]) -> Array:
    if name in ("float16", "bfloat16"):
        return np.array(tensor.half, np.int32).astype(np.uint16).view(dtype)
    if dtype.kind == "c":
        return np.array(getattr(tensor, name), np.finfo(dtype).dtype).view(dtype)
    if name in _MESSAGES["Tensor"]:
        return np.array(list(getattr(tensor, name)), dtype)
    return np.array(tensor.int32, np.int32).astype(dtype)


def _tensor(tensor: Any) -> Array | None:
    """None for the types that have no array, such as a variant."""
    name, shape = _dtype(tensor.dtype), _shape(tensor.shape) or []
    if name not in TYPE_CODES or (dtype := numpy_dtype(TYPE_CODES[name])).names:
        return None
    if min(shape, default=0) < 0:
        raise ValueError("a tensor has a negative size")
    if tensor.content:
        return np.frombuffer(tensor.content, dtype).reshape(shape)
    values = _listed_values(tensor, name, dtype)
    lacking = math.prod(shape) - len(values)
    last = values[-1:] if len(values) else np.full(1, b"" if name == "string" else 0, dtype)
    array = np.concatenate([values, last.repeat(lacking)]).reshape(shape)
    array.flags.writeable = False  # Nodes with equal bytes share it.
    return array


def _item(field: str, value: Any) -> Any:
    if field == "list":
        return [_item(kind.name, item) for kind, items in value.ListFields() for item in items]
    if field == "func":
        return text_or_bytes(value.name)
    if isinstance(value, bytes):
        return text_or_bytes(value)
    reader = {"type": _dtype, "shape": _shape, "tensor": _tensor}.get(field)
    return reader(value) if reader else value


def attributes(serialized: bytes) -> dict[str, Any]:
    """By name, without TensorFlow's private ones. Raises ValueError or OptionsTooLarge."""
    from google.protobuf.message import DecodeError

    try:
        entries = _node_def_class().FromString(serialized).attr
    except DecodeError as error:
        raise ValueError(error) from None
    tensors = (t for entry in entries for t in (entry.value.tensor, *entry.value.list.tensor))
    sizes = (math.prod(_shape(t.shape) or ()) for t in tensors if t.dtype and not t.content)
    if sum(map(abs, sizes)) > _MAX_FILLED + len(serialized):
        raise OptionsTooLarge(f"a node's attributes unfold into more than {_MAX_FILLED:,} values")
    return {
        entry.key.decode(): _item(field.name, value)
        for entry in sorted(entries, key=lambda entry: entry.key)
        if not entry.key.startswith(b"_")
        for field, value in entry.value.ListFields()
    }
