"""What the tables of formulas share."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._tensorflow import COMPLEX, FLOAT, Array, require

Formula = Callable[..., Any]
Table = dict[str, dict[str, Any]]  # Formulas, by the dtypes that they take and then by op.

INEXACT = f"{FLOAT}|{COMPLEX}"


def is_integer(x: Array) -> bool:
    return x.dtype.kind in "iu"


def wide(x: Array) -> Array:
    """A 16-bit float as float32, so that only the result is rounded."""
    return x.astype(np.float32) if x.itemsize == 2 and not is_integer(x) else x


def widened(formula: Formula) -> Formula:
    """The formula, on inputs that are `wide`."""

    def body(*inputs: Array, **attributes: Any) -> Any:
        return formula(*map(wide, inputs), **attributes)

    # The signature says which attributes it takes. A ufunc's keywords are not attributes.
    return body if isinstance(formula, np.ufunc) else functools.wraps(formula)(body)


def require_one_shape(first: Array, *others: Array) -> None:
    for other in others:
        if other.shape != first.shape:
            raise ValueError(
                f"the shapes {list(first.shape)} and {list(other.shape)} must be equal"
            )


def checked_axis(axis: int, x: Array) -> int:
    """Counted from the front."""
    require(-x.ndim <= axis < x.ndim, f"the shape {list(x.shape)} has no axis {axis}")
    return axis % x.ndim
