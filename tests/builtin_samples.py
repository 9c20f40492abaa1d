"""A model of one node for each common builtin op, which the stock engine runs."""

from typing import NamedTuple

import numpy as np

from builder import Model


class Tensor(NamedTuple):
    """A graph input, an output or a variable. An array in its place is a constant."""

    dtype: str
    shape: tuple
    variable: bool = False


def f(*shape):
    return Tensor("float32", shape)


def i(*shape):
    return Tensor("int32", shape)


def b(*shape):
    return Tensor("bool", shape)


def state(*shape):
    return Tensor("float32", shape, True)


def w(*shape):
    return np.full(shape, 0.5, "f4")


def ints(*values):
    return np.int32(values)


V, M, IMAGE, CUBE = f(4), f(2, 2), f(1, 2, 2, 4), f(1, 2, 2, 2, 4)
ZERO, ONE, HALF = np.int32(0), np.int32(1), np.float32(0.5)
STRIDES = {"strideW": 1, "strideH": 1}
POOL = ("Pool2DOptions", {**STRIDES, "filterWidth": 2, "filterHeight": 2})
CONV_3D = ("Conv3DOptions", {**STRIDES, "strideD": 1})
TANH = {"fusedActivationFunction": 4}
# Input and recurrent weights, peepholes, biases, and a projection with its bias.
LSTM = [*[w(2, 2)] * 8, *[w(2)] * 7, w(2, 2), w(2)]
STATES = [state(2, 2), state(2, 2)]
RNN = [w(2, 2), w(2, 2), w(2), state(2, 2)]
SEQUENCE = f(2, 2, 2)

