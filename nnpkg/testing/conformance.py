"""Checks a provider against the CPU engine, on generated graphs."""

from __future__ import annotations

import os
import warnings
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from ..runtime.planning.graph import Graph, Group
from ..runtime.providers.discovery import make_provider
from ..runtime.providers.engine import EngineProvider
from ..runtime.providers.provider import Provider
from ..runtime.session.options import Options
from ..runtime.session.package_runner import PackageRunner
from ..spec.errors import KernelError
from ..spec.model import Node
from ..spec.package import StrPath
from ..spec.tensor import Array, Shape, TensorSpec
from ..tools.arrays import random_inputs
from ..tools.compare import compare
from .model_writer import ModelWriter
from .opcheck import model_file

_UNARY = (
    "ABS",
    "NEG",
    "RELU",
    "RELU6",
    "RELU_N1_TO_1",
    "TANH",
    "LOGISTIC",
    "HARD_SWISH",
    "SIN",
    "COS",
)
_BINARY = {
    "ADD": "AddOptions",
    "SUB": "SubOptions",
    "MUL": "MulOptions",
    "MAXIMUM": "",
    "MINIMUM": "",
}
_LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "AVERAGE_POOL_2D", "MAX_POOL_2D", "FULLY_CONNECTED",
           "SOFTMAX", "PRELU")  # fmt: skip
# The engine's answer for NaN depends on where the NaN is, or on the processor.
_ERRATIC_ON_NAN = ("MAXIMUM", "MINIMUM", "DEPTHWISE_CONV_2D", "AVERAGE_POOL_2D", "MAX_POOL_2D")


