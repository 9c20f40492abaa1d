"""Shapes and arguments for the static kernels in layers.cl."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from ...spec.errors import KernelError
from ...spec.model import Node
from ...spec.tensor import Shape, TensorSpec
from .device import Device, Launch
from .elementwise import activation

CLAMPS = {
    "NONE": (-math.inf, math.inf), "RELU": (0.0, math.inf), "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
}  # fmt: skip
_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_POOLS = ("AVERAGE_POOL_2D", "MAX_POOL_2D")
_COPIES = ("RESHAPE", "SQUEEZE")


@cache
def _source() -> str:
    return Path(__file__).with_name("layers.cl").read_text()


def operands(node: Node) -> Sequence[TensorSpec | None]:
    """The inputs that the kernel reads: RESHAPE's second is a shape."""
    return node.inputs[:1] if node.op in _COPIES else node.inputs


def _measure(node: Node, inputs: Sequence[TensorSpec | None]) -> tuple[Shape, int, Sequence[Any]]:
    """The output's shape, the number of work items, and the scalars. ValueError if unfit."""
    x, w, bias = (spec.shape if spec else None for spec in (*inputs, None, None, None)[:3])
    options, clamp = node.options, CLAMPS[activation(node)]
    if not x or (node.op in _WEIGHTED and not (w and min(w))):
        raise ValueError("an operand is missing or empty")
    if node.op in _COPIES:
        shape = node.outputs[0].shape
        if math.prod(shape) != math.prod(x):
            raise ValueError("it cannot follow a resize")
        return shape, math.prod(shape), ()
    if node.op == "SOFTMAX":
        return x, math.prod(x[:-1]), (x[-1], float(options["beta"]))
    if node.op == "FULLY_CONNECTED":
        units, depth = w or ()
        shape = (*x[:-1], units) if options.get("keep_num_dims") else (math.prod(x) // depth, units)
        fits = math.prod(shape) * depth == math.prod(x) * units
        fits &= options.get("weights_format", "DEFAULT") == "DEFAULT"
        scalars: Sequence[Any] = (depth, units, *clamp)
    else:
        batch, height, width, depth = x
        if w and node.op in _WEIGHTED:
            first, filter_h, filter_w, last = w
            units = first if node.op == "CONV_2D" else last
            fits = last == depth if node.op == "CONV_2D" else first == 1 and not last % depth
        else:
            filter_h, filter_w = options["filter_height"], options["filter_width"]
            units, fits = depth, True
        strides = options["stride_h"], options["stride_w"]
        spreads = options.get("dilation_h_factor", 1), options.get("dilation_w_factor", 1)
        sizes, pads = [], []
        for size, taps, stride, spread in zip(
            (height, width), (filter_h, filter_w), strides, spreads
        ):
            reach = (taps - 1) * spread + 1
            sizes.append(-(-(size - (reach - 1) * (options["padding"] == "VALID")) // stride))
            pads.append(max(0, (sizes[-1] - 1) * stride + reach - size) // 2)
            fits &= spread > 0 and sizes[-1] > 0 and reach < 1 << 15
        shape = (batch, *sizes, units)
        scalars = (*x[1:], *shape[1:], filter_h, filter_w, *strides, *spreads, *pads, *clamp)
    if not fits or (bias is not None and math.prod(bias) != units) or math.prod(x) >= 1 << 31:
        raise ValueError("the shapes of its operands do not fit each other")
    return shape, math.prod(shape), scalars


def is_layer(node: Node) -> bool:
    if node.op not in (*_WEIGHTED, *_POOLS, *_COPIES, "SOFTMAX"):
        return False
    tensors = [tensor for tensor in (*node.inputs, *node.outputs) if tensor]
    if node.op in _COPIES and (
        any(-1 in tensor.shape_signature for tensor in tensors)
        or any(tensor and tensor.value is None for tensor in node.inputs[1:])
    ):
        return False
    try:
        _measure(node, node.inputs)
    except (ValueError, KeyError, ZeroDivisionError):
        return False
    return True


class Layer:
    def __init__(self, device: Device, node: Node) -> None:
        self.device, self.node = device, node

    def prepare(self, inputs: Sequence[TensorSpec | None]) -> list[Shape]:
        try:
            shape, items, scalars = _measure(self.node, inputs)
        except ValueError as error:
            raise KernelError(f"{error}.") from None
        name = "COPY" if self.node.op in _COPIES else self.node.op
        self.kernel = Launch(self.device, _source(), name, items, scalars)
        return [shape]

    def launch(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self.kernel([*(*inputs, None)[: 3 if self.node.op in _WEIGHTED else 1], *outputs])
