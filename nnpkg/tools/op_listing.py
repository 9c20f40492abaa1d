"""The op library's declarations, for `nnpkg ops`. Run as a module, it prints docs/op-list.md."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence

from ..runtime.loading.op_library import library_kernels
from ..spec.tensorflow_ops import FLEX
from .text_table import table

_PAGE = """# List of ops

These come with nnpkg: see [Op library](op-library.md). `nnpkg ops WORD` shows an op's dtypes. An op
in **bold** has a native kernel, at least for its common dtypes. The others are Python.

<!-- Made from the ops' declarations by `make docs`. -->"""
# Schemas spell these sets out. Longer ones come first, since they contain the shorter.
_FLOAT = "float16|bfloat16|float32|float64"
_INTEGER = "int8|int16|int32|int64|uint8|uint16|uint32|uint64"
_DTYPE_SETS = {
    "NUMBER": f"{_FLOAT}|{_INTEGER}|complex64|complex128",
    "REAL": f"{_FLOAT}|{_INTEGER}",
    "INTEGER": _INTEGER,
    "FLOAT": _FLOAT,
    "COMPLEX": "complex64|complex128",
}


def kernel_rows(word: str = "") -> list[dict[str, str]]:
    """One for each kernel, by family and name. An op's kernels stay in their order of choice."""
    rows = [
        {
            "op": kernel.id,
            "family": kernel.source.partition("/")[0],
            "versions": kernel.declaration.versions,
            "kind": "python" if kernel.is_python else "native",
            "schema": kernel.declaration.schema_text,
        }
        for kernel in library_kernels()
    ]
    wanted = word.strip().lower()
    found = (row for row in rows if wanted in row["op"].lower() or wanted in row["family"])
    return sorted(found, key=lambda row: (row["family"], row["op"]))


def render(rows: Sequence[Mapping[str, str]], word: str) -> str:
    if not rows:
        return f"No op or family has '{word}' in its name. `nnpkg ops` lists them all."
    text = "\n".join(table([list(rows[0]), *(list(row.values()) for row in rows)]))
    for name, dtypes in _DTYPE_SETS.items():
        text = text.replace(dtypes, name)
    used = [f"{name} is {dtypes}" for name, dtypes in _DTYPE_SETS.items() if name in text]
    return "\n".join([text, *[""] * bool(used), *used])


def page() -> str:
    families: dict[str, dict[str, bool]] = {}
    builtins = {kernel.id for kernel in library_kernels() if kernel.declaration.pattern}
    for row in kernel_rows():
        is_native = families.setdefault(row["family"], {})
        op = row["op"] + " (the builtin)" * (row["op"] in builtins)
        is_native[op] = is_native.get(op) or row["kind"] == "native"
    parts = [_PAGE]
    for family, is_native in families.items():
        parts.append(f"## {family}")
        for title, is_flex in ((f"`{FLEX}` and:", True), ("By their own names:", False)):
            names = [
                (f"**{name}**" if is_native[op] else name)
                for op in is_native
                if op.startswith(FLEX) == is_flex and (name := op.removeprefix(FLEX))
            ]
            if names:
                parts.append(textwrap.fill(f"{title} {', '.join(names)}.", 100))
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(page())
