"""What the Python ops of this family share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._tensorflow import Array


def of_shape(name: str, value: Array, shape: Sequence[int]) -> Array:
    if value.shape != tuple(shape):
        raise ValueError(f"{name} must have the shape {list(shape)}, not {list(value.shape)}")
    return value


def widened(x: Array) -> Array:
    """16-bit floats are computed in float32."""
    return x.astype(np.float32) if x.dtype.name.endswith("float16") else x
