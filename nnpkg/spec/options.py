"""A node's option bytes, decoded if they are a FlexBuffer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar, cast

import numpy as np

from .tensor import dtype_name

MAX_DEPTH = 32
MAX_VALUES = 100_000
_MAP, _VECTOR = 9, 10
_T = TypeVar("_T")


class OptionsTooLarge(Exception):
    """The options nest deeper, or unfold into more values, than any real op's."""


def _root_type(raw: bytes) -> int | None:
    if len(raw) >= 3 and raw[-1] in (1, 2, 4, 8) and len(raw) > raw[-1] + 2:
        return raw[-2] >> 2
    return None


def text_or_bytes(raw: bytes) -> str | bytes:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw


class _Walk:
    """The library's own decoding follows cycles and shared values without bound."""

    def __init__(self, size: int) -> None:
        self.size, self.values, self.text = size, 0, 0

    def count(self, values: int = 0, text: int = 0) -> None:
        if max(values, text) > self.size:
            raise ValueError("a length exceeds the buffer")
        self.values += values
        self.text += text
        # Only by sharing can there be more values than bytes.
        if self.values > (limit := min(MAX_VALUES, 4 * self.size)):
            raise OptionsTooLarge(f"its options unfold into more than {limit:,} values")
        # The library copies the rest of the buffer to find the end of each key.
        if self.text > (1 << 26) + self.size:
            raise OptionsTooLarge("its options unfold into more than 64 MiB of text")

    def value(self, ref: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise OptionsTooLarge(f"its options nest deeper than {MAX_DEPTH} levels")
        if ref.IsMap:
            items = ref.AsMap
            keys, values = self.items(items.Keys, depth), self.items(items.Values, depth)
            return {str(key): value for key, value in zip(keys, values, strict=True)}
        if ref.IsVector:
            return self.items(ref.AsVector, depth)
        if ref.IsTypedVector:
            return self.items(ref.AsTypedVector, depth)
        if ref.IsKey:
            self.count(text=self.size // 16)
        if ref.IsKey or ref.IsString or ref.IsBlob:
            raw = bytes(
                ref.AsKeyBytes if ref.IsKey else ref.AsBlob if ref.IsBlob else ref.AsStringBytes
            )
            self.count(text=len(raw))
            return raw if ref.IsBlob else text_or_bytes(raw)
        return ref.Value

    def items(self, vector: Any, depth: int) -> list[Any]:
        self.count(values=len(vector))
        return [self.value(vector[at], depth + 1) for at in range(len(vector))]


def decode_options(raw: bytes) -> dict[str, Any] | list[Any] | None:
    """The map or vector in `raw`; None for a struct, a blob or no bytes."""
    if _root_type(raw) not in (_MAP, _VECTOR):
        return None
    from flatbuffers import flexbuffers

    try:
        result: dict[str, Any] | list[Any] = _Walk(len(raw)).value(flexbuffers.GetRoot(raw), 0)
    except OptionsTooLarge:
        raise
    except Exception:  # The library has no error type of its own for damaged bytes.
        return None
    return result


def fresh_options(value: _T) -> _T:
    """A copy of decoded options that shares no list or dict with them."""
    if isinstance(value, dict):
        return cast(_T, {key: fresh_options(item) for key, item in value.items()})
    if isinstance(value, list):
        return cast(_T, [fresh_options(item) for item in value])
    return value


def _encodable(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_encodable, value))
    if not isinstance(value, np.ndarray):
        return value
    data = value.ravel().tolist() if value.dtype.kind == "O" else value.tobytes()
    return {"dtype": dtype_name(value.dtype), "shape": list(value.shape), "data": data}


def encode_options(options: Mapping[str, Any], tensors: bool = False) -> bytes:
    """With `tensors`, an array becomes a map of its `dtype`, `shape` and `data`."""
    from flatbuffers import flexbuffers

    items = {key: _encodable(value) if tensors else value for key, value in options.items()}
    return bytes(flexbuffers.Dumps(items))
