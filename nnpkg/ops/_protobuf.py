"""Protobuf classes from a short description, which saves compiling TensorFlow's .proto files."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

# For each message, the number and type of each field. A * after the type repeats it.
Messages = Mapping[str, Mapping[str, tuple[int, str]]]


def message_classes(messages: Messages, syntax: str) -> dict[str, Any]:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="messages.proto", syntax=syntax)
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for key, (number, text) in fields.items():
            field, kind = message.field.add(name=key, number=number), text.rstrip("*")
            field.label = field.LABEL_OPTIONAL if kind == text else field.LABEL_REPEATED
            if kind in messages:
                field.type, field.type_name = field.TYPE_MESSAGE, kind
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
                if kind not in (text, "bytes"):
                    field.options.packed = True
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {n: message_factory.GetMessageClass(pool.FindMessageTypeByName(n)) for n in messages}
