"""Elementwise ops of two inputs, which broadcast. elementwise.cc has the native ones."""

from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import FLOAT, INTEGER, NUMBER, REAL, Array, Shape, broadcast, declarer, require
from ._formulas import INEXACT, Formula, Table, is_integer, wide, widened

ops = nnpkg.Registry()
op = declarer(ops)


def division(of_integers: Formula, of_floats: Formula) -> Formula:
    def divide(x: Array, y: Array) -> Any:
        if not is_integer(x):
            return of_floats(x, y)
        require(y.all() or not x.size, "it divides an integer by zero")
        return of_integers(x, y)

    return divide


def quotient_towards_zero(x: Array, y: Array) -> Any:
    return (x - np.fmod(x, y)) // y


def rounded_quotient(rounding: Formula) -> Formula:
    """TensorFlow rounds the quotient to the inputs' dtype first, so 1 // 0.1 is 10."""
    return lambda x, y: rounding(x / y)


def squared_difference(x: Array, y: Array) -> Any:
    difference = x - y
    return difference * np.conj(difference)


def shift(direction: Formula) -> Formula:
    return lambda x, y: direction(x, np.clip(y, 0, 8 * x.itemsize - 1).astype(x.dtype))


FORMULAS: Table = {
    NUMBER: {
        "Div": division(quotient_towards_zero, np.divide),
        "Pow": np.power,
        "SquaredDifference": squared_difference,
    },
    REAL: {
        "FloorMod": division(np.mod, np.mod),
        "Mod": division(np.fmod, np.fmod),
        "TruncateMod": division(np.fmod, np.fmod),
        "Maximum": np.maximum, "Minimum": np.minimum,
        "Less": np.less, "LessEqual": np.less_equal,
        "Greater": np.greater, "GreaterEqual": np.greater_equal,
    },
    INEXACT: {
        "DivNoNan": lambda x, y: np.where(y == 0, 0, x / y),
        "MulNoNan": lambda x, y: np.where(y == 0, 0, x * y),
        "Xdivy": lambda x, y: np.where(x == 0, 0, x / y),
        "Xlogy": lambda x, y: np.where(x == 0, 0, x * np.log(y)),
        "Xlog1py": lambda x, y: np.where(x == 0, 0, x * np.log1p(y)),
    },
    FLOAT: {"Atan2": np.arctan2},
    "float32|float64": {"NextAfter": np.nextafter},
    INTEGER: {
        "BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor,
        "LeftShift": shift(np.left_shift), "RightShift": shift(np.right_shift),
    },
    "bool": {"LogicalAnd": np.logical_and, "LogicalOr": np.logical_or},
    "string": {"Add": np.add},
}  # fmt: skip
for dtypes, formulas in FORMULAS.items():
    for name, formula in formulas.items():
        op(name, f"{dtypes} x, {dtypes} y", "any", shape=broadcast)(widened(formula))

for name, of_integers, rounding in (
    ("FloorDiv", np.floor_divide, np.floor),
    ("TruncateDiv", quotient_towards_zero, np.trunc),
):
    divide = division(of_integers, rounded_quotient(rounding))
    op(name, f"{REAL} x, {REAL} y", "any", shape=broadcast)(divide)


def can_broadcast(x: Shape, y: Shape) -> bool:
    return all(a == b or 1 in (a, b) for a, b in zip(reversed(x), reversed(y)))


def equality_shape(x: nnpkg.TensorSpec, y: nnpkg.TensorSpec, *, node: nnpkg.Node) -> Shape:
    must_fit = node.options["incompatible_shape_error"]
    return broadcast(x, y) if must_fit or can_broadcast(x.shape, y.shape) else ()


COMPARABLE = f"{NUMBER}|bool|string"


@op("Equal", f"{COMPARABLE} x, {COMPARABLE} y", "bool", shape=equality_shape)
def equal(x: Array, y: Array) -> Any:
    return can_broadcast(x.shape, y.shape) and np.equal(wide(x), wide(y))


@op("NotEqual", f"{COMPARABLE} x, {COMPARABLE} y", "bool", shape=equality_shape)
def not_equal(x: Array, y: Array) -> Any:
    return np.logical_not(equal(x, y))
