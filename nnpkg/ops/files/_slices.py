"""A checkpoint may hold a tensor in slices, and a node may ask for any slice of it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._tensorflow import Array, Shape, checked_shape, require

_ALL = (0, -1)


class Slice(NamedTuple):
    whole: Shape  # The shape of the tensor.
    extents: tuple[tuple[int, int], ...]  # The start and length in each dimension.

    @classmethod
    def all_of(cls, whole: Shape) -> Slice:
        return cls(whole, (_ALL,) * len(whole))

    @classmethod
    def parse(cls, text: bytes) -> Slice:
        """`4 6 0,2:-` is the first two rows of a tensor of 4 by 6."""
        extent = rb"(-|\d+,\d+)"
        valid = re.fullmatch(rb"(\d+ )+%s(:%s)*" % (extent, extent), text)
        require(valid, f"{text!r} is not a shape and a slice, as in '4 6 0,2:-'")
        *sizes, parts = text.split()
        pairs = (part.partition(b",") for part in parts.split(b":"))
        extents = tuple((int(start), int(size)) if size else _ALL for start, _, size in pairs)
        return cls(tuple(map(int, sizes)), extents)

    @classmethod
    def of_message(cls, whole: Shape, message: Any) -> Slice:
        extents = ((x.start, x.length) if x.HasField("length") else _ALL for x in message.extent)
        return cls(whole, tuple(extents))

    def message(self) -> dict[str, Any]:
        return {
            "extent": [{} if x == _ALL else {"start": x[0], "length": x[1]} for x in self.extents]
        }

    def bounds(self) -> list[tuple[int, int]]:
        pairs = zip(self.whole, self.extents)
        found = [(0, size) if x == _ALL else (x[0], x[0] + x[1]) for size, x in pairs]
        inside = all(0 <= low <= high <= size for (low, high), size in zip(found, self.whole))
        fits = inside and len(self.whole) == len(self.extents)
        require(fits, f"a slice does not fit its tensor's shape, {list(self.whole)}")
        return found

    def shape(self) -> Shape:
        return checked_shape(high - low for low, high in self.bounds())

    def key(self, name: bytes) -> bytes:
        """The key of its entry, in a code whose bytes sort as the numbers do."""
        escaped = re.sub(rb"[\0\xff]", lambda x: bytes([x[0][0], x[0][0] ^ 255]), name)
        rank = len(self.extents)
        key = b"\0" + escaped + b"\0\1" + (bytes([1, rank]) if rank else b"\0")
        for number in (x for extent in self.extents for x in extent):
            size = max(number, ~number).bit_length() // 7 + 1
            marker = (2**size - 1) << 7 * size  # A leading 1 for each byte.
            key += (number % 256**size ^ marker).to_bytes(size, "big")
        return key


class Piece(NamedTuple):
    """A slice of a named tensor, with its values."""

    name: bytes
    place: Slice
    values: Array


def by_name(pieces: Sequence[Piece]) -> dict[bytes, list[Piece]]:
    """Checks that the pieces of each name are different parts of one tensor."""
    groups: dict[bytes, list[Piece]] = {}
    for piece in pieces:
        require(piece.name, "a tensor's name must not be empty")
        require(piece.values.shape == piece.place.shape(), "a tensor has not its slice's shape")
        groups.setdefault(piece.name, []).append(piece)
    for name, group in groups.items():
        agree = len({(x.place.whole, x.values.dtype) for x in group}) == 1
        differ = len({x.place for x in group}) == len(group)
        require(agree and differ, f"two tensors have the name {name.decode(errors='replace')!r}")
    return groups


def assemble(name: bytes, pieces: Sequence[Piece], wanted: Slice | None) -> Array:
    """The wanted slice, or the whole tensor, from all that a checkpoint has of it."""
    tensor = f"the tensor {name.decode(errors='replace')!r}"
    require(pieces, f"the checkpoint lacks {tensor}")
    wanted = wanted or Slice.all_of(pieces[0].place.whole)
    for piece in pieces:
        shapes = f"{list(piece.place.whole)} in the checkpoint, not {list(wanted.whole)}"
        require(piece.place.whole == wanted.whole, f"{tensor} is {shapes}")
        if piece.place.bounds() == wanted.bounds():
            return piece.values
    lacking = f"the checkpoint lacks a part of {tensor}"
    require(sum(x.values.size for x in pieces) >= np.prod(wanted.shape()), lacking)
    result = np.empty(wanted.shape(), pieces[0].values.dtype)
    filled = np.zeros(result.shape, bool)
    for piece in pieces:
        source, target = [], []
        for (start, end), (low, high) in zip(piece.place.bounds(), wanted.bounds()):
            first, last = max(start, low), max(start, low, min(end, high))
            source.append(slice(first - start, last - start))
            target.append(slice(first - low, last - low))
        result[tuple(target)], filled[tuple(target)] = piece.values[tuple(source)], True
    require(filled.all(), lacking)
    return result
