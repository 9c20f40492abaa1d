"""Plain numeric TensorFlow ops, as `Flex<Name>` and as the converter's custom op `<Name>`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import nnpkg

ops = nnpkg.Registry()

_FLOAT = "float16|float32|float64"
_REAL = f"{_FLOAT}|int8|int16|int32|int64|uint8|uint16|uint32|uint64"
_INDEX = "int32|int64"
_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def _register(
    name: str,
    schema: str,
    function: Callable[..., Any],
    attributes: tuple[str, ...] = (),
    broadcasts: bool = False,
) -> None:
    class Kernel:
        def __init__(self, *, node: nnpkg.Node) -> None:
            given = node.options
            self.keywords = {key: given[key] for key in attributes if key in given}

        def shape(self, *inputs: nnpkg.TensorSpec) -> tuple[int, ...]:
            shapes = [spec.shape for spec in inputs]
            return np.broadcast_shapes(*shapes) if broadcasts else shapes[0]

        def __call__(self, *inputs: Any) -> Any:
            with np.errstate(all="ignore"):  # TensorFlow gives NaN and infinity quietly.
                return function(*inputs, **self.keywords)

    ops.op("Flex" + name, version=1, schema=schema)(Kernel)


def _each(function: Callable[[float], float]) -> Callable[[Any], Any]:
    return lambda x: np.fromiter(map(function, x.ravel().tolist()), x.dtype, x.size).reshape(
        x.shape
    )


def _selu(x: Any) -> Any:
    scale, alpha = x.dtype.type(_SELU_SCALE), x.dtype.type(_SELU_SCALE * _SELU_ALPHA)
    return np.where(x > 0, scale * x, alpha * np.expm1(x))


def _scalar(name: str, value: Any) -> Any:
    if value.size != 1:
        raise ValueError(f"{name} must be a scalar, and has the shape {list(value.shape)}")
    return value.item()


def _cumprod(x: Any, axis: Any, exclusive: bool = False, reverse: bool = False) -> Any:
    axis, step = _scalar("axis", axis), -1 if reverse else 1
    rows = np.moveaxis(x, axis, 0)[::step]
    if exclusive:
        rows = np.concatenate([np.ones_like(rows[:1]), rows[:-1]])
    return np.moveaxis(np.cumprod(rows, 0, x.dtype)[::step], 0, axis)


_UNARY: dict[str, Callable[[Any], Any]] = {
    "Erf": _each(math.erf), "Erfc": _each(math.erfc), "Selu": _selu,
    "Softplus": lambda x: np.logaddexp(x, x.dtype.type(0)),
    "Softsign": lambda x: x / (np.abs(x) + x.dtype.type(1)),
    "Sinh": np.sinh, "Cosh": np.cosh, "Tan": np.tan, "Asin": np.arcsin, "Acos": np.arccos,
    "Atan": np.arctan, "Asinh": np.arcsinh, "Acosh": np.arccosh, "Atanh": np.arctanh,
    "Log1p": np.log1p, "Expm1": np.expm1,
}  # fmt: skip
for _name, _function in _UNARY.items():
    _register(_name, f"({_FLOAT} x) -> ({_FLOAT})", _function)
for _name, _function in (("IsNan", np.isnan), ("IsInf", np.isinf), ("IsFinite", np.isfinite)):
    _register(_name, f"({_FLOAT} x) -> (bool)", _function)
_NUMBER = f"{_REAL}|complex64|complex128"
_register("AddV2", f"({_NUMBER} x, {_NUMBER} y) -> (any)", np.add, broadcasts=True)
_register(
    "ClipByValue",
    f"({_REAL} x, any low, any high) -> (any)",
    lambda x, low, high: np.maximum(np.minimum(x, high), low),
)
_register("Cumprod", f"({_NUMBER} x, {_INDEX} axis) -> (any)", _cumprod, ("exclusive", "reverse"))
