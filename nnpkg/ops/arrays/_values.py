"""What the ops that take tensors of any dtype share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._tensorflow import NUMBER, Array, checked_shape, of_rank, require

VALUE = f"{NUMBER}|bool|string"


def zero(dtype: np.dtype[Any]) -> Array:
    """That of strings is the empty one."""
    return np.array(b"" if dtype.kind == "O" else 0, dtype)


def filled(shape: Iterable[Any], value: Array) -> Array:
    """A new tensor of the scalar's dtype."""
    return np.full(checked_shape(shape), value, value.dtype)


def vector(name: str, value: Array) -> list[int]:
    return list(of_rank(name, value, 1).tolist())


def pairs(name: str, value: Array, count: int) -> list[list[int]]:
    """An amount before and after each of `count` axes."""
    require(value.shape == (count, 2), f"{name} must have the shape [{count}, 2]")
    require((value >= 0).all(), f"{name} cannot be negative")
    return list(value.tolist())


def axis_of(axis: int, rank: int) -> int:
    """A negative one counts from the end."""
    require(-rank <= axis < rank, f"there is no axis {axis} among {rank} dimensions")
    return axis % rank
