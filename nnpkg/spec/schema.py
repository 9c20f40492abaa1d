"""A kernel's schema, as in `(float32 x, int32? mask, *, int idx, float val = 0) -> (float32)`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from .errors import counted
from .model import Node
from .tensor import TYPE_CODES, TensorSpec, dtype_name

_OPTION_TYPES: dict[str, tuple[type, ...]] = {
    "int": (int,), "float": (float, int), "bool": (bool, int), "str": (str,), "bytes": (bytes, str),
}  # fmt: skip
_REQUIRED = object()


class _Operand(NamedTuple):
    types: tuple[str, ...]  # Empty for any.
    optional: bool
    repeated: bool


class _Option(NamedTuple):
    name: str
    type: str
    default: Any


def _has_type(value: Any, name: str) -> bool:
    if name.endswith("[]"):
        return isinstance(value, list) and all(_has_type(item, name[:-2]) for item in value)
    return isinstance(value, _OPTION_TYPES[name])


def _check_operands(
    noun: str, verb: str, wanted: Sequence[_Operand], given: Sequence[TensorSpec | None]
) -> Iterator[str]:
    repeats = bool(wanted) and wanted[-1].repeated
    least = max(
        (at + 1 for at, o in enumerate(wanted) if not (o.optional or o.repeated)), default=0
    )
    if len(given) < least or (len(given) > len(wanted) and not repeats):
        span = str(least) if least == len(wanted) else f"{least} to {len(wanted)}"
        span = f"at least {least}" if repeats else span
        yield f"it has {counted(len(given), noun)}, this kernel {verb} {span}"
        return
    for at, spec in enumerate(given):
        operand = wanted[min(at, len(wanted) - 1)]
        if spec is None:
            if not operand.optional:
                yield f"{noun} {at} is omitted, this kernel needs it"
        elif operand.types and dtype_name(spec.dtype) not in operand.types:
            types = " or ".join(operand.types)
            yield f"{noun} {at} is {dtype_name(spec.dtype)}, this kernel {verb} {types}"


class Schema(NamedTuple):
    inputs: tuple[_Operand, ...]
    options: tuple[_Option, ...]
    outputs: tuple[_Operand, ...]

    def problems(self, node: Node) -> Iterator[str]:
        yield from _check_operands("input", "takes", self.inputs, node.inputs)
        yield from _check_operands("output", "gives", self.outputs, node.outputs)
        for name, kind, default in self.options:
            if name not in node.options:
                if default is _REQUIRED:
                    yield f"option '{name}' is missing, this kernel needs it"
            elif not _has_type(value := node.options[name], kind):
                yield f"option '{name}' is {repr(value)[:60]}, this kernel takes {kind}"

    def defaults(self, node: Node) -> dict[str, Any]:
        """The defaults of the options that the node lacks."""
        return {o.name: o.default for o in self.options if o.name not in node.options}


def _split(text: str) -> list[str]:
    parts = re.findall(r'(?:"(?:[^"\\]|\\.)*"?|\[[^\]]*\]?|[^,"\[])+', text)
    return [part.strip() for part in parts if part.strip()]


def _operands(parts: Sequence[str]) -> tuple[_Operand, ...]:
    operands = []
    for at, part in enumerate(parts):
        match = re.fullmatch(r"(\w+(?:\|\w+)*)(\?|\.\.\.)?(?:\s+\w+)?", part)
        if not match or (match[2] == "..." and at + 1 < len(parts)):
            raise ValueError(f"'{part}' is not DTYPE[|DTYPE][?] [NAME], or a last DTYPE... [NAME]")
        types = () if match[1] == "any" else tuple(match[1].split("|"))
        if unknown := [name for name in types if name not in TYPE_CODES]:
            raise ValueError(f"'{unknown[0]}' is no dtype; options come after a *")
        operands.append(_Operand(types, match[2] == "?", match[2] == "..."))
    return tuple(operands)


def _option(part: str) -> _Option:
    match = re.fullmatch(r"((\w+)(?:\[\])?)\s+(\w+)\s*(?:=(.*))?", part, re.DOTALL)
    if not match or match[2] not in _OPTION_TYPES:
        raise ValueError(f"'{part}' is not TYPE NAME [= DEFAULT], with {', '.join(_OPTION_TYPES)}")
    if match[4] is None:
        return _Option(match[3], match[1], _REQUIRED)
    try:
        default = json.loads(match[4])
    except (ValueError, RecursionError):
        default = None
    if not _has_type(default, match[1]):
        raise ValueError(f"the default in '{part}' is not a JSON {match[1]}")
    return _Option(match[3], match[1], float(default) if match[1] == "float" else default)


@lru_cache(maxsize=256)
def parse_schema(text: str) -> Schema:
    """Raises ValueError."""
    left, arrow, right = (part.strip() for part in text.rpartition("->"))
    if not arrow or len(text) > 4096 or any(s[:1] + s[-1:] != "()" for s in (left, right)):
        raise ValueError("it is not (INPUTS, *, OPTIONS) -> (OUTPUTS)")
    parts = _split(left[1:-1])
    star = parts.index("*") if "*" in parts else len(parts)
    options = tuple(map(_option, parts[star + 1 :]))
    return Schema(_operands(parts[:star]), options, _operands(_split(right[1:-1])))
