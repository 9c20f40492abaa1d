"""Matching kernels that replace a builtin op, or a chain of them."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from ...spec.model import Node
from ...spec.tensor import TensorSpec
from ..kernels.kernel import BaseKernel
from .graph import Subgraph

_COMMUTATIVE = {"ADD", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"}
_ACTIVATION = "fused_activation_function"


def fused_node(
    nodes: Sequence[Node], inputs: Sequence[TensorSpec | None], outputs: Sequence[TensorSpec]
) -> Node:
    """Several nodes as one. An option of the node at position 1 is `<name>_1`."""
    names = [node.op for node in nodes]
    name = "+".join(names if len(names) < 9 else [*names[:7], f"{len(names) - 7} more"])

    def options() -> dict[str, object]:
        return {f"{k}_{at}": v for at, node in enumerate(nodes) for k, v in node.options.items()}

    last = nodes[-1]
    return Node(name, False, 1, last.subgraph, last.index, (*inputs,), (*outputs,), b"", options)


def _chain(graph: Subgraph, first: Node, pattern: Sequence[str]) -> tuple[list[Node], Node] | None:
    nodes, inputs = [first], list(first.inputs)
    for op in pattern[1:]:
        if len(nodes[-1].outputs) != 1 or not graph.consumers(value := nodes[-1].outputs[0]):
            return None
        node = graph.consumers(value)[0]
        uses = [at for at, tensor in enumerate(node.inputs) if tensor is value]
        # The kernel could not tell `a - b` from `b - a`.
        in_place = uses == [0] or (uses == [1] and op in _COMMUTATIVE)
        if (
            node.op != op
            or node.custom
            or not in_place
            or graph.is_needed_outside(value, [node.index])
        ):
            return None
        nodes.append(node)
        inputs += [tensor for tensor in node.inputs if tensor is not value]
    return nodes, fused_node(nodes, inputs, nodes[-1].outputs) if len(nodes) > 1 else first


def matches(
    graph: Subgraph, kernel: BaseKernel, taken: Collection[int]
) -> Iterator[tuple[list[Node], Node]]:
    """Each free chain that the kernel fits, and the node that stands for it."""
    declaration = kernel.declaration
    for first in graph.nodes:
        if first.op != declaration.pattern[0] or first.custom:
            continue
        if not (found := _chain(graph, first, declaration.pattern)):
            continue
        nodes, node = found
        # A kernel that does not ask for an activation would silently drop it.
        drops = any(
            name.startswith(_ACTIVATION) and value != "NONE" and not kernel.takes_option(name)
            for name, value in node.options.items()
        )
        busy = any(member.index in taken or graph.has_effects(member) for member in nodes)
        if not (drops or busy or declaration.problems(node)):
            yield nodes, node
