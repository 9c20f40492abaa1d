"""Finding the objects that resource tensors hold."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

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


def require_dtype(what: str, given: object, wanted: object) -> None:
    if given != wanted:  # A dtype is slow to print.
        raise ValueError(f"{what} must be {wanted}, not {given}".replace("object", "string"))
