"""Reductions and running totals along axes."""

import math
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import (
    FLOAT,
    INDEX,
    NUMBER,
    REAL,
    Array,
    Shape,
    checked_shape,
    declarer,
    like_first,
    of_rank,
    require,
    scalar,
)
from ._formulas import Formula, Table, checked_axis, is_integer, wide, widened

ops = nnpkg.Registry()
op = declarer(ops)


def mean(x: Array, axes: Shape) -> Any:
    count = math.prod(x.shape[axis] for axis in axes)
    total = x.sum(axes)  # numpy adds integers up in 64 bits, as TensorFlow does here.
    if not is_integer(x):
        return total / total.dtype.type(count)
    divisor = total.dtype.type(max(count, 1))
    return (total - np.fmod(total, divisor)) // divisor


def euclidean_norm(x: Array, axes: Shape) -> Any:
    total = (x * np.conj(x)).sum(axes, x.dtype)
    return np.sqrt(total.astype(np.float64) if is_integer(x) else total.real)


def extremes(x: Array) -> tuple[float, float]:
    return (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if is_integer(x) else (-np.inf, np.inf)


def reduction(formula: Formula) -> Formula:
    def body(x: Array, given: Array, *, keep_dims: bool) -> Any:
        listed = of_rank("axes", np.atleast_1d(given), 1).tolist()
        axes = tuple(checked_axis(axis, x) for axis in listed)
        require(len(set(axes)) == len(axes), f"the axes {listed} name one twice")
        # An empty input may have a huge result.
        kept = checked_shape(1 if axis in axes else size for axis, size in enumerate(x.shape))
        result = np.asarray(formula(wide(x), axes))
        return result.reshape(kept) if keep_dims else result

    return body


REDUCTIONS: Table = {
    NUMBER: {
        "Sum": lambda x, axes: x.sum(axes, x.dtype),
        "Prod": lambda x, axes: x.prod(axes, x.dtype),
        "Mean": mean,
        "EuclideanNorm": euclidean_norm,
    },
    REAL: {
        "Max": lambda x, axes: x.max(axes, initial=extremes(x)[0]),
        "Min": lambda x, axes: x.min(axes, initial=extremes(x)[1]),
    },
    "bool": {"All": np.all, "Any": np.any},
}
for dtypes, formulas in REDUCTIONS.items():
    for name, formula in formulas.items():
        op(name, f"{dtypes} x, {INDEX} axes", "any")(reduction(formula))


def position(find: Formula, in_place_of_nan: float) -> Formula:
    """numpy would give the first NaN, and TensorFlow passes over it."""

    def body(x: Array, given: Array) -> Any:
        axis = checked_axis(scalar("axis", given), x)
        require(x.shape[axis], f"axis {axis} of {list(x.shape)} is empty")
        return find(np.where(x == x, x, in_place_of_nan) if x.dtype.kind == "f" else x, axis)

    return widened(body)


for name, body in ("ArgMax", position(np.argmax, -np.inf)), ("ArgMin", position(np.argmin, np.inf)):
    op(name, f"{REAL}|bool x, int16|{INDEX} axis", f"int16|uint16|{INDEX}")(body)


@op("L2Loss", f"{FLOAT} x", "any", shape=lambda x: ())
@widened
def l2_loss(x: Array) -> Any:
    return (x * x / 2).sum()


def running(step: np.ufunc) -> Formula:
    def body(x: Array, given: Array, *, exclusive: bool, reverse: bool) -> Array:
        axis = checked_axis(scalar("axis", given), x)
        result = np.empty_like(x)
        terms, totals = (a.swapaxes(0, axis)[:: -1 if reverse else 1] for a in (x, result))
        if exclusive:
            totals[:1] = step.identity
            terms, totals = terms[:-1], totals[1:]
        if terms.size:  # numpy would still walk along the other axes of an empty one.
            step.accumulate(terms, 0, x.dtype, totals)
        return result

    return widened(body)


for name, dtypes, step in (
    ("Cumsum", NUMBER, np.add),
    ("Cumprod", NUMBER, np.multiply),
    ("CumulativeLogsumexp", FLOAT, np.logaddexp),
):
    op(name, f"{dtypes} x, {INDEX} axis", "any", shape=like_first)(running(step))
