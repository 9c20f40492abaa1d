"""Nodes call subgraphs that exist, and no subgraph calls itself."""

from __future__ import annotations

from .checker import Checker


def check_calls(checker: Checker) -> None:
    if not checker.calls:
        return
    for row, targets in checker.calls.items():
        if not all(0 <= target < checker.model.num_subgraphs for target in targets):
            checker.add("model-index", f"{checker.node(row)} calls a subgraph that does not exist")
            return

    import graphlib

    # The engine prepares both branches of an IF, so even a recursion that would end never does.
    try:
        graphlib.TopologicalSorter(checker.callees).prepare()
    except graphlib.CycleError as error:
        checker.add(
            "model-recursion",
            f"subgraph {error.args[1][0]} calls itself, which the engine cannot run",
            "Write the recursion as a loop, and export the model again.",
        )
