"""Elementwise ops of one input. elementwise.cc has the native ones."""

import numpy as np

import nnpkg

from .._tensorflow import (
    COMPLEX,
    FLOAT,
    INTEGER,
    NUMBER,
    REAL,
    Array,
    declarer,
    like_first,
    require,
)
from ._formulas import INEXACT, Table, is_integer, widened

ops = nnpkg.Registry()
op = declarer(ops)


def sign(x: Array) -> Array:
    # Before version 2, numpy gives a complex number the sign of its real part.
    return np.where(x == 0, 0, x / np.abs(x)) if x.dtype.kind == "c" else np.sign(x)


def population_count(x: Array) -> Array:
    bits = np.unpackbits(x.ravel().view(np.uint8))
    return np.asarray(bits.reshape(*x.shape, 8 * x.itemsize).sum(-1))


def leaky_relu(x: Array, *, alpha: float) -> Array:
    return np.where(x > 0, x, x * x.dtype.type(alpha))


FORMULAS: Table = {
    NUMBER: {"Neg": np.negative, "Sign": sign, "Square": np.square},
    REAL: {
        "Abs": np.abs,
        "Round": lambda x: x if is_integer(x) else np.rint(x),
        "Relu": lambda x: np.maximum(x, x.dtype.type(0)),
        "Relu6": lambda x: np.clip(x, 0, 6),
    },
    INEXACT: {
        "Inv": np.reciprocal, "Reciprocal": np.reciprocal,
        "Sqrt": np.sqrt, "Rsqrt": lambda x: np.reciprocal(np.sqrt(x)),
        "Exp": np.exp, "Expm1": np.expm1, "Log": np.log, "Log1p": np.log1p,
        "Sin": np.sin, "Cos": np.cos, "Tan": np.tan,
        "Asin": np.arcsin, "Acos": np.arccos, "Atan": np.arctan,
        "Sinh": np.sinh, "Cosh": np.cosh, "Tanh": np.tanh,
        "Asinh": np.arcsinh, "Acosh": np.arccosh, "Atanh": np.arctanh,
        "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    },
    FLOAT: {
        "Floor": np.floor, "Ceil": np.ceil, "Rint": np.rint,
        "IsNan": np.isnan, "IsInf": np.isinf, "IsFinite": np.isfinite,
        "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
        "LeakyRelu": leaky_relu,
    },
    COMPLEX: {"Real": np.real, "Imag": np.imag, "Conj": np.conj},
    INTEGER: {"Invert": np.invert, "PopulationCount": population_count},
    "bool": {"LogicalNot": np.logical_not},
}  # fmt: skip
for dtypes, formulas in FORMULAS.items():
    for name, formula in formulas.items():
        op(name, f"{dtypes} x", "any", shape=like_first)(widened(formula))


@op("CheckNumerics", f"{FLOAT} x", "any", shape=like_first)
@op("CheckNumericsV2", f"{FLOAT} x", "any", shape=like_first)
def check_numerics(x: Array, *, message: str) -> Array:
    require(np.isfinite(x).all(), f"{message}: the tensor holds NaN or infinity")
    return x
