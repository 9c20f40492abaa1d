"""Tensors to and from serialized TensorProto messages."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import NUMBER, Array, checked_shape, declarer, require, scalar
from ._messages import message_class, parsed

ops = nnpkg.Registry()
op = declarer(ops)

# TensorFlow's number for each dtype, and the field that lists its values.
_DTYPES = {
    "float32": (1, "float32"), "float64": (2, "float64"), "int32": (3, "int32"),
    "uint8": (4, "int32"), "int16": (5, "int32"), "int8": (6, "int32"), "object": (7, "string"),
    "complex64": (8, "complex64"), "int64": (9, "int64"), "bool": (10, "bool"),
    "bfloat16": (14, "half"), "uint16": (17, "int32"), "complex128": (18, "complex128"),
    "float16": (19, "half"), "uint32": (22, "uint32"), "uint64": (23, "uint64"),
}  # fmt: skip


@op("SerializeTensor", f"{NUMBER}|bool|string tensor", "string")
def serialize(x: Array) -> Any:
    shape = {"dims": [{"size": size} for size in x.shape]}
    values = {"string": x.ravel().tolist()} if x.dtype == object else {"content": x.tobytes()}
    tensor = message_class("Tensor")(dtype=_DTYPES[x.dtype.name][0], shape=shape, **values)
    return tensor.SerializeToString()


def _listed(values: list[Any], field: str, dtype: np.dtype[Any]) -> Array:
    if field == "half":
        return np.array(values, np.int32).astype(np.uint16).view(dtype)
    if dtype.kind == "c":
        return np.array(values, np.finfo(dtype).dtype).view(dtype)
    return np.array(values, np.int32 if field == "int32" else dtype).astype(dtype)


@op("ParseTensor", "string serialized", f"{NUMBER}|bool|string")
def parse(serialized: Array, *, node: nnpkg.Node) -> Array:
    tensor, dtype = parsed("Tensor", scalar("serialized", serialized)), node.outputs[0].dtype
    number, field = _DTYPES[dtype.name]
    require(tensor.dtype == number, "the serialized tensor's dtype is not out_type")
    shape = checked_shape(dim.size for dim in tensor.shape.dims)
    count = math.prod(shape)
    if content := tensor.content:
        require(field != "string", "it reads strings only from the field string_val")
        require(len(content) == count * dtype.itemsize, "the tensor's bytes do not fit its shape")
        return np.frombuffer(content, np.uint8 if field == "bool" else dtype).reshape(shape)
    values = _listed(list(getattr(tensor, field)), field, dtype)[:count]
    last = values[-1:] if len(values) else np.full(1, b"" if field == "string" else 0, dtype)
    return np.concatenate([values, last.repeat(count - len(values))]).reshape(shape)
