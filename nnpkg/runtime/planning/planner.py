"""Making a plan. It is a pure function of the model and the kernels' declarations."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ...spec.model import Model
from .engine_ops import POOLING, engine_has
from .plan import Claims, KernelSource, Plan, Step

_ENGINE = KernelSource()


def _add_groups(claims: Claims) -> dict[int, list[int]]:
    """Returns each node's depth, for the subgraphs that have groups."""
    depths = {}
    for subgraph, sources in claims.to_group.items():
        from .groups import node_depths, split_into_groups
        from .patterns import fused_node

        graph = claims.plan.graphs[subgraph]
        depths[subgraph] = node_depths(graph, sources)
        for group in split_into_groups(graph, sources, depths[subgraph]):
            node = fused_node(group.nodes, group.inputs, group.outputs)
            members = tuple(member.index for member in group.nodes)
            claims.take(Step(node, members, sources[members[0]], "a compiled group", group))
    return depths


def _check_pooling(claims: Claims) -> None:
    pooling = [step for step in claims.plan.steps if step.node.op in POOLING and step.node.custom]
    if len({step.delegated for step in pooling}) > 1:
        message = "XNNPACK numbers pooling indices in its own way"
        remedy = f"Have {' and '.join(POOLING)} both run by it, or neither."
        claims.problem("kernel-unfit", pooling[0].node, message, remedy)


def make_plan(
    model: Model, sources: Sequence[KernelSource], subgraphs: Collection[int] | None = None
) -> Plan:
    """Offers the nodes to each source in turn. What nobody takes is the engine's."""
    claims = Claims(model, subgraphs)
    for source in sorted(sources, key=lambda source: source.last_resort):
        source.claim(claims)
    depths = _add_groups(claims)

    def order(step: Step) -> tuple[int, ...]:
        subgraph, last = step.node.subgraph, step.members[-1]
        return subgraph, depths[subgraph][last] if subgraph in depths else 0, last

    claims.plan.steps.sort(key=order)
    for node in claims.free_custom_nodes():
        if engine_has(node):
            claims.take(Step(node, (node.index,), _ENGINE, "LiteRT has this op built in"))
        else:
            claims.plan.missing.append((node, claims.hints.get(node, "")))
    _check_pooling(claims)
    return claims.plan
