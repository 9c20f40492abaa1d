"""The OpenCL provider."""

from __future__ import annotations

import math
from collections.abc import Iterable
from pathlib import Path
from typing import cast

import numpy as np

from ....spec.errors import KernelError
from ....spec.model import Node
from ....spec.target import identifier
from ....spec.tensor import TensorSpec
from ...planning.graph import Graph, Group, Subgraph
from ..provider import DeviceKernel, Provider
from .custom import Custom, ShapeRule
from .device import MAX_ELEMENTS, Device
from .elementwise import Fused
from .formulas import activation, is_elementwise
from .layers import CLAMPS, Layer, is_layer, operands


class OpenCL(Provider):
    """Runs float32 layers, fused elementwise ops, and custom ops written in OpenCL C.

    Args:
        device: The device's number, or part of its name. Default: a GPU, if there is one.
        source: A `.cl` file. Each kernel in it serves the custom op of the same name.

    Raises:
        KernelError: pyopencl or the device is missing, or `source` does not compile.
        OSError: `source` cannot be read.

    Example:
        session = nnpkg.Session("model.tflite", providers=[nnpkg.providers.OpenCL()])
    """

    name = "opencl"

    def __init__(self, device: str | int = "", source: str | Path | None = None) -> None:
        self.memory = self._device = Device(str(device))
        self._custom: dict[str, tuple[str, ShapeRule | None]] = {}
        if source:
            text = Path(source).read_text(encoding="utf-8-sig")
            for name in self._kernel_names(text):
                self.register(name, text)

    def _kernel_names(self, source: str) -> list[str]:
        return list(filter(None, self._device.program(source).kernel_names.split(";")))

    def register(self, op: str, source: str, shape: ShapeRule | None = None) -> None:
        """Adds a custom op that is written in OpenCL C.

        Args:
            op: The op's name in the model.
            source: Source text with a kernel of that name. The kernel takes the inputs' buffers,
                the outputs' buffers, and then numeric options by name. It runs once for each
                element of the first output.
            shape: Takes a `TensorSpec` for each input and options by keyword, and returns one
                for each output. It is needed only if the model's inputs are resized.

        Raises:
            KernelError: The source does not compile or lacks the kernel, or the op has one already.
        """
        if identifier(op) in self._custom:
            raise KernelError(f"{op} already has OpenCL source.")
        if identifier(op) not in self._kernel_names(source):
            raise KernelError(f"The source has no `__kernel void {identifier(op)}`.")
        self._custom[identifier(op)] = source, shape

    def _holds(self, tensor: TensorSpec) -> bool:
        count = math.prod(tensor.shape)
        return count <= MAX_ELEMENTS and count * 4 <= self._device.max_buffer_bytes

    def _takes(self, node: Node, graph: Graph) -> bool:
        if node.custom:
            return identifier(node.op) in self._custom
        tensors = [tensor for tensor in (*operands(node), *node.outputs) if tensor]
        if (
            len(node.outputs) != 1
            or activation(node) not in CLAMPS
            or not all(t.dtype == np.float32 and self._holds(t) for t in tensors)
            or not all(map(cast(Subgraph, graph).has_dense_data, tensors))
        ):
            return False
        if is_elementwise(node):
            return self._device.takes_arguments(len(tensors), 1)
        return is_layer(node, self._device)

    def get_capability(self, graph: Graph) -> Iterable[Node]:
        return [
            n
            for n in graph.nodes
            if self._takes(n, graph) and not cast(Subgraph, graph).has_effects(n)
        ]

    def kernel(self, node: Node) -> DeviceKernel | None:
        if node.custom:
            return Custom(self._device, node, *self._custom[identifier(node.op)])
        return None if is_elementwise(node) else Layer(self._device, node)

    def compile(self, group: Group) -> DeviceKernel:
        return Fused(self._device, group)
