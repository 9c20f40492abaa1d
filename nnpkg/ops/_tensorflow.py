"""How the library declares one of TensorFlow's ops, and the checks that many of them share."""

from __future__ import annotations

import importlib
import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar

import numpy as np

import nnpkg

Array = np.ndarray[Any, np.dtype[Any]]
Shape = tuple[int, ...]
_F = TypeVar("_F", bound=Callable[..., Any])

# Sets of dtypes, for schemas.
FLOAT = "float16|bfloat16|float32|float64"
COMPLEX = "complex64|complex128"
INDEX = "int32|int64"
INTEGER = "int8|int16|int32|int64|uint8|uint16|uint32|uint64"
REAL = f"{FLOAT}|{INTEGER}"
NUMBER = f"{REAL}|{COMPLEX}"

_MAX_ELEMENTS = (1 << 31) - 1  # The engine's kernels count elements in 32 bits.
_AS_IT_IS = nullcontext()


def require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def scalar(name: str, value: Array) -> Any:
    """The Python value of an input that must hold just one."""
    if value.size != 1 or value.ndim > 1:
        raise ValueError(f"{name} must be a scalar, and has the shape {list(value.shape)}")
    return value.item()


def of_rank(name: str, value: Array, lowest: int, highest: float | None = None) -> Array:
    """Requires exactly `lowest` dimensions, or up to `highest`, which may be `math.inf`."""
    if not lowest <= value.ndim <= (highest or lowest):
        span = "" if not highest else " or more" if highest == math.inf else f" to {highest}"
        raise ValueError(f"{name} must have {lowest}{span} dimensions, not {list(value.shape)}")
    return value


def checked_shape(sizes: Iterable[Any]) -> Shape:
    """Every size that comes from a tensor's values or an attribute goes through this first."""
    shape = tuple(map(int, sizes))
    if min(shape, default=0) < 0:
        raise ValueError(f"the shape {list(shape)} has a negative size")
    if math.prod(max(size, 1) for size in shape) > _MAX_ELEMENTS and all(shape):
        raise ValueError(f"the shape {list(shape)} is too large for a tensor")
    require(max(shape, default=0) <= _MAX_ELEMENTS, f"the shape {list(shape)} is too large")
    return shape


def as_bytes(attribute: str | bytes) -> bytes:
    """A string attribute arrives as `str` if it is valid UTF-8."""
    return attribute.encode() if isinstance(attribute, str) else attribute


def like_first(first: nnpkg.TensorSpec, *_: nnpkg.TensorSpec) -> Shape:
    return first.shape


def broadcast(*inputs: nnpkg.TensorSpec) -> Shape:
    return checked_shape(np.broadcast_shapes(*(spec.shape for spec in inputs)))


def _keywords(body: Callable[..., Any], node: nnpkg.Node) -> dict[str, Any]:
    """A value for each keyword-only parameter: the attribute of that name, or the node."""
    if isinstance(body, np.ufunc):
        return {}
    given = {**node.options, "node": node}
    wanted = [p for p in inspect.signature(body).parameters.values() if p.kind == p.KEYWORD_ONLY]
    for parameter in wanted:
        has_value = parameter.name in given or parameter.default is not parameter.empty
        require(has_value, f"it lacks the attribute '{parameter.name}'")
    return {p.name: given[p.name] for p in wanted if p.name in given}


def _kernel_class(body: Callable[..., Any]) -> type:
    class Kernel:
        def __init__(self, *, node: nnpkg.Node) -> None:
            self._keywords, self._function = _keywords(body, node), body
            if isinstance(body, type):
                self._keywords, self._function = {}, body(**self._keywords)
            # Objects have a dtype with a named field, and are passed on as they are.
            self._dtypes = [None if spec.dtype.names else spec.dtype for spec in node.outputs]
            # TensorFlow gives NaN and infinity quietly. Text has neither, and is spared the cost.
            specs = (*node.inputs, *node.outputs)
            self._is_text = all(spec is not None and spec.dtype == object for spec in specs)

        def __call__(self, *inputs: Any) -> tuple[Any, ...] | Any:
            with _AS_IT_IS if self._is_text else np.errstate(all="ignore"):
                result = self._function(*inputs, **self._keywords)
                if len(self._dtypes) == 1:
                    if self._dtypes[0] is None:
                        return result
                    if type(result) is not tuple:
                        return np.asarray(result, self._dtypes[0])
                pairs = zip(result or (), self._dtypes, strict=True)
                return tuple(x if dtype is None else np.asarray(x, dtype) for x, dtype in pairs)

    return Kernel


def declarer(ops: nnpkg.Registry) -> Callable[..., Callable[[_F], _F]]:
    """Returns the decorator `op`, which adds TensorFlow's ops to a file's registry."""

    def op(
        name: str,
        inputs: str,
        outputs: str = "any...",
        *,
        shape: Callable[..., Any] | None = None,
        needs: Sequence[str] | Callable[[nnpkg.Node], Sequence[str]] = (),
        when: Callable[[Mapping[str, Any]], bool] | None = None,
    ) -> Callable[[_F], _F]:
        """Declares `Flex<name>`, which serves the plain name too.

        The body takes the inputs by position. Its keyword-only parameters get the attributes of
        those names, and `node` gets the node. It returns an array, or a tuple with one for each
        output, and they are converted to the outputs' dtypes. A class is made once for each node,
        with the keywords, and is then called with the inputs.

        Args:
            name: TensorFlow's name for the op.
            inputs: The part of a schema that lists them.
            outputs: Likewise.
            shape: A shape function, if the inputs' shapes decide the outputs'. That keeps the
                nodes after it from waiting for a run.
            needs: The modules of the extra `ops` that the body imports, or what gives them for a
                node.
            when: Takes the attributes, and returns whether this kernel is for such a node.
        """

        def condition(node: nnpkg.Node) -> bool:
            if when and not when(node.options):
                return False
            return all(map(importlib.import_module, needs(node) if callable(needs) else needs))

        def register(body: _F) -> _F:
            schema = f"({inputs}) -> ({outputs})"
            add = ops.op("Flex" + name, version=1, schema=schema, dynamic=shape is None)
            kernel = add(_kernel_class(body))
            if shape:
                kernel.shape(shape)
            if needs or when:
                kernel.when(condition)
            return body

        return register

    return op
