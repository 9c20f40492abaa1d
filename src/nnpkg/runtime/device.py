"""Keeps tensors on a provider's device, and copies them only at its borders."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..spec.errors import KernelError
from ..spec.tensor import Array, TensorSpec
from .bridge import PYTHON_PREPARE, Memory
from .calls import Call
from .graph import Graph
from .lending import Lender
from .plan import Plan, Step
from .provider import DeviceKernel, Provider


class Transfer(NamedTuple):
    provider: str
    subgraph: int
    tensor: TensorSpec
    direction: str  # "upload" or "download" in each run, or "upload once".


class Residence:
    """Where the tensors around one device's steps in one subgraph live."""

    def __init__(self, provider: Provider, graph: Graph, steps: Sequence[Step]) -> None:
        assert provider.memory is not None
        self.name, self.memory, self.graph = provider.name, provider.memory, graph
        members = {member for step in steps for member in step.members}
        made = {t.index: t for step in steps for t in step.node.outputs}
        read = [{t.index: t for t in step.node.inputs if t} for step in steps]
        self.readers = Counter(index for tensors in read for index in tensors)
        outside = {i: t for tensors in read for i, t in tensors.items() if i not in made}
        self.constants = {i: t for i, t in outside.items() if graph.constant(t) is not None}
        self.uploads = {i: t for i, t in outside.items() if i not in self.constants}
        self.downloads = {i: t for i, t in made.items() if graph._leaves(t, members)}
        self.buffers: dict[int, tuple[int, Any]] = {}
        self.turn: Counter[int] = Counter()

    def transfers(self) -> Iterator[Transfer]:
        for direction, tensors in (
            ("upload once", self.constants),
            ("upload", self.uploads),
            ("download", self.downloads),
        ):
            for tensor in tensors.values():
                yield Transfer(self.name, self.graph._subgraph, tensor, direction)

    def buffer(self, tensor: TensorSpec, shape: Sequence[int]) -> Any:
        size = math.prod(shape) * tensor.dtype.itemsize
        if self.buffers.get(tensor.index, (-1,))[0] < size:
            buffer = self.memory.allocate(size)
            if tensor.index in self.constants:
                self.memory.upload(buffer, np.ascontiguousarray(self.graph.constant(tensor)))
            self.buffers[tensor.index] = size, buffer
        return self.buffers[tensor.index][1]

    def is_first_reader(self, index: int) -> bool:
        """Each reader runs once in a pass over the subgraph, in an order that the engine picks."""
        turn = self.turn[index]
        self.turn[index] = (turn + 1) % self.readers[index]
        return turn == 0


def residences(plan: Plan) -> dict[tuple[int, int], Residence]:
    """By the provider's id and the subgraph."""
    steps: dict[tuple[int, int], list[Step]] = {}
    for step in plan.steps:
        if step.provider and step.provider.memory is not None:
            steps.setdefault((id(step.provider), step.node.subgraph), []).append(step)
    return {
        key: Residence(own[0].provider, plan.graphs[key[1]], own)
        for key, own in steps.items()
        if own[0].provider
    }


class DeviceCall(Call):
    def __init__(self, step: Step, kernel: DeviceKernel, home: Residence, lender: Lender) -> None:
        super().__init__(step.node, None, lender)
        self.kernel, self.home, self.flags = kernel, home, PYTHON_PREPARE
        for at, tensor in enumerate(step.node.inputs):
            if tensor and home.graph._is_sparse(tensor):
                raise KernelError(
                    f"input {at} ('{tensor.name}') is a sparse tensor, which no kernel can take. "
                    "Convert the model with dense weights, or leave the node to the CPU engine."
                )
        self.forget()

    def prepare(self) -> None:
        inputs = self.current().inputs
        self.set_shapes([tuple(shape) for shape in self.kernel.prepare(inputs)])
        for tensor in inputs:
            if tensor and tensor.index in self.home.constants:
                self.home.buffer(tensor, tensor.shape)

    def eval_moved(self) -> None:
        node, home = self.node, self.home
        sources = list(zip(node.inputs, self.handle.inputs()))
        targets = [(tensor, self.handle.output(at)) for at, tensor in enumerate(node.outputs)]

        def buffers(pairs: Sequence[tuple[Any, Memory | None]]) -> list[Any]:
            return [memory and home.buffer(tensor, memory.shape) for tensor, memory in pairs]

        def views(pairs: Sequence[tuple[Any, Memory | None]], wanted: Any, out: bool) -> Any:
            lend = self.lender.lend
            return {t.index: lend(m, out) for t, m in pairs if m and t.index in wanted}

        self.inputs, self.outputs = buffers(sources), buffers(targets)
        self.uploads: dict[int, Array] = views(sources, home.uploads, False)
        self.downloads: dict[int, Array] = views(targets, home.downloads, True)
        self.eval()

    def eval(self) -> None:
        home = self.home
        for index, array in self.uploads.items():
            if home.is_first_reader(index):
                home.memory.upload(home.buffers[index][1], array)
        self.kernel.launch(self.inputs, self.outputs)
        for index, array in self.downloads.items():
            home.memory.download(home.buffers[index][1], array)

    def forget(self) -> None:
        self.uploads, self.downloads = {}, {}
        self.home.turn.clear()
