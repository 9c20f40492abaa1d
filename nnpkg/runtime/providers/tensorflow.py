"""Running a Flex node in an installed TensorFlow, through the interface that all versions have."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Iterable
from typing import Any

import numpy as np

from ...spec.declaration import Declaration
from ...spec.errors import KernelError
from ...spec.model import Node
from ...spec.options import decode_options
from ...spec.tensor import Array, dtype_name
from ...spec.tensorflow_ops import FLEX, node_def_in
from ..kernels.function import FunctionKernel
from ..planning.flex_nodes import tensorflow_may_run
from ..planning.graph import Graph
from .engine import EngineProvider
from .sources import ProviderSource


class _Source(ProviderSource):
    last_resort = True


class TensorFlow(EngineProvider):
    """`tensorflow`: takes the pure Flex ops that are left when all other kernels have chosen."""

    name = "tensorflow"

    def __init__(self) -> None:
        if not importlib.util.find_spec("tensorflow"):
            raise KernelError("TensorFlow is not installed. Run pip install tensorflow.")

    def source(self) -> ProviderSource:
        return _Source(self)

    def get_capability(self, graph: Graph) -> Iterable[Node]:
        return list(filter(tensorflow_may_run, graph.nodes))

    def kernel(self, node: Node) -> Any:
        return FunctionKernel(Declaration(node.op), _OneOpGraph, dynamic=True)


class _OneOpGraph:
    def __init__(self, *, node: Node) -> None:
        tf = importlib.import_module("tensorflow").compat.v1
        graph = tf.Graph()
        with graph.as_default():
            inputs = [tf.placeholder(dtype_name(spec.dtype)) for spec in node.inputs if spec]
        definition = graph.as_graph_def()
        given = tf.NodeDef.FromString(node_def_in(node.op, decode_options(node.raw_options)))
        # Only the attributes come from the NodeDef. Its op and device could name anything.
        added = definition.node.add(
            name="op", op=node.op.removeprefix(FLEX), input=[x.name for x in inputs]
        )
        for key, value in given.attr.items():
            if value.HasField("func") or value.list.func:
                raise ValueError(f"its attribute '{key}' names a function")
            if not key.startswith("_"):
                added.attr[key].CopyFrom(value)
        with tf.Graph().as_default() as graph:
            try:
                tf.import_graph_def(definition, name="")
            except tf.errors.NotFoundError:  # Importing TensorFlow Text registers its ops.
                importlib.import_module("tensorflow_text")
                tf.import_graph_def(definition, name="")
        self._feeds = [x.name for x in inputs]
        self._fetches = graph.get_operation_by_name("op").outputs
        config = tf.ConfigProto(
            intra_op_parallelism_threads=node.threads,
            inter_op_parallelism_threads=-1,  # On the calling thread.
            device_count={"GPU": 0},
        )
        self._session, self._failure = tf.Session(graph=graph, config=config), tf.errors.OpError

    def __call__(self, *inputs: Array) -> tuple[Array, ...]:
        # TensorFlow may share an input's memory, which is the engine's and lasts for one call.
        feeds = {name: x.copy() for name, x in zip(self._feeds, inputs)}
        try:
            results = self._session.run(self._fetches, feeds)
        except self._failure as error:
            raise ValueError(error.message.rpartition("\nNode: 'op'")[2].strip()) from None
        return tuple(np.asarray(x, object if isinstance(x, bytes) else None) for x in results)
