"""Writes what nnpkg.spec knows of builtin ops and dtypes as C++, so that it stands only once."""

import json
import sys
from collections.abc import Iterable

from nnpkg.runtime.planning.engine_ops import ENGINE_OPS, GENAI_OPS
from nnpkg.spec.builtin_ops import CODES
from nnpkg.spec.compiled_ops import COMPILED_OPS
from nnpkg.spec.model_checks.operands import FIRST_OPTIONAL, LEAST_INPUTS, LEAST_OUTPUTS
from nnpkg.spec.model_checks.options import OPTION_TAGS, POSITIVE
from nnpkg.spec.subgraph_calls import CALLERS
from nnpkg.spec.target import ARCHES
from nnpkg.spec.tensor import TYPES


def mask(slots: Iterable[int]) -> int:
    return sum(1 << int(slot) for slot in slots)


def builtin(name: str, code: int) -> list[object]:
    """The fields of `struct Builtin` in model.h."""
    union, tag, slots, is_list = CALLERS.get(code, (0, 0, (), False))
    counts = (FIRST_OPTIONAL, LEAST_INPUTS, LEAST_OUTPUTS, OPTION_TAGS)
    positive = mask(POSITIVE[code].nonzero()[0])
    return [
        name,
        *(int(each[code]) for each in counts),
        positive,
        [union, tag, mask(slots), is_list],
    ]


def array(declaration: str, rows: Iterable[object]) -> str:
    lines = ",\n".join(json.dumps(row).replace("[", "{").replace("]", "}") for row in rows)
    return f"inline constexpr {declaration}[] = {{\n{lines}}};\n"


with open(sys.argv[1], "w", encoding="utf-8") as file:
    file.write(array("Builtin kBuiltins", (builtin(name, code) for name, code in CODES.items())))
    file.write(array("Dtype kDtypes", TYPES))
    file.write(array("Arch kArches", ARCHES.items()))
    file.write(array("CompiledOp kCompiledOps", ((op, *rest) for op, rest in COMPILED_OPS.items())))
    # Only LiteRT's Python part has the kernels that are left out.
    file.write(array("const char *kEngineOps", sorted(ENGINE_OPS - set(GENAI_OPS))))
