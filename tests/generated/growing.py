"""Growing one graph node by node, from the moves that its model allows."""

from dataclasses import dataclass, field
from itertools import count
from math import prod
from random import Random

import numpy as np

from .evaluation import MAX_ELEMENTS
from .graph import Graph, Node, Tensor, is_free
from .values import DTYPES, numpy_dtype, random_array

MAX_RANK = 4  # Several builtins refuse more.


class NoOperand(Exception):
    """The graph has no tensor that this move could take."""


@dataclass
class Palette:
    """What one model is made from. A few things at a time meet more often than all at once."""

    random: Random
    moves: list
    dtypes: list
    sizes: list
    numbers: count = field(default_factory=count)

    def name(self, prefix):
        return f"{prefix}{next(self.numbers)}"

    def tensor(self, dtype, shape):
        """None in `shape` is a size that equals no other."""
        shape = tuple(self.name("d") if size is None else size for size in shape)
        return Tensor(self.name("t"), dtype, shape)

    def any_tensor(self):
        rank = self.random.choice([0, 1, 1, 1, 1, 2, 2, 2, 3, 4, self.random.randrange(7)])
        shape = self.random.choices(self.sizes, k=rank)
        return self.tensor(self.random.choice(self.dtypes), shape)


class Grower:
    def __init__(self, palette, name, inputs, depth=0):
        self.palette, self.random, self.depth = palette, palette.random, depth
        self.graph, self.usable = Graph(name, inputs), list(inputs)

    def nested(self, name, like):
        """A subgraph whose inputs have the types of these tensors."""
        inputs = [self.palette.tensor(tensor.dtype, tensor.shape) for tensor in like]
        return Grower(self.palette, self.palette.name(name), inputs, self.depth + 1)

    def grow(self, moves):
        for _ in range(moves * 10):
            try:
                self.random.choice(self.palette.moves)(self)
            except NoOperand:
                continue
            if not (moves := moves - 1):
                break
        return self

    def add(self, op, inputs, *types, subgraphs=(), **options):
        """Adds a node with an output for each (dtype, shape), and returns the first."""
        outputs = [self.palette.tensor(dtype, shape) for dtype, shape in types]
        if any(prod(n for n in y.shape if not is_free(n)) > MAX_ELEMENTS for y in outputs):
            raise NoOperand
        self.graph.nodes.append(Node(op, list(inputs), outputs, options, subgraphs))
        self.usable += outputs
        return outputs[0]

    def constant(self, value, dtype="int32"):
        value = np.asarray(value, numpy_dtype(dtype))
        return Tensor(self.palette.name("c"), dtype, value.shape, value)

    def random_constant(self, dtype, shape):
        return self.constant(random_array(self.random, dtype, shape), dtype)

    def pick(self, dtypes=DTYPES, ranks=range(MAX_RANK + 1), such_that=lambda tensor: True):
        """Prefers recent tensors, which makes chains."""
        found = [t for t in self.usable if t.dtype in dtypes and t.rank in ranks and such_that(t)]
        if not found:
            raise NoOperand
        return self.random.choice(found[-2:] if self.random.random() < 0.5 else found)

    def pick_or_constant(self, dtype, shape, such_that):
        """The constant has this shape, with any size for a free one."""
        try:
            if self.random.random() < 0.85:
                return self.pick([dtype], range(7), such_that)
        except NoOperand:
            pass
        sizes = [self.random.randint(1, 3) if is_free(size) else size for size in shape]
        return self.random_constant(dtype, [min(size, 4) or 1 for size in sizes])

    def partner(self, x, dtype=None):
        """A tensor that broadcasts with x."""
        tail = x.shape[self.random.randint(0, x.rank) :]
        shape = [size if size in (2, 3, 4) else 1 for size in tail]
        return self.pick_or_constant(
            dtype or x.dtype, shape, lambda y: y.rank <= MAX_RANK and broadcast(x, y) is not None
        )

    def any_result(self):
        """Mostly a computed tensor; otherwise also an input or a constant."""
        chance = self.random.random()
        if chance < 0.07:
            shape = self.random.choices([1, 2, 3], k=self.random.randrange(3))
            return self.random_constant(self.random.choice(self.palette.dtypes), shape)
        return self.random.choice(self.usable) if chance < 0.3 else self.pick(ranks=range(7))

    def finish(self):
        """Returns most tensors that nothing reads, so that few results go unchecked."""
        read = {tensor for node in self.graph.nodes for tensor in node.inputs}
        ends = [t for node in self.graph.nodes for t in node.outputs if t not in read]
        outputs = [tensor for tensor in ends if self.random.random() < 0.8]
        outputs += [self.any_result() for _ in range(self.random.choice([0, 0, 1, 2]))]
        self.graph.outputs = outputs or [self.any_result()]
        self.random.shuffle(self.graph.outputs)
        return self.graph


def broadcast(*tensors):
    """The shape that they broadcast to at every size, or None."""
    rank, shape = max(tensor.rank for tensor in tensors), []
    for sizes in zip(*((1,) * (rank - tensor.rank) + tensor.shape for tensor in tensors)):
        others = set(sizes) - {1}
        if len(others) > 1:
            return None
        shape.append(others.pop() if others else 1)
    return shape
