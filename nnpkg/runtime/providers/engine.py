"""Providers whose nodes run inside the engine, and so need no kernel from us."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any, cast

from ...spec.errors import Error, KernelError, ProviderError
from ...spec.model import Model, Node
from ..engine import extension
from ..engine.delegate import native_delegate
from ..engine.interpreter import Engine, delegate_pointer, load_delegate
from ..planning.engine_ops import engine_has, xnnpack_has
from ..planning.graph import Graph, Subgraph
from ..planning.plan import Claims, Step
from .provider import Provider
from .sources import ProviderSource


class _EngineSource(ProviderSource):
    def take(self, claims: Claims, graph: Subgraph, node: Node) -> None:
        """This only keeps later sources off the node."""
        claims.take(Step(node, (node.index,), self, "claimed"))


class EngineProvider(Provider):
    """One of ours, which brings its own source."""

    def source(self) -> ProviderSource:
        return _EngineSource(self)


class CpuEngine(EngineProvider):
    """`engine`: keeps with LiteRT and XNNPACK every node that they can run."""

    name = "engine"

    def get_capability(self, graph: Graph) -> Iterable[Node]:
        return [n for n in graph.nodes if not n.custom or engine_has(n) or xnnpack_has(n)]


class _VendorSource(_EngineSource):
    provider: VendorDelegate
    holds_addresses = True

    def delegates(self) -> Sequence[Any]:
        return [self.provider.load()]

    def engine_error(self, message: str) -> Error:
        return ProviderError(f"The provider '{self.name}' failed: {message}.", self.provider)


class VendorDelegate(EngineProvider):
    """`delegate:path=LIBRARY[,key=value...]`: a TFLite external delegate."""

    name = "delegate"

    def __init__(self, path: str, **options: str) -> None:
        self._path = os.path.abspath(path) if os.path.exists(path) else path
        self._options = options
        self._survey: tuple[Model, list[tuple[int, ...]]] | None = None
        if not extension.Library(self._path).symbol("tflite_plugin_create_delegate"):
            raise KernelError(f"{path} exports no tflite_plugin_create_delegate.")

    def source(self) -> ProviderSource:
        return _VendorSource(self)

    def load(self) -> Any:
        return load_delegate(self._path, self._options)

    def get_capability(self, graph: Graph) -> Iterable[Node]:
        subgraph = cast(Subgraph, graph)
        model = subgraph.model
        if not self._survey or self._survey[0] is not model:
            theirs, ours = self.load(), native_delegate(model, 1)
            ours.survey(delegate_pointer(theirs))
            Engine(model, model.blob, [ours], 1)
            self._survey = model, [ours.surveyed(at) for at in range(model.num_subgraphs)]
        wanted = set(self._survey[1][subgraph.index])
        return [node for node in graph.nodes if node.index in wanted]
