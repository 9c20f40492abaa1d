"""What a graph computes, in numpy."""

from collections import Counter
from math import prod

import numpy as np

from .values import numpy_dtype

MAX_ELEMENTS, MAX_STRINGS, MAX_EXACT = 600_000, 3000, 2**20
ACTIVATIONS = {
    "NONE": (-np.inf, np.inf),
    "RELU": (0, np.inf),
    "RELU_N1_TO_1": (-1, 1),
    "RELU6": (0, 6),
}


class TooLarge(Exception):
    """A run would be slow, or would round or overflow, so it has no one right answer."""


class Failed(Exception):
    """The run reached a kernel that was told to fail."""


def check_size(dtype, shape):
    if prod(size or 1 for size in shape) > (MAX_STRINGS if dtype == "string" else MAX_ELEMENTS):
        raise TooLarge


def activate(x, activation):
    return np.clip(x, *ACTIVATIONS[activation]).astype(x.dtype)


def _broadcasting(function):
    def compute(*operands):
        check_size("", np.broadcast_shapes(*(x.shape for x in operands)))
        return function(*operands)

    return compute


def _exact(function):
    def compute(*operands, activation="NONE"):
        result = function(*(x.astype(np.float64) for x in operands))
        if np.any(np.abs(result) > MAX_EXACT) or np.any(result * 8 % 1):
            raise TooLarge
        return activate(result, activation)

    return compute


def _unique(x):
    values = list(dict.fromkeys(x.tolist()))
    positions = {value: at for at, value in enumerate(values)}
    return values, [positions[value] for value in x.tolist()]


def reverse(x):
    return x.ravel()[::-1].reshape(x.shape)


def pick(x, key):
    count = int(np.abs(key).sum()) % (x.size + 1)
    return x.ravel()[:count], np.int32(count)


def _each(function, x, dtype):
    return np.array([function(item) for item in x.ravel().tolist()], dtype).reshape(x.shape)


BUILTINS = {
    "ADD": _exact(_broadcasting(np.add)),
    "SUB": _exact(_broadcasting(np.subtract)),
    "MUL": _exact(_broadcasting(np.multiply)),
    "SUM": _exact(lambda x, axis: x.sum(int(axis[0]))),
    "MAXIMUM": _broadcasting(np.maximum),
    "MINIMUM": _broadcasting(np.minimum),
    "GREATER": _broadcasting(np.greater),
    "EQUAL": _broadcasting(np.equal),
    "SELECT_V2": _broadcasting(np.where),
    "ABS": np.abs,
    "NEG": np.negative,
    "RELU": lambda x: np.maximum(x, 0),
    "LOGICAL_NOT": np.logical_not,
    "CAST": lambda x: x,
    "SHAPE": lambda x: list(x.shape),
    "FILL": lambda shape, value: np.full(shape, value, value.dtype),
    "RESHAPE": lambda x, shape: x.reshape(shape),
    "EXPAND_DIMS": lambda x, axis: np.expand_dims(x, int(axis)),
    "TRANSPOSE": np.transpose,
    "CONCATENATION": lambda *parts, axis: np.concatenate(parts, axis),
    "GATHER": lambda x, indices, axis: np.take(x, indices, axis),
    "UNPACK": lambda x, num, axis: tuple(np.moveaxis(x, axis, 0)),
    "WHERE": np.argwhere,
    "UNIQUE": _unique,
}
FUNCTIONS = {
    "Reverse": reverse,
    "Swap": lambda x, y: (reverse(y), reverse(x)),
    "Twice": lambda x: np.concatenate([x, reverse(x)]),
    "Shift": lambda x, *, by: x + x.dtype.type(by),
    "Pick": pick,
    "Lengths": lambda x: _each(len, x, np.int32),
    "Spell": lambda x: _each(lambda number: b"%d" % number, x, object),
}


class Evaluation:
    """Runs graphs as one Session would. `calls` is the state of the `Tally` nodes."""

    def __init__(self, calls=(), failing=False):
        self.calls, self.failing = Counter(calls), failing

    def run(self, graph, arrays):
        values = {tensor: tensor.value for tensor in graph.tensors()}
        values.update(zip(graph.inputs, arrays, strict=True))
        for node in graph.nodes:
            results = self._node(node, [values[tensor] for tensor in node.inputs])
            results = results if isinstance(results, tuple) else (results,)
            for tensor, result in zip(node.outputs, results, strict=True):
                value = np.asarray(result, object if tensor.dtype == "string" else None)
                values[tensor] = value.astype(numpy_dtype(tensor.dtype))
                check_size(tensor.dtype, value.shape)
                assert value.ndim == tensor.rank, f"the generator declared {node} wrongly"
        return [values[tensor] for tensor in graph.outputs]

    def _node(self, node, operands):
        if node.op == "IF":
            return tuple(self.run(node.subgraphs[0 if operands[0].item() else 1], operands[1:]))
        if node.op == "WHILE":
            condition, body = node.subgraphs
            while self.run(condition, operands)[0]:
                operands = self.run(body, operands)
            return tuple(operands)
        if node.op in BUILTINS:
            return BUILTINS[node.op](*operands, **node.options)
        function = node.op.partition("_")[0]
        if function == "Tally":
            self.calls[node] += 1
            return operands[0] + self.calls[node]
        if function == "Check":
            if self.failing:
                raise Failed
            return operands[0]
        return FUNCTIONS[function](*operands, **node.options)
