"""The FlatBuffers in which the fast tokenizers get their vocabularies, and the tries in them."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._tensorflow import Array


class Config:
    """A table, whose fields go by number. One that is missing is zero or empty."""

    def __init__(self, data: bytes, pointer: int = 0) -> None:
        from flatbuffers.table import Table

        self._data = data
        self._table = Table(data, pointer + struct.unpack_from("<I", data, pointer)[0])

    def _offset(self, field: int) -> int:
        return int(self._table.Offset(4 + 2 * field))

    def _vector(self, field: int) -> tuple[int, int]:
        offset = self._offset(field)
        return (self._table.Vector(offset), self._table.VectorLen(offset)) if offset else (0, 0)

    def number(self, field: int, kind: str = "i", default: int = 0) -> Any:
        """`kind` is a letter of the module `struct`."""
        if not (offset := self._offset(field)):
            return default
        return struct.unpack_from(f"<{kind}", self._data, self._table.Pos + offset)[0]

    def numbers(self, field: int, kind: Any) -> Any:
        start, count = self._vector(field)
        return memoryview(self._data)[start : start + count * struct.calcsize(kind)].cast(kind)

    def text(self, field: int) -> bytes:
        return bytes(self.numbers(field, "B"))

    def text_at(self, field: int, index: int) -> bytes:
        """From a list of strings, by token id."""
        start, count = self._vector(field)
        if not 0 <= index < count:
            raise ValueError(f"a token id is outside the vocabulary of {count}")
        return bytes(self._table.String(start + 4 * index))

    def table(self, field: int) -> Config | None:
        offset = self._offset(field)
        return Config(self._data, self._table.Pos + offset) if offset else None


@contextmanager
def reading(config: Array) -> Iterator[Config]:
    try:
        yield Config(config.tobytes())
    except (IndexError, TypeError, struct.error) as error:
        raise ValueError(f"the tokenizer's model is damaged ({error})") from None


def prefixes(trie: Any, text: bytes, start: int = 0, node: int = 0) -> Iterator[tuple[int, int]]:
    """The end and value of each key that `text` has at `start`, shortest first.

    The trie is a double array, in the format of darts-clone: a node's children are at one base
    XOR their labels, and its value is at the base itself.
    """
    unit = trie[node]
    base = node ^ (unit >> 10 << (unit >> 6 & 8))
    for position in range(start, len(text)):
        node = base ^ text[position]
        if node >= len(trie) or (unit := trie[node]) & 0x800000FF != text[position]:
            return
        base = node ^ (unit >> 10 << (unit >> 6 & 8))
        if unit & 0x100:
            yield position + 1, trie[base] & 0x7FFFFFFF


def longest(trie: Any, text: bytes, start: int = 0, node: int = 0) -> tuple[int, int] | None:
    return max(prefixes(trie, text, start, node), default=None)
