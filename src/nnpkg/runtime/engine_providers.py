"""Providers whose nodes run inside the engine, and so need no kernel from us."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable
from typing import Any

from ..spec.errors import KernelError
from ..spec.model import Model, Node
from .bridge import Bridge
from .engine import GENAI_OPS, Engine, load_delegate
from .graph import Graph
from .plan import POOLING
from .provider import Provider
from .shared_library import SharedLibrary

_ENGINE_OPS = {
    "TFLite_Detection_PostProcess", "Mfcc", "AudioSpectrogram", "NumericVerify",
    "aeq.hadamard_rotation", *GENAI_OPS,
}  # fmt: skip


def engine_has(node: Node) -> bool:
    """Whether the engine has a kernel of its own for a custom node."""
    return node.op in _ENGINE_OPS and node.version == 1


def _xnnpack_has(node: Node) -> bool:
    if node.op in POOLING and len(node.raw_options) >= 24:
        _, *sizes, activation = struct.unpack_from("<6i", node.raw_options)
        return sizes[:2] == sizes[2:] and sizes[:2] != [1, 1] and not activation
    return node.op == "Convolution2DTransposeBias"


class EngineSide(Provider):
    """Claiming a node only keeps later suppliers off it."""

    def delegates(self) -> list[Any]:
        """New delegates to apply after the bridge."""
        return []


class CpuEngine(EngineSide):
    """`engine`: keeps with LiteRT and XNNPACK every node that they can run."""

    name = "engine"

    def get_capability(self, graph: Graph) -> Iterable[Node]:
        return [n for n in graph.nodes if not n.custom or engine_has(n) or _xnnpack_has(n)]


class VendorDelegate(EngineSide):
    """`delegate:path=LIBRARY[,key=value...]`: a TFLite external delegate."""

    name = "delegate"

    def __init__(self, path: str, **options: str) -> None:
        self._path = os.path.abspath(path) if os.path.exists(path) else path
        self._options = options
        self._survey: tuple[Model, list[list[int]]] | None = None
        if not SharedLibrary(self._path).symbol("tflite_plugin_create_delegate"):
            raise KernelError(f"{path} exports no tflite_plugin_create_delegate.")

    def delegates(self) -> list[Any]:
        return [load_delegate(self._path, self._options)]

    def get_capability(self, graph: Graph) -> Iterable[Node]:
        model = graph._model
        if not self._survey or self._survey[0] is not model:
            (delegate,), bridge = self.delegates(), Bridge(model, 1)
            bridge.survey(delegate._get_native_delegate_pointer())
            Engine(model, model.blob, [bridge], 1)
            self._survey = model, [bridge.surveyed(at) for at in range(model.num_subgraphs)]
        wanted = set(self._survey[1][graph._subgraph])
        return [node for node in graph.nodes if node.index in wanted]
