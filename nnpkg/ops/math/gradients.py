"""The gradients of elementwise ops. Their two inputs have one shape."""

import functools
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import FLOAT, INTEGER, REAL, Array, declarer, like_first
from ._formulas import INEXACT, Formula, Table, require_one_shape, widened

ops = nnpkg.Registry()
op = declarer(ops)

SELU_SCALE, SELU_LIMIT = 1.0507009873554805, 1.7580993408473768


def leaky_relu(dy: Array, x: Array, *, alpha: float) -> Array:
    return np.where(x > 0, dy, dy * x.dtype.type(alpha))


def reciprocal(y: Array, dy: Array) -> Any:
    return np.where(dy == 0, 0, -dy * np.conj(y * y))


def of_one_shape(formula: Formula) -> Formula:
    @functools.wraps(formula)
    def body(*inputs: Array, **attributes: Any) -> Any:
        require_one_shape(*inputs)
        return formula(*inputs, **attributes)

    return body


# x and y are the forward op's input and output, and dy is the gradient of that output.
FORMULAS: Table = {
    INTEGER: {"ReluGrad": lambda dy, x: dy * (x > 0)},  # It is native for floats.
    REAL: {"Relu6Grad": lambda dy, x: dy * ((x > 0) & (x < 6))},
    FLOAT: {
        "LeakyReluGrad": leaky_relu,
        "EluGrad": lambda dy, y: np.where(y < 0, dy * (y + 1), dy),
        "SeluGrad": lambda dy, y: np.where(y < 0, dy * (y + SELU_LIMIT), dy * SELU_SCALE),
        "SoftplusGrad": lambda dy, x: dy / (1 + np.exp(-x)),
        "SoftsignGrad": lambda dy, x: dy / np.square(1 + np.abs(x)),
    },
    INEXACT: {
        "SigmoidGrad": lambda y, dy: dy * y * (1 - y),
        "TanhGrad": lambda y, dy: dy * (1 - y * y),
        "SqrtGrad": lambda y, dy: np.where(dy == 0, 0, 0.5 * dy / np.conj(y)),
        "RsqrtGrad": lambda y, dy: 0.5 * reciprocal(y, np.where(dy == 0, 0, dy * np.conj(y))),
        "InvGrad": reciprocal,
        "ReciprocalGrad": reciprocal,
    },
}
for dtypes, formulas in FORMULAS.items():
    for name, formula in formulas.items():
        op(name, f"{dtypes}, {dtypes}", "any", shape=like_first)(widened(of_one_shape(formula)))
