"""Takes float32 ABS and NEG nodes, and runs them with native kernels."""

from pathlib import Path

import nnpkg
from nnpkg.providers import Graph, Provider


class Sample(Provider):
    name = "sample"

    def __init__(self) -> None:
        # A real provider would ship a .so from `nnpkg build --shared`, and need no compiler.
        kernels = nnpkg.Registry().load(Path(__file__).with_name("kernels.c"))
        self.kernels = {kernel.id: kernel for kernel in kernels}

    def get_capability(self, graph: Graph) -> list[nnpkg.Node]:
        return [
            node
            for node in graph.nodes
            if not node.custom and node.op in self.kernels and node.outputs[0].dtype == "float32"
        ]

    def kernel(self, node: nnpkg.Node) -> nnpkg.Kernel:
        return self.kernels[node.op]