class _RandomGraph:
    """Float tensors of rank 4, whose first dimension is free."""

    def __init__(self, random: np.random.Generator, avoided: Collection[str] = ()) -> None:
        self.random, self.writer, self.avoided = random, ModelWriter(), avoided
        self.shapes: dict[int, Shape] = {}
        shape = (1, self.pick(range(3, 9)), self.pick(range(3, 9)), self.pick((1, 3, 4, 8)))
        inputs = [self.value(shape) for _ in range(self.pick((1, 2)))]
        self.unread: set[int] = set()
        for _ in range(self.pick(range(4, 14))):
            self.grow(self.pick(list(self.shapes)[-4:]))
        outputs = sorted(self.unread | {self.pick(list(self.shapes)[len(inputs) :])})
        self.content = self.writer.finish(inputs, outputs)

    def pick(self, items: Any) -> Any:
        return items[self.random.integers(len(items))]

    def value(self, shape: Shape) -> int:
        index = self.writer.tensor(TensorSpec(shape, np.float32, shape_signature=(-1, *shape[1:])))
        self.shapes[index] = shape
        return index

    def constant(self, *shape: int, scale: float = 1) -> int:
        value = (self.random.uniform(-1, 1, shape) * scale).astype(np.float32)
        return self.writer.tensor(TensorSpec(shape, np.float32), value)

    def grow(self, x: int) -> None:
        family = self.pick((_UNARY, _BINARY, _BINARY, _LAYERS))
        op = self.pick([op for op in family if op not in self.avoided])
        shape = _, height, width, depth = self.shapes[x]
        inputs, table = [x], _BINARY.get(op, "")
        options: dict[str, Any] = {"fused_activation_function": self.pick((0, 0, 1, 2, 3))}
        if op in _BINARY:
            alike = [index for index, other in self.shapes.items() if other == shape]
            sizes = self.pick((None, None, (), (depth,), (height, 1, 1), (1, 1, width, depth)))
            inputs.insert(
                self.pick((0, 1)), self.pick(alike) if sizes is None else self.constant(*sizes)
            )
        elif op == "PRELU":
            inputs.append(self.constant(1, 1, depth))
        elif op == "SOFTMAX":
            table, options = "SoftmaxOptions", {"beta": 1.0}
        elif op == "FULLY_CONNECTED":
            units = self.pick((2, 5, 8))
            inputs += [
                self.constant(units, depth, scale=0.5),
                self.pick((-1, self.constant(units))),
            ]
            table, shape = "FullyConnectedOptions", (1, height, width, units)
            options["keep_num_dims"] = True
        elif op in _LAYERS:
            window = [self.pick(range(1, min(size, 3) + 1)) for size in (height, width)]
            strides, valid = [self.pick(range(1, size + 1)) for size in window], self.pick((0, 1))
            options.update(padding=valid, stride_h=strides[0], stride_w=strides[1])
            table, spread = "Pool2DOptions", 1
            if "POOL" in op:
                options.update(filter_height=window[0], filter_width=window[1])
            else:
                spread = 1 if valid else self.pick((1, 2))
                options.update(dilation_h_factor=spread, dilation_w_factor=spread)
                if op == "CONV_2D":
                    table, weights = "Conv2DOptions", (self.pick((1, 3, 4, 8)), *window, depth)
                    depth = weights[0]
                else:
                    options["depth_multiplier"] = self.pick((1, 1, 2))
                    depth *= options["depth_multiplier"]
                    table, weights = "DepthwiseConv2DOptions", (1, *window, depth)
                inputs += [self.constant(*weights, scale=0.3), self.constant(depth)]
            sides = zip((height, width), window, strides)
            shape = (1, *(-(-(n - valid * (k - 1)) // s) for n, k, s in sides), depth)
        result = self.value(shape)
        self.writer.builtin(op, inputs, result, table, **(options if table else {}))
        self.unread = self.unread - set(inputs) | {result}


class _Part(Provider):
    """Takes a random part of what another provider would, to put borders everywhere."""

    def __init__(self, whole: Provider, random: np.random.Generator) -> None:
        self.whole, self.random = whole, random
        self.name, self.memory = whole.name, whole.memory

    def get_capability(self, graph: Graph) -> Iterable[Node]:
        return [node for node in self.whole.get_capability(graph) if self.random.random() < 0.65]

    def kernel(self, node: Node) -> Any:
        return self.whole.kernel(node)

    def compile(self, group: Group) -> Any:
        return self.whole.compile(group)


def _plant_non_finite(array: Array, random: np.random.Generator) -> None:
    array.flat[random.integers(array.size, size=3)] = np.nan, np.inf, -np.inf


def _check(
    path: str, provider: Provider, label: str, tolerance: float, non_finite: bool = False
) -> int:
    with (
        PackageRunner(path, Options()) as engine,
        PackageRunner(path, Options(providers=[provider])) as session,
    ):
        for seed, free in enumerate((None, None, 3, None)):
            specs = [
                TensorSpec([free, *s.shape[1:]], s.dtype)
                if free and s.shape_signature[:1] == (-1,)
                else s
                for s in engine.interface().inputs
            ]
            inputs = random_inputs(specs, seed)
            inputs = [x * 2 - 1 if x.dtype.kind == "f" else x for x in inputs]
            for array in inputs if non_finite else ():
                _plant_non_finite(array, np.random.default_rng(seed))
            for at, (got, expected) in enumerate(zip(session.run(inputs), engine.run(inputs))):
                agree, detail = compare(got, expected, tolerance, tolerance)
                steps = [
                    s for plan in session.loader.plans for s in plan.steps if s.source.provider
                ]
                if not agree:
                    taken = ", ".join(str(step.node) for step in steps[:20])
                    raise KernelError(
                        f"The provider '{provider.name}' differs from the CPU engine on {label}, "
                        f"in run {seed}, output {at}: {detail}. It ran {taken}."
                    )
        return sum(
            len(s.members) for plan in session.loader.plans for s in plan.steps if s.source.provider
        )


def check_provider(
    provider: Provider | str,
    models: Sequence[StrPath] = (),
    *,
    graphs: int = 30,
    seed: int = 0,
    tolerance: float = 1e-4,
    non_finite: bool = False,
) -> int:
    """Checks that a provider gives the CPU engine's results, on generated graphs and your models.

    Each runs several times on random inputs, also after a resize. On every other generated
    graph the provider gets only a random part of the nodes that it asks for.

    Args:
        provider: A `Provider`, or its name and options as `Session` takes them.
        models: Paths of your own models or packages.
        graphs: How many float32 graphs to generate.
        seed: Chooses the graphs.
        tolerance: An element passes within `tolerance * (1 + abs(expected))`.
        non_finite: Adds as many graphs again, with NaN and infinities in their inputs.

    Returns:
        The number of nodes that the provider ran.

    Raises:
        KernelError: A result differs, or the provider failed or took no node.
        Error: One of `models` cannot be opened or run, as for `Session`.
    """
    whole, random = make_provider(provider), np.random.default_rng(seed)
    taken = sum(_check(os.fspath(path), whole, os.fspath(path), tolerance) for path in models)
    for number in range(graphs * (2 if non_finite else 1)):
        planted = number >= graphs
        part = (
            _Part(whole, random) if number % 2 and not isinstance(whole, EngineProvider) else whole
        )
        graph = _RandomGraph(random, _ERRATIC_ON_NAN if planted else ())
        with model_file(graph.content) as path, warnings.catch_warnings():
            # Many generated graphs have no op that the provider knows.
            warnings.filterwarnings("ignore", "The provider .* takes no node", RuntimeWarning)
            taken += _check(path, part, f"graph {number} of seed {seed}", tolerance, planted)
    if not taken:
        raise KernelError(f"The provider '{whole.name}' took no node. Give it models that suit it.")
    return taken
