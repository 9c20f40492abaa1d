"""What must hold before the engine sees a model.

A check refuses what the engine would refuse, would crash on, or would answer wrongly. It runs
whenever a model is opened, so it looks at whole columns, and works out the exceptions to its
rule only once something breaks that rule.
"""

from __future__ import annotations

from ..errors import Finding
from ..flatbuffer import Malformed
from ..model import Model, damaged
from .calls import check_calls
from .checker import Checker
from .entry_points import check_entry_points
from .indices import check_codes, check_indices
from .operands import check_operands
from .options import check_options
from .order import check_order
from .tensors import check_tensors

__all__ = ["check_model"]


def check_model(model: Model) -> list[Finding]:
    checker = Checker(model)
    if model.version != 3:
        checker.add("model-version", f"its schema version is {model.version}, not 3")
    if not model.num_subgraphs or not len(model.types):
        checker.add("model-empty", f"it has no {'tensors' if model.num_subgraphs else 'subgraphs'}")
        return checker.findings
    try:
        check_indices(checker)
        check_codes(checker)
        if not checker.findings:  # The rest follow indices.
            check_calls(checker)
            check_order(checker, given=check_tensors(checker))
            check_entry_points(checker)
            check_operands(checker)
            check_options(checker)
    except Malformed as error:
        return list(damaged(model.place, error).findings)
    return checker.findings
