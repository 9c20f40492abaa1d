"""Random inputs, and an array in one line."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..spec.errors import InputError
from ..spec.tensor import Array, TensorSpec, describe, holds_object


def require_arrays(specs: Sequence[TensorSpec]) -> None:
    """For the inputs and outputs that a command reads from a file, makes up, or saves."""
    for spec in specs:
        if holds_object(spec.dtype):
            raise InputError(
                f"'{spec.name}' is a {spec}, which holds a kernel's object and no array. "
                "Run this signature from Python."
            )


def random_inputs(specs: Sequence[TensorSpec], seed: int = 0) -> list[Array]:
    """Floats in [0, 1), any value of a narrow integer, and 0 or 1 for those that may be indices."""
    require_arrays(specs)
    generator, arrays = np.random.default_rng(seed), []
    for spec in specs:
        if spec.dtype.kind == "O":
            words = [b"word %d" % n for n in generator.integers(100, size=math.prod(spec.shape))]
            values: Any = np.array(words, object).reshape(spec.shape)
        elif spec.dtype.kind in "iu" and spec.dtype.itemsize <= 2:
            limits = np.iinfo(spec.dtype)
            values = generator.integers(limits.min, limits.max + 1, spec.shape)
        elif spec.dtype.kind in "iub":
            values = generator.integers(0, 2, spec.shape)
        else:
            values = generator.random(spec.shape, np.float32)
        arrays.append(np.asarray(values).astype(spec.dtype, copy=False))
    return arrays


def summary(array: Array) -> str:
    text = describe(array.dtype, array.shape)
    numeric = array.dtype.kind not in "Oc"
    values = array.ravel()[:12].tolist()
    shown = " ".join(f"{v:.6g}" if isinstance(v, float) else repr(v)[:40] for v in values)
    if array.size <= 12:
        return f"{text}  {shown}"
    if not numeric:
        return f"{text}  {shown} ..."
    real = array.astype(np.float64)
    with np.errstate(all="ignore"):
        return (
            f"{text}  min {real.min():.6g}  max {real.max():.6g} (at {real.argmax()})"
            f"  mean {real.mean():.6g}"
        )
