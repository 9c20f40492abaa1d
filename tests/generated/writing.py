"""Writing graphs as a .tflite model."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from .graph import is_free, reachable
from .values import PACKED
from builder import Model

TABLES = {
    "ADD": "AddOptions",
    "SUB": "SubOptions",
    "MUL": "MulOptions",
    "DIV": "DivOptions",
    "SUM": "ReducerOptions",
    "CONCATENATION": "ConcatenationOptions",
    "GATHER": "GatherOptions",
    "UNPACK": "UnpackOptions",
    "SHAPE": "ShapeOptions",
    "UNIQUE": "UniqueOptions",
    "IF": "IfOptions",
    "WHILE": "WhileOptions",
    "LEAKY_RELU": "LeakyReluOptions",
    "SOFTMAX": "SoftmaxOptions",
    "FULLY_CONNECTED": "FullyConnectedOptions",
    "CONV_2D": "Conv2DOptions",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions",
    "AVERAGE_POOL_2D": "Pool2DOptions",
    "MAX_POOL_2D": "Pool2DOptions",
}
CALLED = {
    "IF": ("thenSubgraphIndex", "elseSubgraphIndex"),
    "WHILE": ("condSubgraphIndex", "bodySubgraphIndex"),
}


def write_model(main, signatures):
    """Each graph in `signatures` gets one under its name, with inputs `in0`... and `out0`..."""
    model, graphs = Model(), reachable([main, *signatures])
    for graph in graphs:
        if graph is not main:
            model.subgraph(graph.name)
        index = {tensor: _write_tensor(model, tensor) for tensor in graph.tensors()}
        model.graph.inputs = [index[tensor] for tensor in graph.inputs]
        model.output(*(index[tensor] for tensor in graph.outputs))
        for node in graph.nodes:
            operands = [index[t] for t in node.inputs], [index[t] for t in node.outputs]
            if node.op.isupper():
                model.builtin(node.op, *operands, TABLES.get(node.op), **_options(node, graphs))
            else:
                model.custom(node.op, *operands, node.options or b"")
        if graph in signatures:
            model.signature(
                graph.name,
                {f"in{at}": index[tensor] for at, tensor in enumerate(graph.inputs)},
                {f"out{at}": index[tensor] for at, tensor in enumerate(graph.outputs)},
            )
    return model


def _options(node, graphs):
    options = dict(node.options)
    options.update(zip(CALLED.get(node.op, ()), map(graphs.index, node.subgraphs)))
    if activation := options.pop("activation", None):
        options["fusedActivationFunction"] = getattr(schema.ActivationFunctionType, activation)
    if node.op == "SHAPE":
        options["outType"] = schema.TensorType.INT32
    return options


def _write_tensor(model, tensor):
    shape = [-1 if is_free(size) else size for size in tensor.shape]
    index = model.tensor(shape, tensor.dtype, tensor.name)
    if tensor.value is not None:
        model.graph.tensors[index].buffer = len(model.model.buffers)
        model.model.buffers.append(schema.BufferT(data=np.frombuffer(_stored(tensor), np.uint8)))
    return index


def _stored(tensor):
    flat = tensor.value.ravel()
    if tensor.dtype == "string":
        offsets = 4 * (flat.size + 2) + np.cumsum([0, *map(len, flat)])
        return np.int32([flat.size, *offsets]).tobytes() + b"".join(flat)
    if tensor.dtype in PACKED:
        width = int(tensor.dtype[-1])
        bits = np.unpackbits(flat.view(np.uint8)[:, None], axis=1, count=width, bitorder="little")
        return np.packbits(bits, bitorder="little").tobytes()
    return flat.tobytes()
