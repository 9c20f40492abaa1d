"""What the checks share: the findings so far, the words for a place, and a few columns."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ..builtin_ops import CODES, LAST_CODE
from ..errors import Finding
from ..flatbuffer import Ragged
from ..model import Model
from ..subgraph_calls import subgraph_calls
from ..tensor import Array

EXPORT = "Export the model again."
_SHOWN = 5


def by_code(default: int, values: dict[str, int]) -> Array:
    """A column to index with builtin codes. Each key of `values` lists the names of some ops."""
    column = np.full(LAST_CODE + 1, default)
    for names, value in values.items():
        column[[CODES[name] for name in names.split()]] = value
    return column


class TensorLists:
    """The elements of a list of tensor indices that each node, or each subgraph, has."""

    def __init__(self, model: Model, lists: Ragged, of_nodes: bool) -> None:
        self.indices, self.lengths = lists.values, lists.lengths
        self.owners = np.arange(len(self.lengths)).repeat(self.lengths)
        self.rows = self.indices  # In the model's columns. Meaningless where the index is -1.
        self.limits: Array | int = len(model.types)
        if model.num_subgraphs > 1:
            graphs = model.node_graphs[self.owners] if of_nodes else self.owners
            starts = model.tensor_bounds[graphs]
            self.rows, self.limits = self.indices + starts, model.tensor_bounds[graphs + 1] - starts


class Checker:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.findings: list[Finding] = []
        self.reads = TensorLists(model, model.node_inputs, of_nodes=True)
        self.writes = TensorLists(model, model.node_outputs, of_nodes=True)
        self.inputs = TensorLists(model, model.graph_inputs, of_nodes=False)
        self.outputs = TensorLists(model, model.graph_outputs, of_nodes=False)
        self.used_codes = set(model.codes.tolist())

    def add(self, code: str, message: str, remedy: str = EXPORT) -> None:
        self.findings.append(Finding(code, self.model.place, message, remedy))

    def report(
        self, bad: Array, code: str, message: Callable[[int], str], remedy: str = EXPORT
    ) -> None:
        """Adds a finding for each of the first few positions where `bad` is true."""
        if not np.count_nonzero(bad):
            return
        rows = np.flatnonzero(bad)
        for count, row in enumerate(rows[:_SHOWN].tolist(), 1):
            more = f" (and {len(rows) - count} more like it)" * (count == _SHOWN < len(rows))
            self.add(code, message(row) + more, remedy)

    @staticmethod
    def _locate(bounds: Array, row: int) -> str:
        graph = int(np.searchsorted(bounds, row, "right")) - 1
        return f"{row - bounds[graph]}" + (f" of subgraph {graph}" if graph else "")

    def tensor(self, row: int) -> str:
        name = self.model.tensor_names.text(row)[:100]
        return f"tensor {self._locate(self.model.tensor_bounds, row)}" + f" '{name}'" * bool(name)

    def node(self, row: int) -> str:
        model, text = self.model, f"node {self._locate(self.model.node_bounds, row)}"
        if model.node_codes[row] >= len(model.codes):
            return text
        return f"{text} ({model.op_name(model.node_codes[row])[:100]})"

    # What follows may be asked for only once the indices are known to be good.

    def among(self, *lists: Array) -> Array:
        """Whether each tensor's row is in one of the lists."""
        found = np.zeros(len(self.model.types), bool)
        for rows in lists:
            found[rows] = True
        return found

    @cached_property
    def compiled(self) -> Array:
        """Whether each node holds code for an accelerator."""
        from ..compiled_ops import COMPILED_OPS

        model = self.model
        named = [model.op_name(at) in COMPILED_OPS for at in range(len(model.codes))]
        result: Array = np.array(named, bool)[model.node_codes]
        return result

    @cached_property
    def buffer_sizes(self) -> Array:
        """The bytes of data that each tensor has. Buffer 0 means none."""
        buffers, lengths = self.model.tensor_buffers, self.model.buffers.lengths
        result: Array = lengths[buffers] * (buffers != 0) if len(lengths) else buffers
        return result

    @cached_property
    def constant(self) -> Array:
        return self.buffer_sizes > 0

    @cached_property
    def calls(self) -> dict[int, tuple[int, ...]]:
        return subgraph_calls(self.model)

    @cached_property
    def callees(self) -> dict[int, set[int]]:
        """The subgraphs that can run, and those that each calls. The engine prepares no others."""
        model = self.model
        called: dict[int, set[int]] = {}
        for row, targets in self.calls.items():
            called.setdefault(int(model.node_graphs[row]), set()).update(targets)
        reached: dict[int, set[int]] = {}
        waiting = [0, *(signature.subgraph for signature in model.signatures.values())]
        while waiting:
            if (graph := waiting.pop()) not in reached:
                reached[graph] = called.get(graph, set())
                waiting += reached[graph]
        return reached

    def can_run(self, graphs: Array) -> Array:
        return np.isin(graphs, list(self.callees))
