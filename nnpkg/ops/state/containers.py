"""Stacks, which change in place, and maps and optionals, which are values."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import NUMBER, Array, declarer, require, scalar
from ._resources import given, held, kept

ops = nnpkg.Registry()
op = declarer(ops)

_KEY = f"{NUMBER}|bool|string key"


@dataclasses.dataclass
class Stack:
    limit: int  # Negative for none.
    items: list[Any] | None  # None once it is closed.


@dataclasses.dataclass
class TensorMap:
    entries: dict[Any, tuple[Array, Any]]  # Each key and value, by the key's content.


@dataclasses.dataclass
class Optional:
    values: list[Any] | None


def _items(handle: object) -> list[Any]:
    if (items := held(handle, Stack).items) is None:
        raise ValueError("its stack is closed")
    return items


@op("StackV2", "int32 max_size", "resource")
def make_stack(max_size: Array) -> Stack:
    return Stack(scalar("max_size", max_size), [])


@op("StackPushV2", "resource stack, any value", "any")
def push(stack: object, value: Any) -> Any:
    require(len(_items(stack)) != held(stack, Stack).limit, "its stack is full")
    _items(stack).append(kept(value))
    return value


@op("StackPopV2", "resource stack", "any")
def pop(stack: object, *, node: nnpkg.Node) -> Any:
    require(_items(stack), "its stack is empty")
    return given(_items(stack).pop(), node)


@op("StackCloseV2", "resource stack", "")
def close_stack(stack: object) -> None:
    held(stack, Stack).items = None


def _content(key: Array) -> tuple[Any, ...]:
    return key.dtype, key.shape, *key.ravel().tolist()


def _entries(handle: object, needed: Array | None = None) -> dict[Any, tuple[Array, Any]]:
    entries = held(handle, TensorMap).entries
    if needed is not None and _content(needed) not in entries:
        raise ValueError(f"its map lacks the key {needed}")
    return entries


@op("EmptyTensorMap", "", "variant")
def make_map() -> TensorMap:
    return TensorMap({})


@op("TensorMapInsert", f"variant map, {_KEY}, any value", "variant")
def insert(handle: object, key: Array, value: Any) -> TensorMap:
    return TensorMap({**_entries(handle), _content(key): (key.copy(), kept(value))})


@op("TensorMapErase", f"variant map, {_KEY}", "variant")
def erase(handle: object, key: Array) -> TensorMap:
    entries = dict(_entries(handle, key))
    del entries[_content(key)]
    return TensorMap(entries)


@op("TensorMapLookup", f"variant map, {_KEY}", "any")
def lookup(handle: object, key: Array, *, node: nnpkg.Node) -> Any:
    return given(_entries(handle, key)[_content(key)][1], node)


@op("TensorMapHasKey", f"variant map, {_KEY}", "bool")
def has_key(handle: object, key: Array) -> bool:
    return _content(key) in _entries(handle)


@op("TensorMapSize", "variant map", "int32")
def size(handle: object) -> int:
    return len(_entries(handle))


@op("TensorMapStackKeys", "variant map", "any")
def stack_keys(handle: object, *, node: nnpkg.Node) -> Array:
    require(_entries(handle), "its map is empty")
    return np.asarray(np.stack([given(key, node) for key, _ in _entries(handle).values()]))


@op("OptionalNone", "", "variant")
def nothing() -> Optional:
    return Optional(None)


@op("OptionalFromValue", "any... values", "variant")
def wrap(*values: Any) -> Optional:
    return Optional(list(map(kept, values)))


@op("OptionalHasValue", "variant optional", "bool")
def has_value(optional: object) -> bool:
    return held(optional, Optional).values is not None


@op("OptionalGetValue", "variant optional")
def unwrap(optional: object, *, node: nnpkg.Node) -> Any:
    values = held(optional, Optional).values or []
    require(len(values) == len(node.outputs), f"the optional holds {len(values)} values")
    results = tuple(given(value, node, at) for at, value in enumerate(values))
    return results[0] if len(results) == 1 else results
