"""What the ops on batches of matrices share."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from nnpkg.ops._tensorflow import COMPLEX, Array, of_rank

FIELD = f"float32|float64|{COMPLEX}"


def matrices(name: str, x: Array) -> Array:
    """A copy in double precision."""
    return of_rank(name, x, 2, math.inf).astype(np.promote_types(x.dtype, np.float64))


def squares(name: str, x: Array) -> Array:
    x = matrices(name, x)
    if x.shape[-1] != x.shape[-2]:
        raise ValueError(f"{name} must hold square matrices, and has the shape {list(x.shape)}")
    return x


def must_fit(fits: bool, matrix: Array, rhs: Array) -> None:
    if not fits:
        raise ValueError(f"the shapes {list(matrix.shape)} and {list(rhs.shape)} do not fit")


def adjoint_of(x: Array) -> Array:
    return x.swapaxes(-1, -2).conj()


def each_or_nan(function: Callable[..., Array], *batches: Array) -> Array:
    """Calls it on each matrix, and gives NaN where it fails. Results are like the last input."""
    result = np.empty_like(batches[-1])
    for at in np.ndindex(result.shape[:-2]) if result.size else ():
        try:
            result[at] = function(*(batch[at] for batch in batches))
        except np.linalg.LinAlgError:
            result[at] = np.nan
    return result
