"""Writes a small one-subgraph model, for checking kernels and providers without a file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np

from ..spec.builtin_ops import CUSTOM, builtin_codes
from ..spec.tensor import TYPE_CODES, Array, TensorSpec, dtype_name


class ModelWriter:
    def __init__(self) -> None:
        self._builder = flatbuffers.Builder(1024)
        self._buffers = [self._table()]
        self._tensors: list[int] = []
        self._codes: list[int] = []
        self._nodes: list[int] = []

    def _table(self, **fields: tuple[int, str, Any]) -> int:
        """Each field is its slot, its kind, and its value or None."""
        self._builder.StartObject(16)
        for slot, kind, value in fields.values():
            if value is not None:
                kind = "UOffsetTRelative" if kind == "offset" else kind
                getattr(self._builder, f"Prepend{kind}Slot")(slot, value, None)
        return int(self._builder.EndObject())

    def _vector(self, values: Any, dtype: str = "<i4") -> int:
        return int(self._builder.CreateNumpyVector(np.array(values, dtype)))

    def _tables(self, offsets: Sequence[int]) -> int:
        self._builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self._builder.PrependUOffsetTRelative(offset)
        return int(self._builder.EndVector())

    def tensor(self, spec: TensorSpec, value: Array | None = None) -> int:
        if value is not None:
            self._builder.Prep(16, value.nbytes)
            data = self._builder.CreateByteVector(value.tobytes())
            self._buffers.append(self._table(data=(0, "offset", data)))
        quantization = spec.quantization and self._table(
            scale=(2, "offset", self._vector(spec.quantization.scales, "<f4")),
            zero_point=(3, "offset", self._vector(spec.quantization.zero_points, "<i8")),
            axis=(6, "Int32", spec.quantization.axis),
        )
        table = self._table(
            shape=(0, "offset", self._vector(spec.shape)),
            type=(1, "Int8", TYPE_CODES[dtype_name(spec.dtype)]),
            buffer=(2, "Uint32", None if value is None else len(self._buffers) - 1),
            name=(3, "offset", self._builder.CreateString(f"t{len(self._tensors)}")),
            quantization=(4, "offset", quantization),
            signature=(7, "offset", self._vector(spec.shape_signature)),
        )
        self._tensors.append(table)
        return len(self._tensors) - 1

    def custom(
        self, op: str, version: int, inputs: Sequence[int], outputs: Sequence[int], options: bytes
    ) -> None:
        name = self._builder.CreateString(op)
        raw = self._builder.CreateByteVector(options)
        self._node(CUSTOM, name, version, inputs, outputs, options=(5, "offset", raw))

    def builtin(
        self, op: str, inputs: Sequence[int], output: int, table: str = "", **options: Any
    ) -> None:
        import tflite

        fields: Mapping[str, tuple[int, str, Any]] = {}
        if table:
            getattr(tflite, f"{table}Start")(self._builder)
            for name, value in options.items():
                getattr(tflite, f"{table}Add{name.title().replace('_', '')}")(self._builder, value)
            offset, tag = self._builder.EndObject(), getattr(tflite.BuiltinOptions, table)
            fields = {"tag": (3, "Uint8", tag), "options": (4, "offset", offset)}
        self._node(builtin_codes()[op], None, 1, inputs, [output], **fields)

    def _node(
        self, code: int, name: int | None, version: int, inputs: Any, outputs: Any, **fields: Any
    ) -> None:
        self._nodes.append(
            self._table(
                code=(0, "Uint32", len(self._codes)),
                inputs=(1, "offset", self._vector(inputs)),
                outputs=(2, "offset", self._vector(outputs)),
                **fields,
            )
        )
        self._codes.append(
            self._table(
                byte=(0, "Int8", min(code, 127)),
                name=(1, "offset", name),
                version=(2, "Int32", version),
                code=(3, "Int32", code),
            )
        )

    def finish(self, inputs: Sequence[int], outputs: Sequence[int]) -> bytes:
        graph = self._table(
            tensors=(0, "offset", self._tables(self._tensors)),
            inputs=(1, "offset", self._vector(inputs)),
            outputs=(2, "offset", self._vector(outputs)),
            nodes=(3, "offset", self._tables(self._nodes)),
        )
        root = self._table(
            version=(0, "Uint32", 3),
            codes=(1, "offset", self._tables(self._codes)),
            graphs=(2, "offset", self._tables([graph])),
            buffers=(4, "offset", self._tables(self._buffers)),
        )
        self._builder.Finish(root, b"TFL3")
        return bytes(self._builder.Output())
