"""Calling an nnfw-style `eval(params, userdata)` that is written in Python."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..spec.model import Node
from ..spec.tensor import (
    Array,
    Quantization,
    TensorSpec,
    dtype_name,
)
from .binding import Unfit
from .bridge import Memory
from .calls import BorrowingCall
from .kernel import Kernel
from .lending import Lender, is_plain


class TensorInfo(NamedTuple):
    dtype: np.dtype[Any]
    rank: int
    dims: tuple[int, ...]
    quantization: Quantization | None


class Operand(NamedTuple):
    type: TensorInfo
    allocation: Array


class Params(NamedTuple):
    """nnfw_custom_kernel_params. An omitted input is None."""

    ninputs: int
    inputs: tuple[Operand | None, ...]
    noutputs: int
    outputs: tuple[Operand | None, ...]


class NnfwCall(BorrowingCall):
    def __init__(self, node: Node, kernel: Kernel, lender: Lender) -> None:
        super().__init__(node, kernel, lender)
        self.function = kernel._body
        self.reset()

    def reset(self) -> None:
        self.userdata = bytearray(self.node.raw_options)

    def borrow(self) -> None:
        def operand(spec: TensorSpec | None, memory: Memory | None, out: bool) -> Operand | None:
            if spec is None or memory is None:
                return None
            if not is_plain(memory):
                raise Unfit(f"the nnfw interface cannot pass {dtype_name(spec.dtype)} tensors")
            info = TensorInfo(spec.dtype, len(memory.shape), memory.shape, spec.quantization)
            return Operand(info, self.lender.lend(memory, out or memory.variable))

        node, handle = self.node, self.handle
        inputs = tuple(operand(*pair, False) for pair in zip(node.inputs, handle.inputs()))
        outputs = tuple(operand(s, handle.output(at), True) for at, s in enumerate(node.outputs))
        params = Params(len(inputs), inputs, len(outputs), outputs)
        operands = [operand for operand in inputs + outputs if operand]
        self.call = partial(self.function, params, self.userdata)
        self.watch([params, *filter(None, (inputs, outputs)), *operands, *(o[1] for o in operands)])

    def eval(self) -> None:
        self.call()
