"""Each builtin node has the inputs and outputs that the engine uses without looking."""

from __future__ import annotations

import numpy as np

from ..builtin_ops import CODES
from ..tensor import Array
from .checker import Checker, by_code

_NONE = 1 << 30
# The first input that may be omitted.
FIRST_OPTIONAL = by_code(
    _NONE,
    {
        "CUSTOM": 0,
        "LSTM UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_LSTM": 1,
        "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED CONV_3D BATCH_MATMUL": 2,
        "PAD PADV2 MIRROR_PAD": 2,
        "SVDF TRANSPOSE_CONV CONV_3D_TRANSPOSE SLICE": 3,
        "STRIDED_SLICE": 4,
        "BIDIRECTIONAL_SEQUENCE_RNN": 9,
    },
)
# XNNPACK reads some inputs before anything counts them.
LEAST_INPUTS = by_code(
    1,
    {
        "CUSTOM CALL_ONCE HASHTABLE VAR_HANDLE WHILE": 0,
        "STABLEHLO_IOTA STABLEHLO_WHILE STABLEHLO_CUSTOM_CALL": 0,
        "ADD MUL SUB DIV PRELU MAXIMUM MINIMUM POW SQUARED_DIFFERENCE": 2,
        "CONV_2D FULLY_CONNECTED BATCH_MATMUL RESIZE_BILINEAR PAD TRANSPOSE SPLIT EXPAND_DIMS": 2,
        "MEAN SUM REDUCE_MAX REDUCE_MIN": 2,
        "DEPTHWISE_CONV_2D SLICE TRANSPOSE_CONV": 3,
        "STRIDED_SLICE": 4,
    },
)
LEAST_OUTPUTS = by_code(
    1,
    {
        "CUSTOM CALL_ONCE HASHTABLE_IMPORT ASSIGN_VARIABLE IF WHILE": 0,
        "STABLEHLO_COMPOSITE STABLEHLO_WHILE STABLEHLO_CASE STABLEHLO_CUSTOM_CALL": 0,
    },
)
# The ops that hand their inputs to subgraphs, and the first input that they hand on.
_FIRST_ARGUMENT = {CODES["IF"]: 1, CODES["STABLEHLO_CASE"]: 1, CODES["STABLEHLO_COMPOSITE"]: 0}
# An LSTM may do without its input gate, but not with half of it: the weights, and their bias.
_INPUT_GATES = {
    CODES["LSTM"]: [(1, 12)],
    CODES["UNIDIRECTIONAL_SEQUENCE_LSTM"]: [(1, 12)],
    CODES["BIDIRECTIONAL_SEQUENCE_LSTM"]: [(1, 12), (18, 29)],
}


def check_operands(checker: Checker) -> None:
    codes = checker.model.node_builtins
    if np.count_nonzero(omitted := checker.reads.indices < 0):
        _check_omitted(checker, omitted)
    checker.report(
        checker.reads.lengths < LEAST_INPUTS[codes],
        "model-operand",
        lambda row: f"{checker.node(row)} needs at least {LEAST_INPUTS[codes[row]]} inputs",
    )
    checker.report(
        checker.writes.lengths < LEAST_OUTPUTS[codes],
        "model-operand",
        lambda row: f"{checker.node(row)} has no outputs",
    )


def _check_omitted(checker: Checker, omitted: Array) -> None:
    model, nodes = checker.model, checker.reads.owners
    codes = model.node_builtins[nodes]
    slots = np.arange(len(nodes)) - model.node_inputs.bounds[nodes]
    needed = slots < FIRST_OPTIONAL[codes]
    for code in _INPUT_GATES.keys() & checker.used_codes:
        for weights, bias in _INPUT_GATES[code]:
            biases = np.flatnonzero((codes == code) & (slots == bias))
            needed[biases] = ~omitted[biases - (bias - weights)]
    if _FIRST_ARGUMENT.keys() & checker.used_codes:
        used = checker.among(checker.reads.rows[~omitted], checker.outputs.rows)
        for at in np.flatnonzero(omitted & np.isin(codes, list(_FIRST_ARGUMENT))).tolist():
            argument = int(slots[at]) - _FIRST_ARGUMENT[codes[at]]
            needed[at] = argument < 0 or any(
                _uses_argument(checker, graph, argument, used)
                for graph in checker.calls.get(nodes[at], ())
            )
    checker.report(
        omitted & needed,
        "model-operand",
        lambda at: f"{checker.node(nodes[at])} omits input {slots[at]}, which it needs",
    )


def _uses_argument(checker: Checker, graph: int, argument: int, used: Array) -> bool:
    if not 0 <= graph < checker.model.num_subgraphs or argument >= checker.inputs.lengths[graph]:
        return True
    return bool(used[checker.inputs.rows[checker.model.graph_inputs.bounds[graph] + argument]])
