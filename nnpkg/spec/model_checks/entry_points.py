"""The main subgraph and each signature take and give tensors that an app can reach."""

from __future__ import annotations

from ..model import Signature
from .checker import Checker


def check_entry_points(checker: Checker) -> None:
    model = checker.model
    for key, signature in model.signatures.items():
        _check_signature(checker, key, signature)
    for graph in {0, *(signature.subgraph for signature in model.signatures.values())}:
        # The engine keeps delegates away from these, and we reach a subgraph through ours.
        if not model.is_offered(graph):
            message = f"subgraph {graph} is an entry point, and is named VALIDATION:"
            checker.add("model-index", message, "Rename it.")


def _check_signature(checker: Checker, key: str, signature: Signature) -> None:
    model, graph = checker.model, signature.subgraph
    start = int(model.tensor_bounds[graph])
    inputs = set(model.graph_inputs.row(graph))
    # The engine reuses the memory of a tensor between two nodes, or never fills it at all.
    lasting = inputs.union(model.graph_outputs.row(graph))
    strays = [("input", name, index) for name, index in signature.inputs if index not in inputs]
    strays += [
        ("output", name, index)
        for name, index in signature.outputs
        if not (
            index in lasting or checker.constant[start + index] or model.is_variable(graph, index)
        )
    ]
    if strays:
        side, name, index = strays[0]
        checker.add(
            "model-index",
            f"the {side} '{name[:100]}' of signature '{key}' is {checker.tensor(start + index)}, "
            f"which is not an {side} of its subgraph",
        )
