"""The ops that make, read and set diagonals."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import (
    NUMBER,
    Array,
    Shape,
    checked_shape,
    declarer,
    like_first,
    of_rank,
    require,
    scalar,
)
from ._values import filled

ops = nnpkg.Registry()
op = declarer(ops)


_ELEMENT = f"{NUMBER}|bool"
_ALIGNMENTS = ("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT")
_MAIN, _FREE = np.array(0), np.array(-1)


@op("Diag", f"{NUMBER} diagonal")
def diag(diagonal: Array) -> Array:
    shape = checked_shape(of_rank("diagonal", diagonal, 1, math.inf).shape * 2)
    return np.diag(diagonal.ravel()).reshape(shape)


@op("DiagPart", f"{NUMBER} x")
def diag_part(x: Array) -> Array:
    half = x.shape[: x.ndim // 2]
    require(half and x.shape == half * 2, f"the halves of the shape {list(x.shape)} must be equal")
    return x.reshape([math.prod(half)] * 2).diagonal().reshape(half)


def _band(k: Array) -> tuple[int, int]:
    """The numbers of the lowest and the highest diagonal."""
    require(k.ndim <= 1 and k.size in (1, 2), "k must be one number or two")
    low, high = int(k.flat[0]), int(k.flat[-1])
    require(low <= high, f"k must go from low to high, not from {low} to {high}")
    return low, high


def _packed_shape(shape: Shape, low: int, high: int) -> Shape:
    """That of a band's diagonals: one row for each, from the highest down."""
    require(len(shape) >= 2, f"the input must have 2 or more dimensions, not {list(shape)}")
    rows, columns = shape[-2:]
    inside = all(-rows < k < columns or k == 0 for k in (low, high))
    require(inside, f"a matrix of {rows} by {columns} lacks some of the diagonals {low} to {high}")
    longest = min(rows + min(high, 0), columns - max(low, 0))
    return checked_shape((*shape[:-2], *[high - low + 1] * (low < high), longest))


def _places(
    shape: Shape, low: int, high: int, align: str
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Indexes a band's elements twice: in the packed diagonals, and in the matrices."""
    require(align in _ALIGNMENTS, f"align must be one of {', '.join(_ALIGNMENTS)}")
    k = np.arange(high, low - 1, -1)
    top, left = np.maximum(-k, 0), np.maximum(k, 0)
    lengths = np.minimum(shape[-2] - top, shape[-1] - left)
    longest = lengths.max()
    to_right = np.where(k > 0, align.startswith("RIGHT"), align.endswith("RIGHT"))
    line, step = np.nonzero(np.arange(longest) < lengths[:, None])
    packed = step + ((longest - lengths) * to_right)[line]
    return (..., *[line] * (low < high), packed), (..., top[line] + step, left[line] + step)


def matrix_diag(
    diagonal: Array,
    k: Array = _MAIN,
    num_rows: Array = _FREE,
    num_cols: Array = _FREE,
    padding: Array = _MAIN,
    *,
    align: str = "LEFT_LEFT",
) -> Array:
    low, high = _band(k)
    own_axes = 1 + (low < high)
    longest = of_rank("diagonal", diagonal, own_axes, math.inf).shape[-1]
    require(low == high or diagonal.shape[-2] == high - low + 1, "k counts other diagonals")
    least = longest - min(high, 0), longest + max(low, 0)
    given = scalar("num_rows", num_rows), scalar("num_cols", num_cols)
    sizes = [a if b == -1 else b for a, b in zip(least, given)]
    sizes = [max(least)] * 2 if given == (-1, -1) else sizes
    fits = min(sizes[0] - least[0], sizes[1] - least[1]) == 0
    require(fits, f"these diagonals do not fit a matrix of {sizes[0]} by {sizes[1]}")
    value = np.array(scalar("padding_value", padding), diagonal.dtype)
    result = filled((*diagonal.shape[:-own_axes], *sizes), value)
    if diagonal.size:
        packed, spread = _places(result.shape, low, high, align)
        result[spread] = diagonal[packed]
    return result


def matrix_diag_part(
    x: Array, k: Array = _MAIN, padding: Array = _MAIN, *, align: str = "LEFT_LEFT"
) -> Array:
    low, high = _band(k)
    value = np.array(scalar("padding_value", padding), x.dtype)
    result = filled(_packed_shape(x.shape, low, high), value)
    if result.size:
        packed, spread = _places(x.shape, low, high, align)
        result[packed] = x[spread]
    return result


def matrix_set_diag(
    x: Array, diagonal: Array, k: Array = _MAIN, *, align: str = "LEFT_LEFT"
) -> Array:
    low, high = _band(k)
    wanted, result = _packed_shape(x.shape, low, high), x.copy()
    require(diagonal.shape == wanted, f"diagonal must have the shape {list(wanted)}")
    if diagonal.size:
        packed, spread = _places(x.shape, low, high, align)
        result[spread] = diagonal[packed]
    return result


# The first versions lack the later inputs, and only the third has `align`.
for _prefix, _version in (("Batch", ""), ("", ""), ("", "V2"), ("", "V3")):
    _k, _sizes, _padding = (
        text * bool(_version)
        for text in (", int32 k", ", int32 num_rows, int32 num_cols", f", {_ELEMENT} padding_value")
    )
    op(f"{_prefix}MatrixDiag{_version}", f"{_ELEMENT} diagonal{_k}{_sizes}{_padding}")(matrix_diag)
    op(f"{_prefix}MatrixDiagPart{_version}", f"{_ELEMENT} x{_k}{_padding}")(matrix_diag_part)
    op(
        f"{_prefix}MatrixSetDiag{_version}",
        f"{_ELEMENT} x, {_ELEMENT} diagonal{_k}",
        shape=like_first,
    )(matrix_set_diag)
