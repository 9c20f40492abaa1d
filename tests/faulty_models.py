"""Ways to harm `chain("NEG", "ABS")`, each with the finding code that it gets."""

import numpy as np


def edit(part, **fields):
    return lambda model: vars(part(model)).update(fields)


def node(at=0, **fields):
    return edit(lambda model: model.model.subgraphs[0].operators[at], **fields)


def tensor(at=0, **fields):
    return edit(lambda model: model.model.subgraphs[0].tensors[at], **fields)


def short_buffer(model):
    index = model.const([1, 2])
    model.graph.tensors[index].shape = [3]


def pool(model, **options):
    x = model.const(np.ones((1, 2, 2, 1)))
    model.output(model.builtin("MAX_POOL_2D", [x], table="Pool2DOptions", **options))


MODEL_FAULTS = [
    ("model-version", edit(lambda m: m.model, version=2)),
    ("model-empty", edit(lambda m: m.model, subgraphs=[])),
    ("model-index", node(inputs=[9])),
    ("model-index", node(outputs=[-1])),
    ("model-index", node(opcodeIndex=5)),
    ("model-index", tensor(buffer=7)),
    ("model-index", edit(lambda m: m.graph, outputs=[99])),
    ("model-index", lambda m: m.signature("s", {"x": 50}, {"y": 2})),
    ("model-type", tensor(type=99)),
    ("model-op", edit(lambda m: m.model.operatorCodes[0], builtinCode=9999)),
    ("model-shape", tensor(shape=[-3])),
    ("model-shape", tensor(shape=[2**30] * 3)),
    ("model-buffer", short_buffer),
    ("model-quantization", lambda m: m.tensor((2, 2), "int8", quant=([1, 2, 3], [0, 0, 0]))),
    ("model-order", lambda m: m.graph.operators.reverse()),
    ("model-order", lambda m: m.output(m.tensor())),
    ("model-order", node(1, outputs=[1])),
    ("model-operand", node(inputs=[-1])),
    ("model-operand", node(inputs=[])),
    ("model-operand", lambda m: m.output(m.builtin("BATCH_MATMUL", [0]))),
    ("model-operand", lambda m: m.output(m.builtin("STRIDED_SLICE", [0, 0, 0]))),
    ("model-index", edit(lambda m: m.graph, name="VALIDATION:main")),
    ("model-options", pool),
    ("engine-refuses", edit(lambda m: m.model.operatorCodes[0], version=99)),
    ("engine-refuses", lambda m: m.output(m.builtin("ADD", [0, m.const([1, 2, 3])]))),
]
