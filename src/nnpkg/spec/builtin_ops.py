"""Names and options of builtin ops. The schema package is slow to import, so only on demand."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

CUSTOM, IF, WHILE, CALL_ONCE, DEQUANTIZE = 32, 118, 119, 129, 6
LAST_CODE = 209

# Newer than the schema package.
_LATER_NAMES = {207: "STABLEHLO_SHIFT_LEFT", 208: "STABLEHLO_CBRT", 209: "STABLEHLO_CASE"}
_ENUMS = {
    "fused_activation_function": "ActivationFunctionType",
    "padding": "Padding",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
    "mode": "MirrorPadMode",
}


@cache
def _names(enum: str) -> dict[int, str]:
    import tflite

    return {code: name for name, code in vars(getattr(tflite, enum)).items() if name[0] != "_"}


def builtin_name(code: int) -> str:
    return _names("BuiltinOperator").get(code) or _LATER_NAMES.get(code) or f"BUILTIN_{code}"


@cache
def builtin_codes() -> dict[str, int]:
    return {builtin_name(code): code for code in range(LAST_CODE + 1) if code != CUSTOM}


@cache
def _fields(union: str, tag: int) -> tuple[Any, dict[str, str]]:
    """The reader class of an options table, and its accessors by option name."""
    import tflite

    reader = getattr(tflite, _names(union).get(tag, ""), None)
    members = set(vars(reader)) if reader else set()
    fields = {}
    for member in sorted(members):
        helper = re.fullmatch(r"(.+)(AsNumpy|Length|IsNone)", member)
        if re.match(r"_|Init$|GetRootAs|.*BufferHasIdentifier", member) or (
            helper and helper[1] in members
        ):
            continue
        vector = member + "AsNumpy" if member + "AsNumpy" in members else member
        fields[re.sub(r"(?<!^)(?=[A-Z])", "_", member).lower()] = vector
    return reader, fields


def builtin_options(data: Any, union: str, tag: int, at: int) -> dict[str, Any]:
    """An options table by the schema's field names, with enums as their names."""
    reader, fields = _fields(union, tag) if at else (None, {})
    if reader is None:
        return {}
    table = reader()
    table.Init(data, at)
    options = {}
    for name, accessor in fields.items():
        value = getattr(table, accessor)()
        if accessor.endswith("AsNumpy"):
            value = value.tolist() if hasattr(value, "tolist") else []
        elif name in _ENUMS:
            value = _names(_ENUMS[name]).get(value, value)
        options[name] = value
    return options
