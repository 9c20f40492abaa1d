"""Fuses a group of elementwise float ops into generated source."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...spec.model import Node
from ...spec.tensor import Shape, TensorSpec
from ..graph import Group
from .device import Device, Launch

EXPRESSIONS = {
    "ADD": "{0} + {1}", "SUB": "{0} - {1}", "MUL": "{0} * {1}", "DIV": "{0} / {1}",
    "MAXIMUM": "fmax({0}, {1})", "MINIMUM": "fmin({0}, {1})", "POW": "pow({0}, {1})",
    "SQUARED_DIFFERENCE": "({0} - {1}) * ({0} - {1})", "PRELU": "{0} >= 0 ? {0} : {0} * {1}",
    "ABS": "fabs({0})", "NEG": "-{0}", "SQUARE": "{0} * {0}", "SQRT": "sqrt({0})",
    "RSQRT": "1 / sqrt({0})", "EXP": "exp({0})", "LOG": "log({0})", "SIN": "sin({0})",
    "COS": "cos({0})", "FLOOR": "floor({0})", "CEIL": "ceil({0})", "TANH": "tanh({0})",
    "LOGISTIC": "1 / (1 + exp(-{0}))", "RELU": "fmax({0}, 0.f)", "RELU6": "clamp({0}, 0.f, 6.f)",
    "RELU_N1_TO_1": "clamp({0}, -1.f, 1.f)", "ELU": "{0} >= 0 ? {0} : expm1({0})",
    "HARD_SWISH": "{0} * clamp({0} + 3, 0.f, 6.f) / 6",
    "LEAKY_RELU": "{0} >= 0 ? {0} : {0} * as_float({alpha}u)",
}  # fmt: skip


def activation(node: Node) -> str:
    return str(node.options.get("fused_activation_function", "NONE"))


def is_elementwise(node: Node) -> bool:
    formula = EXPRESSIONS.get(node.op, "")
    return bool(formula) and len(node.inputs) == 1 + ("{1}" in formula)


def _index(shape: Shape, whole: Shape) -> str:
    """Where element i of `whole` is in a tensor that broadcasts to it."""
    shape = (1,) * (len(whole) - len(shape)) + shape
    if shape == whole:
        return "i"
    terms = [
        f"i / {math.prod(whole[axis + 1 :])} % {size} * {math.prod(shape[axis + 1 :])}"
        for axis, size in enumerate(shape)
        if size > 1 and 0 not in whole
    ]
    return " + ".join(terms) or "0"


class Fused:
    """One launch for each shape among the outputs. Nothing else is written to memory."""

    def __init__(self, device: Device, group: Group) -> None:
        self.device, self.group = device, group

    def prepare(self, inputs: Sequence[TensorSpec | None]) -> list[Shape]:
        shapes = {spec.index: spec.shape for spec in inputs if spec}
        for node in self.group.nodes:
            operands = (shapes[tensor.index] for tensor in node.inputs if tensor)
            shapes[node.outputs[0].index] = np.broadcast_shapes(*operands)
        results = [shapes[tensor.index] for tensor in self.group.outputs]
        self.launches = [
            Launch(self.device, self._source(shapes, whole), "fused", math.prod(whole), ())
            for whole in dict.fromkeys(results)
        ]
        return results

    def _source(self, shapes: dict[int, Shape], whole: Shape) -> str:
        """Values are named by position, so that like groups share one program."""
        group = self.group
        stored = {t.index: at for at, t in enumerate(group.outputs) if shapes[t.index] == whole}
        needed = set(stored)
        for node in reversed(group.nodes):
            if node.outputs[0].index in needed:
                needed.update(tensor.index for tensor in node.inputs if tensor)
        names: dict[int, str] = {}
        lines: list[str] = []

        def define(index: int, expression: str) -> None:
            names[index] = f"v{len(lines)}"
            lines.append(f"const float {names[index]} = {expression};")

        for at, tensor in enumerate(group.inputs):
            if tensor.index in needed:
                define(tensor.index, f"x{at}[{_index(shapes[tensor.index], whole)}]")
        for node in group.nodes:
            if (result := node.outputs[0].index) in needed:
                operands = (names[tensor.index] for tensor in node.inputs if tensor)
                alpha = np.float32(node.options.get("alpha", 0)).view(np.uint32)
                define(result, EXPRESSIONS[node.op].format(*operands, alpha=alpha))
                if activation(node) != "NONE":
                    define(result, EXPRESSIONS[activation(node)].format(names[result]))
        lines += [f"y{at}[i] = {names[index]};" for index, at in stored.items()]
        buffers = [f"__global const float *x{at}" for at in range(len(group.inputs))]
        buffers += [f"__global float *y{at}" for at in range(len(group.outputs))]
        body = "\n  ".join(["const int i = get_global_id(0);", "if (i >= count) return;", *lines])
        return f"__kernel void fused({', '.join(buffers)}, int count) {{\n  {body}\n}}\n"

    def launch(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        for launch in self.launches:
            launch([*inputs, *outputs])
