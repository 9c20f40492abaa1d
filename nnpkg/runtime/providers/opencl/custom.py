"""A custom op that the user wrote in OpenCL C."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ....spec.errors import KernelError
from ....spec.model import Node
from ....spec.target import identifier
from ....spec.tensor import Shape, TensorSpec, dtype_name
from .device import Device, Launch

_TYPES = {
    "char": "int8", "uchar": "uint8", "short": "int16", "ushort": "uint16", "int": "int32",
    "uint": "uint32", "long": "int64", "ulong": "uint64", "half": "float16", "float": "float32",
    "double": "float64",
}  # fmt: skip
ShapeRule = Callable[..., Any]


def _scalar(name: str, kind: str, value: object) -> Any:
    """An option as the kernel's argument, which must be able to hold it."""
    if kind not in _TYPES or not isinstance(value, int | float):
        raise KernelError(f"its argument '{name}' is no number among the node's options.")
    dtype = np.dtype(_TYPES[kind])
    if dtype.kind != "f" and (value % 1 or not np.iinfo(dtype).min <= value <= np.iinfo(dtype).max):
        raise KernelError(f"its argument '{name}' is {kind}, which cannot hold the option {value}.")
    return dtype.type(value)


class Custom:
    def __init__(self, device: Device, node: Node, source: str, rule: ShapeRule | None) -> None:
        self.device, self.node, self.source, self.rule = device, node, source, rule

    def _shapes(self, inputs: Sequence[TensorSpec | None]) -> list[Shape]:
        node = self.node
        if self.rule:
            result = self.rule(*inputs, **node.options)
            return [
                spec.shape for spec in (result if isinstance(result, list | tuple) else [result])
            ]
        if any(now and spec and now.shape != spec.shape for now, spec in zip(inputs, node.inputs)):
            raise KernelError("its outputs' shapes are unknown after a resize; register a shape=.")
        return [spec.shape for spec in node.outputs]

    def prepare(self, inputs: Sequence[TensorSpec | None]) -> list[Shape]:
        node, shapes, info = self.node, self._shapes(inputs), self.device.cl.kernel_arg_info
        items = math.prod(shapes[0]) if shapes else 1
        self.kernel = launch = Launch(self.device, self.source, identifier(node.op), items, None)
        tensors, buffers = [*node.inputs, *node.outputs], 0
        for at in range(launch.kernel.num_args):
            name, kind = (
                launch.kernel.get_arg_info(at, key) for key in (info.NAME, info.TYPE_NAME)
            )
            if "*" in kind:
                if launch.scalars:
                    raise KernelError(f"its buffer '{name}' must come before the options.")
                dtype = _TYPES.get(kind.rstrip("* "))
                buffers += 1
                tensor = tensors[at] if at < len(tensors) else None
                found = dtype_name(tensor.dtype).replace("bool", "uint8") if tensor else dtype
                if dtype and found != dtype:
                    raise KernelError(
                        f"its argument '{name}' is {kind}, and the tensor is {found}."
                    )
            else:
                launch.scalars.append(_scalar(name, kind, node.options.get(name)))
        if buffers != len(tensors):
            raise KernelError(
                f"it takes {buffers} buffers, and the node has {len(tensors)} tensors."
            )
        size = buffers * self.device.pointer_bytes + sum(value.nbytes for value in launch.scalars)
        if size > self.device.max_argument_bytes:
            raise KernelError(
                f"its arguments take {size} bytes, and the device allows "
                f"{self.device.max_argument_bytes}. Use a kernel for the CPU."
            )
        return shapes

    def launch(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        self.kernel([*inputs, *outputs])
