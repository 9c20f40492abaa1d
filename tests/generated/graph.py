"""A graph as plain values, and its listing."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(eq=False)
class Tensor:
    """A dimension is a size, or the name of a size. Equal names mean equal sizes."""

    name: str
    dtype: str
    shape: tuple
    value: np.ndarray | None = None

    @property
    def rank(self):
        return len(self.shape)

    @property
    def fixed(self):
        return not any(map(is_free, self.shape))

    def __str__(self):
        return f"{self.name}: {self.dtype}[{', '.join(map(str, self.shape))}]"


@dataclass(eq=False)
class Node:
    """A builtin's `op` is in capitals. A custom op's is its function and style: `Reverse_out`."""

    op: str
    inputs: list
    outputs: list
    options: dict = field(default_factory=dict)
    subgraphs: tuple = ()

    def __str__(self):
        arguments = [graph.name for graph in self.subgraphs]
        arguments += [tensor.name for tensor in self.inputs]
        arguments += [f"{name}={value}" for name, value in self.options.items()]
        return f"{', '.join(map(str, self.outputs))} = {self.op}({', '.join(arguments)})"


@dataclass(eq=False)
class Graph:
    name: str
    inputs: list
    nodes: list = field(default_factory=list)
    outputs: list = field(default_factory=list)

    def tensors(self):
        used = [tensor for node in self.nodes for tensor in node.inputs + node.outputs]
        return list(dict.fromkeys(self.inputs + used + self.outputs))

    def __str__(self):
        lines = [f"{self.name}({', '.join(map(str, self.inputs))}):"]
        lines += [f"{t} = {brief(t.value)}" for t in self.tensors() if t.value is not None]
        lines += map(str, self.nodes)
        lines += [f"return {', '.join(tensor.name for tensor in self.outputs)}"]
        return "\n    ".join(lines)


def is_free(size):
    return isinstance(size, str)


def reachable(graphs):
    """These graphs and all that they call, each once."""
    found = list(dict.fromkeys(graphs))
    for graph in found:
        for node in graph.nodes:
            found += [called for called in dict.fromkeys(node.subgraphs) if called not in found]
    return found


def brief(array):
    items = ", ".join(str(item)[:20] for item in array.flat[:8])
    return f"{array.shape}: [{items}{', ...' * (array.size > 8)}]"
