"""MurmurHash64A, which the libraries for MurmurHash3 lack."""

from __future__ import annotations

import struct

_FACTOR, _MASK = 0xC6A4A7935BD1E995, (1 << 64) - 1


def murmur64(data: bytes, seed: int) -> int:
    state = (seed ^ len(data) * _FACTOR) & _MASK
    whole = len(data) // 8
    for word in struct.unpack_from(f"<{whole}Q", data):
        word = word * _FACTOR & _MASK
        state = (state ^ (word ^ word >> 47) * _FACTOR) * _FACTOR & _MASK
    if tail := data[8 * whole :]:
        state = (state ^ int.from_bytes(tail, "little")) * _FACTOR & _MASK
    state = (state ^ state >> 47) * _FACTOR & _MASK
    return state ^ state >> 47
