"""Finding the objects that resource tensors hold."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

import nnpkg

_T = TypeVar("_T")


def held(handle: object, kind: type[_T]) -> _T:
    """The object of a resource or variant input, which must be of this class."""
    if not isinstance(handle, kind):
        raise ValueError(f"its handle holds no {kind.__name__}")
    return handle


def named(node: nnpkg.Node, kind: type[_T], make: Callable[[], _T]) -> _T:
    """The one object for all nodes with this node's names. A node without any has its own."""
    name = node.options.get("shared_name") or (node.subgraph, node.index)
    key = kind, node.options.get("container"), name
    if key not in node.shared:
        node.shared[key] = make()
    return held(node.shared[key], kind)


def require_dtype(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise ValueError(f"{what} must be {wanted}, not {found}".replace("object", "string"))


def kept(value: Any) -> Any:
    """An input in a form that outlasts the call: a copy of an array, or a variant's object."""
    return value.copy() if isinstance(value, np.ndarray) else value


def given(value: Any, node: nnpkg.Node, output: int = 0) -> Any:
    """A kept value, once it is known to have that output's dtype."""
    wanted = node.outputs[output].dtype
    found = value.dtype if isinstance(value, np.ndarray) else "variant"
    require_dtype("the stored value", found, "variant" if wanted.names else wanted)
    return value


def fits(shape: Sequence[int], partial: Sequence[int] | None) -> bool:
    """In a partial shape, -1 is any size, and None is any shape."""
    return partial is None or (
        len(shape) == len(partial) and all(b in (a, -1) for a, b in zip(shape, partial))
    )
