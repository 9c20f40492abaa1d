"""Whether two arrays agree, and where they agree least."""

from __future__ import annotations

import numpy as np

from ..spec.tensor import Array, describe


def position(flat: int, shape: tuple[int, ...]) -> list[int]:
    return [int(at) for at in np.unravel_index(flat, shape)]


def compare(got: Array, expected: Array, atol: float, rtol: float) -> tuple[bool, str]:
    """An element passes within atol + rtol * |expected|. NaN equals NaN."""
    if (got.shape, got.dtype) != (expected.shape, expected.dtype):
        kinds = (describe(array.dtype, array.shape) for array in (got, expected))
        return False, "it is {}, expected {}".format(*kinds)
    ours, theirs = got.ravel(), expected.ravel()
    same = (ours == theirs) | ((ours != ours) & (theirs != theirs))
    if same.all():
        return True, "identical"
    if got.dtype.kind == "O":
        error = excess = np.where(same, 0.0, np.inf)
    else:
        wide = np.complex128 if got.dtype.kind == "c" else np.float64
        with np.errstate(all="ignore"):
            error = np.abs(ours.astype(wide) - theirs.astype(wide))
            if got.dtype.kind in "iu":  # A double cannot tell large neighbours apart.
                error = np.maximum(error, 1)
            excess = np.nan_to_num(error - atol - rtol * np.abs(theirs.astype(wide)), nan=np.inf)
        excess[same] = -np.inf
    worst, failing = int(excess.argmax()), int((excess > 0).sum())
    return not failing, (
        f"{failing} of {got.size} elements out of tolerance; the worst is "
        f"{position(worst, got.shape)}: {ours[worst]!s}, expected {theirs[worst]!s} "
        f"(off by {error[worst]:.3g})"
    )
