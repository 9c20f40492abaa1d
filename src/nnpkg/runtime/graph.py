"""The read-only view of a subgraph that patterns and providers work on."""

from __future__ import annotations

import copy
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ..spec.model import Model, Node
from ..spec.tensor import Array, TensorSpec


class Graph:
    """`nodes` are those still on offer, in execution order. Tensors are known by `index`."""

    def __init__(self, model: Model, subgraph: int) -> None:
        self._model, self._subgraph = model, subgraph
        self._all = self.nodes = tuple(map(model.node, model.node_rows(subgraph)))
        self.inputs, self.outputs = model.inputs(subgraph), model.outputs(subgraph)
        self._producers = {t.index: node for node in self._all for t in node.outputs}
        self._consumers: dict[int, list[Node]] = {}
        for node in self._all:
            for index in {tensor.index for tensor in node.inputs if tensor}:
                self._consumers.setdefault(index, []).append(node)
        self._given = {tensor.index for tensor in self.inputs}
        self._results = {tensor.index for tensor in self.outputs}
        for signature in model.signatures.values():
            if signature.subgraph == subgraph:
                self._results.update(index for _, index in signature.outputs)

    def producer(self, tensor: TensorSpec) -> Node | None:
        return self._producers.get(tensor.index)

    def consumers(self, tensor: TensorSpec) -> tuple[Node, ...]:
        return tuple(self._consumers.get(tensor.index, ()))

    def constant(self, tensor: TensorSpec) -> Array | None:
        """A constant's value, float16 weights behind a DEQUANTIZE included."""
        node = self.producer(tensor)
        source = node.inputs[0] if node and node.op == "DEQUANTIZE" and not node.custom else None
        if source and source.value is not None and source.dtype == np.float16:
            return source.value.astype(tensor.dtype)
        return tensor.value

    def _without(self, taken: Collection[int]) -> Graph:
        view = copy.copy(self)
        view.nodes = tuple(node for node in self._all if node.index not in taken)
        return view

    def _leaves(self, tensor: TensorSpec, members: Collection[int]) -> bool:
        """Whether something other than those nodes needs the tensor."""
        readers = self._consumers.get(tensor.index, ())
        return tensor.index in self._results or any(n.index not in members for n in readers)

    def _is_sparse(self, tensor: TensorSpec) -> bool:
        return bool(self._model.sparse[self._model.tensor_bounds[self._subgraph] + tensor.index])

    def _has_dense_data(self, tensor: TensorSpec) -> bool:
        """Whether it is an input, a result or a constant, with all of its elements in order."""
        known = tensor.index in self._given or tensor.index in self._producers
        return (known or tensor.value is not None) and not self._is_sparse(tensor)

    def _has_effects(self, node: Node) -> bool:
        """Whether its place in the order matters beyond its tensors."""
        tensors = [tensor for tensor in (*node.inputs, *node.outputs) if tensor]
        return (not node.custom and node.op in ("IF", "WHILE", "CALL_ONCE")) or any(
            tensor.dtype.names or self._model.is_variable(self._subgraph, tensor.index)
            for tensor in tensors
        )


class Group(NamedTuple):
    """Connected nodes that run as one kernel call, with `inputs` and `outputs` as its operands."""

    graph: Graph
    nodes: tuple[Node, ...]
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]


def make_group(graph: Graph, nodes: Sequence[Node]) -> Group:
    members = {node.index for node in nodes}
    made = {tensor.index: tensor for node in nodes for tensor in node.outputs}
    inputs = {t.index: t for node in nodes for t in node.inputs if t and t.index not in made}
    outputs = [t for t in made.values() if graph._leaves(t, members) or not graph.consumers(t)]
    return Group(graph, tuple(nodes), tuple(inputs.values()), tuple(outputs))


def levels(graph: Graph, owners: Sequence[object]) -> list[int]:
    """A level for each node that never falls along an edge, and rises where the owner changes.

    A path that leaves a set of nodes of one owner and level can then never come
    back to it, so such sets can be merged without making a cycle.
    """
    before: list[set[int]] = []
    after: list[set[int]] = [set() for _ in graph._all]
    last_effect = None
    for node in graph._all:
        producers = (graph.producer(tensor) for tensor in node.inputs if tensor)
        before.append({p.index for p in producers if p and p.index < node.index})
        if graph._has_effects(node):
            before[-1].update(() if last_effect is None else (last_effect,))
            last_effect = node.index
        for earlier in before[-1]:
            after[earlier].add(node.index)
    level: list[int] = []
    for at, earlier_nodes in enumerate(before):
        level.append(max((level[n] + (owners[n] != owners[at]) for n in earlier_nodes), default=0))
    # Then as late as may be, so that a node joins its consumer's group.
    for at in reversed(range(len(level))):
        later = (level[n] - (owners[n] != owners[at]) for n in after[at])
        level[at] = min(later, default=level[at])
    return level


def connected(graph: Graph, nodes: Sequence[Node], key: Sequence[object]) -> list[list[Node]]:
    """Splits nodes into sets that are joined by edges and have one key."""
    leader = {node.index: node.index for node in nodes}

    def find(at: int) -> int:
        while leader[at] != at:
            leader[at] = at = leader[leader[at]]
        return at

    for node in nodes:
        for tensor in filter(None, node.inputs):
            source = graph.producer(tensor)
            if source and source.index in leader and key[source.index] == key[node.index]:
                leader[find(source.index)] = find(node.index)
    groups: dict[int, list[Node]] = {}
    for node in nodes:
        groups.setdefault(find(node.index), []).append(node)
    return list(groups.values())
