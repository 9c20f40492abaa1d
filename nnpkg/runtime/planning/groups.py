"""Merging a provider's nodes into groups.

A group runs as one call, so it must not wait for its own output. Each node therefore gets a
depth: the number of times that the owner changes on the longest path to it. A path that leaves
nodes of one owner and depth never comes back to them, so only such nodes are merged.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...spec.model import Node
from .graph import Group, Subgraph


def node_depths(graph: Subgraph, owners: Mapping[int, object]) -> list[int]:
    """`owners` is by node index, and lacks the nodes that are not to be grouped."""
    before: list[set[int]] = []
    after: list[set[int]] = [set() for _ in graph.all_nodes]
    last_effect = None
    for node in graph.all_nodes:
        producers = (graph.producer(tensor) for tensor in node.inputs if tensor)
        before.append({p.index for p in producers if p and p.index < node.index})
        if graph.has_effects(node):
            before[-1].update(() if last_effect is None else (last_effect,))
            last_effect = node.index
        for earlier in before[-1]:
            after[earlier].add(node.index)

    def changes(first: int, second: int) -> bool:
        return owners.get(first) is not owners.get(second)

    depths: list[int] = []
    for at, earlier_nodes in enumerate(before):
        depths.append(max((depths[n] + changes(n, at) for n in earlier_nodes), default=0))
    # Then as deep as may be, so that a node joins its consumer's group.
    for at in reversed(range(len(depths))):
        depths[at] = min((depths[n] - changes(n, at) for n in after[at]), default=depths[at])
    return depths


def make_group(graph: Subgraph, nodes: Sequence[Node]) -> Group:
    members = {node.index for node in nodes}
    made = {tensor.index: tensor for node in nodes for tensor in node.outputs}
    inputs = {t.index: t for node in nodes for t in node.inputs if t and t.index not in made}
    outputs = [
        t for t in made.values() if graph.is_needed_outside(t, members) or not graph.consumers(t)
    ]
    return Group(graph, tuple(nodes), tuple(inputs.values()), tuple(outputs))


def split_into_groups(
    graph: Subgraph, owners: Mapping[int, object], depths: Sequence[int]
) -> list[Group]:
    """Sets of nodes that are joined by edges, and have one owner and depth."""
    nodes = [node for node in graph.all_nodes if node.index in owners]
    leader = {node.index: node.index for node in nodes}

    def find(at: int) -> int:
        while leader[at] != at:
            leader[at] = at = leader[leader[at]]
        return at

    for node in nodes:
        for source in filter(None, map(graph.producer, filter(None, node.inputs))):
            same_owner = owners.get(source.index) is owners[node.index]
            if same_owner and depths[source.index] == depths[node.index]:
                leader[find(source.index)] = find(node.index)
    members: dict[int, list[Node]] = {}
    for node in nodes:
        members.setdefault(find(node.index), []).append(node)
    return [make_group(graph, each) for each in members.values()]
