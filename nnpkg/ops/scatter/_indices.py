"""Reading and writing slices by index as TensorFlow does, for tensors and variables alike."""

from __future__ import annotations

import math

import numpy as np

from .._tensorflow import Array, Shape, checked_shape, require
from ..arrays._values import zero


def in_range(name: str, indices: Array, size: int) -> Array:
    """Requires each index to be in [0, size). Numpy would count a negative one from the end."""
    if (outside := (indices < 0) | (indices >= np.int64(size))).any():
        raise ValueError(f"{name} has {indices[outside][0]}, which is not in [0, {size})")
    return indices


def as_rows(x: Array, leading: int) -> Array:
    """The first `leading` dimensions as one."""
    return x.reshape(math.prod(x.shape[:leading]), *x.shape[leading:])


def rows_for(indices: Array, x: Array) -> Array:
    """The slices of `x`, one for each of the indices."""
    if x.shape[: indices.ndim] != indices.shape:
        raise ValueError(f"the shape {list(x.shape)} must start with {list(indices.shape)}")
    return as_rows(x, indices.ndim)


def locate(indices: Array, shape: Shape, policy: str = "") -> tuple[Array, Array]:
    """The slice of `shape` that each row of `indices` names, and whether it is inside.

    One outside is an error, unless `policy`, the attribute bad_indices_policy, ignores it.
    """
    known = policy in ("", "DEFAULT", "ERROR", "IGNORE")
    require(known, "bad_indices_policy must be DEFAULT, ERROR or IGNORE")
    depth, rows = indices.shape[-1], as_rows(indices, indices.ndim - 1)
    require(depth <= len(shape), f"an index of {depth} numbers is too long for {list(shape)}")
    inside = np.asarray(((rows >= 0) & (rows < np.array(shape[:depth], np.int64))).all(1))
    if policy != "IGNORE" and not inside.all():
        raise ValueError(f"the index {rows[~inside][0].tolist()} is outside {list(shape)}")
    steps = [math.prod(shape[axis + 1 : depth]) for axis in range(depth)]
    return rows @ np.array(steps, np.int64), inside


def scatter_rows(target: Array, rows: Array, updates: Array, combine: np.ufunc | None) -> None:
    """Combines `updates[i]` into `target[rows[i]]`, in order. With no ufunc, the last one wins.

    The target is contiguous, the rows are checked, and the updates may be a scalar.
    """
    if combine is None:
        target[rows] = updates
    elif target.size and rows.size:
        # ufunc.at is fast only on vectors.
        width = target.size // len(target)
        places = rows.reshape(-1, 1).astype(np.int64) * width + np.arange(width)
        flat = np.broadcast_to(updates, rows.shape + target.shape[1:]).ravel()
        combine.at(target.reshape(-1), places.ravel(), flat)


def scatter_nd(
    target: Array, indices: Array, updates: Array, combine: np.ufunc | None, policy: str = ""
) -> Array:
    """Writes into the contiguous `target`, and returns it. A vector indexes its first axis."""
    require(target.ndim and indices.ndim, "neither the tensor nor the indices can be a scalar")
    indices = indices[:, None] if indices.ndim == 1 else indices
    wanted = indices.shape[:-1] + target.shape[indices.shape[-1] :]
    if updates.shape != wanted:
        raise ValueError(f"updates must have the shape {list(wanted)}, not {list(updates.shape)}")
    if indices.size or updates.size:
        require(
            target.size and indices.size, "it cannot update an empty tensor or use empty indices"
        )
        rows, inside = locate(indices, target.shape, policy)
        slices = as_rows(updates, indices.ndim - 1)
        scatter_rows(as_rows(target, indices.shape[-1]), rows[inside], slices[inside], combine)
    return target


def gather_nd(x: Array, indices: Array, policy: str = "") -> Array:
    """An ignored index gives zeros."""
    require(x.ndim and indices.ndim, "neither the tensor nor the indices can be a scalar")
    shape = checked_shape(indices.shape[:-1] + x.shape[indices.shape[-1] :])
    require(x.size or not math.prod(indices.shape[:-1]), "it cannot gather from an empty tensor")
    rows, inside = locate(indices, x.shape, policy)
    slices = as_rows(x, indices.shape[-1])[np.where(inside, rows, 0)]
    slices[~inside] = zero(x.dtype)
    return slices.reshape(shape)
