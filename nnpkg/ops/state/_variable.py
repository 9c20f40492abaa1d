"""The object in a variable's resource tensor."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._tensorflow import Array
from ._resources import held, require_dtype


class Variable:
    """`value` is a contiguous array of its own, or a variant's object. None until it is set."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.value: Any = None


def stored(handle: object) -> Any:
    variable = held(handle, Variable)
    if variable.value is None:
        raise ValueError(f"the variable '{variable.name}' has no value yet")
    return variable.value


def current(handle: object, dtype: np.dtype[Any]) -> Array:
    """A variable's own array, to read or to change in place."""
    value: Array = stored(handle)
    require_dtype("the variable", getattr(value, "dtype", "variant"), dtype)
    return value
