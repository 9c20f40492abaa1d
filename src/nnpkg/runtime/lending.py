"""Arrays over the engine's memory."""

from __future__ import annotations

import gc
import weakref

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
        self._loans: weakref.WeakSet[Loan] = weakref.WeakSet()

    def lend(self, memory: Memory, writable: bool) -> Array:
        loan = Loan(memory, writable, self.owners)
        self._loans.add(loan)
        return loan.array()

    def any_outstanding(self) -> bool:
        if self._loans:
            gc.collect()
        return bool(self._loans)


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