# The ops' names, inputs, outputs and, where they need them, options.
_GROUPS = [
    (
        "FLOOR LOGISTIC RELU RELU_N1_TO_1 RELU6 TANH EXP LOG_SOFTMAX NEG SIN LOG SQRT RSQRT SQUARE "
        "ZEROS_LIKE LEAKY_RELU ABS CEIL COS ELU ROUND HARD_SWISH GELU RELU_0_TO_1 SIGN SQUEEZE "
        "L2_NORMALIZATION SOFTMAX",
        [V], [V],
    ),
    (
        "ADD MUL SUB DIV PRELU MAXIMUM MINIMUM POW FLOOR_DIV FLOOR_MOD SQUARED_DIFFERENCE ATAN2 "
        "CONCATENATION STABLEHLO_ADD STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_MINIMUM",
        [V, w(4)], [V],
    ),
    ("ADD_N", [V, V, V], [V]),
    ("LESS LESS_EQUAL GREATER GREATER_EQUAL EQUAL NOT_EQUAL", [V, V], [b(4)]),
    ("LOGICAL_OR LOGICAL_AND", [b(4), b(4)], [b(4)]),
    ("LOGICAL_NOT", [b(4)], [b(4)]),
    ("BITWISE_XOR RIGHT_SHIFT STABLEHLO_AND STABLEHLO_SHIFT_LEFT", [i(4), i(4)], [i(4)]),
    ("CAST BITCAST", [V], [i(4)]),
    ("SHAPE", [V], [i(1)], "ShapeOptions", {"outType": 2}),
    ("RANK", [V], [i()]),
    ("WHERE", [b(4)], [Tensor("int64", (4, 1))]),
    ("UNIQUE", [V], [V, i(4)], "UniqueOptions", {"idxOutType": 2}),
    ("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", [IMAGE], [IMAGE], *POOL),
    ("LOCAL_RESPONSE_NORMALIZATION", [IMAGE], [IMAGE]),
    ("CONV_2D", [IMAGE, w(4, 1, 1, 4), w(4)], [IMAGE], "Conv2DOptions", STRIDES),
    ("DEPTHWISE_CONV_2D", [IMAGE, w(1, 1, 1, 4), w(4)], [IMAGE], "DepthwiseConv2DOptions",
     {**STRIDES, "depthMultiplier": 1}),
    ("TRANSPOSE_CONV", [ints(1, 2, 2, 4), w(4, 1, 1, 4), IMAGE, w(4)], [IMAGE],
     "TransposeConvOptions", STRIDES),
    ("CONV_3D", [CUBE, w(1, 1, 1, 4, 4), w(4)], [CUBE], *CONV_3D),
    ("CONV_3D_TRANSPOSE", [ints(1, 2, 2, 2, 4), w(1, 1, 1, 4, 4), CUBE, w(4)], [CUBE], *CONV_3D),
    ("FULLY_CONNECTED", [M, w(2, 2), w(2)], [M]),
    ("BATCH_MATMUL", [M, M], [M]),
    ("DEPTH_TO_SPACE", [IMAGE], [f(1, 4, 4, 1)], "DepthToSpaceOptions", {"blockSize": 2}),
    ("SPACE_TO_DEPTH", [IMAGE], [f(1, 1, 1, 16)], "SpaceToDepthOptions", {"blockSize": 2}),
    ("BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND", [IMAGE, ints(1, 1), ints((0, 0), (0, 0))], [IMAGE]),
    ("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", [IMAGE, ints(2, 2)], [IMAGE]),
    ("RESHAPE", [V, ints(2, 2)], [M], "ReshapeOptions", {"newShape": [2, 2]}),
    ("EXPAND_DIMS", [V, ZERO], [f(1, 4)]),
    ("PAD", [V, ints((1, 1))], [f(6)]),
    ("MIRROR_PAD", [V, ints((1, 1))], [f(6)], "MirrorPadOptions", {}),
    ("PADV2", [V, ints((1, 1)), HALF], [f(6)]),
    ("TRANSPOSE", [M, ints(1, 0)], [M]),
    ("MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN", [M, ints(0)], [f(2)]),
    ("REDUCE_ANY REDUCE_ALL", [b(2, 2), ints(0)], [b(2)]),
    ("ARG_MAX", [M, ZERO], [i(2)], "ArgMaxOptions", {"outputType": 2}),
    ("ARG_MIN", [M, ZERO], [i(2)], "ArgMinOptions", {"outputType": 2}),
    ("CUMSUM", [V, ZERO], [V]),
    ("REVERSE_V2", [V, ints(0)], [V]),
    ("REVERSE_SEQUENCE", [M, ints(1, 2)], [M], "ReverseSequenceOptions", {"seqDim": 1}),
    ("TILE", [V, ints(1)], [V]),
    ("BROADCAST_TO", [V, ints(2, 4)], [f(2, 4)]),
    ("BROADCAST_ARGS", [i(2), i(2)], [i(2)]),
    ("GATHER", [V, i(4)], [V]),
    ("GATHER_ND", [V, i(4, 1)], [V]),
    ("SCATTER_ND", [i(4, 1), V, ints(4)], [V]),
    ("EMBEDDING_LOOKUP", [i(2), M], [M]),
    ("EMBEDDING_LOOKUP_SPARSE", [i(2), i(2, 2), ints(2, 2), f(2), M], [M]),
    ("HASHTABLE_LOOKUP", [i(2), ints(0, 1), M], [M, Tensor("uint8", (2,))]),
    ("LSH_PROJECTION", [M, i(2), f(2)], [i(2)], "LSHProjectionOptions", {"type": 1}),
    ("SLICE", [V, ints(0), ints(2)], [f(2)]),
    ("STRIDED_SLICE", [V, ints(0), ints(2), ints(1)], [f(2)]),
    ("DYNAMIC_UPDATE_SLICE", [V, f(2), ints(1)], [V]),
    ("SPLIT", [ZERO, V], [f(2), f(2)], "SplitOptions", {"numSplits": 2}),
    ("SPLIT_V", [V, ints(2, 2), ZERO], [f(2), f(2)], "SplitVOptions", {"numSplits": 2}),
    ("PACK", [V, V], [f(2, 4)], "PackOptions", {"valuesCount": 2}),
    ("UNPACK", [M], [f(2), f(2)], "UnpackOptions", {"num": 2}),
    ("TOPK_V2", [V, ONE], [f(1), i(1)]),
    ("SELECT SELECT_V2", [b(4), V, V], [V]),
    ("SPARSE_TO_DENSE", [ints(1), ints(4), f(1), HALF], [V]),
    ("ONE_HOT", [i(2), ONE + 1, HALF, HALF], [M]),
    ("FILL", [ints(4), f()], [V]),
    ("RANGE", [ZERO, i(), ONE], [i(1)]),
    ("MATRIX_DIAG", [f(2)], [M]),
    ("MATRIX_SET_DIAG", [M, f(2)], [M]),
    ("SEGMENT_SUM", [M, ints(0, 1)], [M]),
    ("UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_MIN",
     [M, ints(0, 1), ints(2)], [M]),
    ("NON_MAX_SUPPRESSION_V4", [f(2, 4), f(2), ONE, HALF, HALF], [i(1), i()]),
    ("NON_MAX_SUPPRESSION_V5", [f(2, 4), f(2), ONE, HALF, HALF, HALF], [i(1), f(1), i()]),
    ("RFFT2D", [M, ints(2, 2)], [Tensor("complex64", (2, 2))]),
    ("IMAG REAL COMPLEX_ABS", [Tensor("complex64", (4,))], [V]),
    ("DEQUANTIZE", [Tensor("float16", (4,))], [V]),
    ("RANDOM_STANDARD_NORMAL RANDOM_UNIFORM", [ints(4)], [V], "RandomOptions", {"seed": 1}),
    ("MULTINOMIAL", [M, ONE], [i(2, 1)], "RandomOptions", {"seed": 1}),
    ("BUCKETIZE", [V], [i(4)], "BucketizeOptions", {"boundaries": [0.5]}),
    ("DILATE", [V, ints(2), HALF], [f(7)]),
    ("SVDF", [M, w(2, 2), w(2, 2), w(2), state(2, 4)], [M], "SVDFOptions", {"rank": 1}),
    ("RNN", [M, *RNN], [M]),
    ("UNIDIRECTIONAL_SEQUENCE_RNN", [SEQUENCE, *RNN], [SEQUENCE]),
    ("BIDIRECTIONAL_SEQUENCE_RNN", [SEQUENCE, *RNN, *RNN, None, None, None], [SEQUENCE] * 2),
    ("LSTM", [M, *LSTM, *STATES, *[None] * 4], [M], "LSTMOptions", TANH),
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", [SEQUENCE, *LSTM, *STATES, *[None] * 4], [SEQUENCE],
     "UnidirectionalSequenceLSTMOptions", TANH),
    ("BIDIRECTIONAL_SEQUENCE_LSTM", [SEQUENCE, *LSTM, *LSTM, *STATES, *STATES, *[None] * 9],
     [SEQUENCE] * 2, "BidirectionalSequenceLSTMOptions", TANH),
]  # fmt: skip
SAMPLES = {op: rest for names, *rest in _GROUPS for op in names.split()}


def sample(op):
    inputs, outputs, table, options = [*SAMPLES[op], None, {}][:4]
    model = Model()

    def add(operand):
        if operand is None:
            return -1
        if not isinstance(operand, Tensor):
            return model.const(operand, operand.dtype.name)
        if operand.variable:
            return model.tensor(operand.shape, operand.dtype, variable=True)
        return model.input(operand.shape, operand.dtype)

    operands = [add(operand) for operand in inputs]
    results = [model.tensor(output.shape, output.dtype) for output in outputs]
    model.builtin(op, operands, results, table, 2 if op == "BROADCAST_TO" else 1, **options)
    return model.output(*results)
