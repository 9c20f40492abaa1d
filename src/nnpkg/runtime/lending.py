"""Arrays over the engine's memory."""

from __future__ import annotations

import gc
from sys import getrefcount

import numpy as np

from ..spec.tensor import (
    TYPES,
    Array,
    pack_bits,
)
from .bridge import Loan, Memory


class Lender:
    """Makes arrays over an engine's memory. Each keeps that engine alive, through `owners`."""

    def __init__(self) -> None:
        self.owners: list[object] = []
        # Counted, since a weak reference's callback would swallow a Ctrl-C.
        self._idle = getrefcount(self.owners)

    def lend(self, memory: Memory, writable: bool) -> Array:
        return Loan(memory, writable, self.owners).array()

    def any_outstanding(self) -> bool:
        if getrefcount(self.owners) > self._idle:
            gc.collect()
        return getrefcount(self.owners) > self._idle


def is_plain(memory: Memory) -> bool:
    """Whether numpy can view it in place."""
    return TYPES[memory.type][1] >= 8


def store(array: Array, memory: Memory) -> None:
    loan = Loan(memory, True, None)
    if is_plain(memory):
        loan.array()[...] = array
    else:
        packed = pack_bits(array, TYPES[memory.type][1])
        np.asarray(loan)[: len(packed)] = np.frombuffer(packed, np.uint8)
