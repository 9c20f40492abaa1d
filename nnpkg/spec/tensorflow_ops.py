"""What TensorFlow's ops have for attributes, and how its converter writes them into a model."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cache
from typing import Any

from .options import fresh_options
from .tensor import TYPES

FLEX = "Flex"  # The converter puts this before the name of each op that it leaves to TensorFlow.


@cache
def definitions() -> dict[str, dict[str, Any]]:
    """By op: its attributes' `defaults`, the names of those `required`, and those of `types`."""
    import json

    with open(os.path.splitext(__file__)[0] + ".json", "rb") as file:
        table: dict[str, dict[str, Any]] = json.load(file)
    return table


@cache
def pure_ops() -> frozenset[str]:
    """The ops that only compute. Some that TensorFlow calls stateless read files or run code."""
    path = os.path.join(os.path.dirname(__file__), "pure_tensorflow_ops.txt")
    with open(path, encoding="ascii") as file:
        return frozenset(file.read().split())


def _with_defaults(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    return fresh_options({**definitions().get(name, {}).get("defaults", {}), **given})


def node_def_in(op: str, decoded: Any) -> bytes | None:
    """The NodeDef, if a custom node's decoded options are a TensorFlow op's name and that."""
    match decoded:
        case [str(name), str(content) | bytes(content)] if op == FLEX + name:
            return content.encode() if isinstance(content, str) else content
    return None


def flex_options(op: str, decoded: Any) -> dict[str, Any]:
    """The options of a node whose name starts with `Flex`. Raises as `attributes` does."""
    if (node_def := node_def_in(op, decoded)) is not None:
        from .node_def import attributes

        decoded = attributes(node_def)
    return _with_defaults(op.removeprefix(FLEX), decoded if isinstance(decoded, dict) else {})


def converted_options(name: str, given: Any) -> dict[str, Any] | None:
    """The options that a node without the prefix would have as a Flex node.

    None unless its map shows that the converter wrote it. That has the op's types, numbered as in
    .tflite files. For an op without any, it has the op's attributes and nothing else.
    """
    if not isinstance(given, dict) or (definition := definitions().get(name)) is None:
        return None
    numbers = {key: given[key] for key in definition.get("types", ()) if key in given}
    if not all(type(n) is int and 0 <= n < len(TYPES) for n in numbers.values()):
        return None
    known = {*definition.get("defaults", ()), *definition.get("required", ())}
    public = {key: value for key, value in given.items() if not key.startswith("_")}
    untyped = "types" not in definition and public.keys() <= known and bool(public) == bool(known)
    if not (numbers or untyped):
        return None
    return _with_defaults(name, {**public, **{key: TYPES[n][0] for key, n in numbers.items()}})
