"""Execution providers: the interface, and finding one by name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from ...spec.errors import KernelError
from ...spec.model import Node
from ...spec.tensor import Array, TensorSpec
from ..planning.graph import Graph, Group


class DeviceMemory(Protocol):
    """A device's memory. Buffers are opaque to nnpkg, and are freed by being dropped.

    Calls take effect in the order in which they were made, kernel launches included.
    """

    def allocate(self, size: int) -> Any:
        """A buffer of `size` bytes, which may be 0."""

    def upload(self, buffer: Any, array: Array) -> None:
        """Copies a contiguous array in. The array is valid only during the call."""

    def download(self, buffer: Any, array: Array) -> None:
        """Waits for earlier work, and fills the array."""


class DeviceKernel(Protocol):
    """What a provider with `memory` returns from `kernel` and `compile`."""

    def prepare(self, inputs: Sequence[TensorSpec | None]) -> Sequence[Sequence[int]]:
        """Returns the outputs' shapes. Called again whenever an input's shape changes."""

    def launch(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Starts the work on buffers. It need not wait for it."""


class Provider:
    """Takes nodes away from the CPU engine. Override `get_capability`, and one of the others.

    Without `memory`, a kernel is what a Registry holds: a function, a class, or a
    Kernel from `Registry.load`. With it, a kernel is a DeviceKernel.
    """

    name = "provider"
    memory: DeviceMemory | None = None

    def get_capability(self, graph: Graph) -> Iterable[Node]:
        """The nodes that this provider takes. Called for each subgraph."""
        raise NotImplementedError(f"{type(self).__name__} has no get_capability")

    def kernel(self, node: Node) -> Any:
        """The kernel for one node, or None to have it grouped. Called in planning: be quick."""
        return None

    def compile(self, group: Group) -> Any:
        """The kernel for a connected group of the nodes that have none of their own."""
        raise NotImplementedError(f"it has no kernel for {group.nodes[0]}, and no compile")


class ProviderError(KernelError):
    """Tells a Session that may fall back which provider to drop."""

    def __init__(self, message: str, provider: object = None) -> None:
        super().__init__(message)
        self.provider = provider

    def __reduce__(self) -> tuple[Any, ...]:
        return KernelError, self.args  # A provider need not pickle.


@contextmanager
def blaming(provider: object, doing: str) -> Iterator[None]:
    try:
        yield
    except Exception as cause:
        name = provider if isinstance(provider, str) else getattr(provider, "name", provider)
        why = cause if isinstance(cause, KernelError) else f"{type(cause).__name__}: {cause}"
        raise ProviderError(f"The provider '{name}' failed {doing}: {why}", provider) from cause
