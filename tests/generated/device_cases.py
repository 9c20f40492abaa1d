"""Float32 graphs of the ops that a device provider takes, on NaN and infinities too.

The CPU engine gives their answers. An op that rounds in its own way feeds no other, since a
later FLOOR or SUB would make a small difference large.
"""

from math import prod
from random import Random

import numpy as np
from ai_edge_litert.schema_py_generated import Padding

from .builtin_moves import add_binary, add_unary
from .cases import Case, Run
from .evaluation import ACTIVATIONS
from .growing import Grower, Palette
from .values import random_array

FLOAT = ["float32"]
EXACT_UNARY = ["ABS", "NEG", "FLOOR", "CEIL", "RELU", "RELU6", "RELU_N1_TO_1", "SQUARE"]
ROUNDING_UNARY = [
    "SQRT",
    "RSQRT",
    "EXP",
    "LOG",
    "SIN",
    "COS",
    "TANH",
    "LOGISTIC",
    "ELU",
    "HARD_SWISH",
]


def _activation(g):
    return g.random.choice(["NONE", "NONE", *ACTIVATIONS])


def _last(g, result):
    g.usable.remove(result)
    g.graph.outputs.append(result)


def _without_nan(g, x, infinities=True):
    """For the ops on which the CPU engine has no single answer for NaN (docs/providers.md)."""
    probe = x if infinities else g.add("SUB", [x, x], (x.dtype, x.shape))
    keep = g.add("EQUAL", [probe, probe], ("bool", x.shape))
    g.usable.remove(keep)
    return g.add("SELECT_V2", [keep, x, g.constant(2, x.dtype)], (x.dtype, x.shape))


def exact_unary(g):
    add_unary(g, g.random.choice(EXACT_UNARY), g.pick(FLOAT))


def leaky(g):
    x = g.pick(FLOAT)
    if x.rank and g.random.random() < 0.5:
        slopes = g.random_constant("float32", [x.shape[-1] if x.fixed else 1])
        g.add("PRELU", [x, slopes], (x.dtype, x.shape))
    else:
        g.add("LEAKY_RELU", [x], (x.dtype, x.shape), alpha=g.random.choice([0.25, 2.0, -0.5]))


def exact_binary(g):
    op = g.random.choice(["ADD", "SUB", "MUL"] * 2 + ["MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"])
    options = {"activation": _activation(g)} if op in ("ADD", "SUB", "MUL") else {}
    add_binary(g, op, g.pick(FLOAT), **options)


def rounding(g):
    op = g.random.choice([*ROUNDING_UNARY, "DIV", "DIV", "POW", "SOFTMAX"])
    x = g.pick(FLOAT, range(op == "SOFTMAX", 5))
    if op == "SOFTMAX":
        _last(g, g.add(op, [x], (x.dtype, x.shape), beta=g.random.choice([1.0, 0.5])))
    elif op == "LOG":
        _last(g, add_unary(g, op, _without_nan(g, x, infinities=False)))
    elif op == "DIV":
        _last(g, add_binary(g, op, x, activation=_activation(g)))
    else:
        _last(g, (add_binary if op == "POW" else add_unary)(g, op, x))


def flatten(g):
    x = g.pick(FLOAT, such_that=lambda tensor: tensor.fixed)
    g.add("RESHAPE", [x, g.constant([1, prod(x.shape)])], (x.dtype, [1, prod(x.shape)]))


def fully_connected(g):
    x, units = g.pick(FLOAT, [2], lambda t: isinstance(t.shape[1], int)), g.random.randint(1, 4)
    weights = [g.random_constant("float32", shape) for shape in ([units, x.shape[1]], [units])]
    g.add(
        "FULLY_CONNECTED", [x, *weights], (x.dtype, [x.shape[0], units]), activation=_activation(g)
    )


def window(g):
    x = g.pick(FLOAT, [4], lambda tensor: all(isinstance(size, int) for size in tensor.shape[1:]))
    batch, *sides, channels = x.shape
    op = g.random.choice(["CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D"])
    if op in ("MAX_POOL_2D", "DEPTHWISE_CONV_2D"):
        # The engine pads a small depthwise window with zeros, which turn an infinity into NaN.
        x = _without_nan(g, x, infinities=op == "MAX_POOL_2D")
    padding = g.random.choice([Padding.SAME, Padding.VALID])
    spans = [g.random.randint(1, min(side, 3)) for side in sides]
    strides = [g.random.randint(1, 2) for _ in sides]
    options = {"padding": padding, "strideH": strides[0], "strideW": strides[1]}
    if padding == Padding.VALID:
        sides = [side - span + 1 for side, span in zip(sides, spans)]
    sides = [-(-side // stride) for side, stride in zip(sides, strides)]
    if op == "CONV_2D":
        depth = g.random.randint(1, 3)
        shapes = [depth, *spans, channels], [depth]
    elif op == "DEPTHWISE_CONV_2D":
        options["depthMultiplier"] = g.random.randint(1, 2)
        depth = channels * options["depthMultiplier"]
        shapes = [1, *spans, depth], [depth]
    else:
        options.update(filterHeight=spans[0], filterWidth=spans[1])
        depth, shapes = channels, []
    operands = [x, *(g.random_constant("float32", shape) for shape in shapes)]
    y = g.add(op, operands, (x.dtype, [batch, *sides, depth]), activation=_activation(g), **options)
    if op == "AVERAGE_POOL_2D":
        _last(g, y)


MOVES = [exact_unary, leaky, exact_binary, exact_binary, rounding, rounding, flatten]
MOVES += [fully_connected, window, window]


def device_case(seed):
    """Its runs have no `expected` yet."""
    random = Random(seed)
    palette = Palette(random, MOVES, FLOAT, [1, 2, 3, 4])
    batch = random.choice([1, 2, "n"])
    shape = random.choice([[batch, *random.choices([2, 3, 4], k=3)], [batch, 4], [batch], []])
    inputs = [palette.tensor("float32", shape) for _ in range(random.randint(1, 2))]
    grower = Grower(palette, "main", inputs).grow(random.randint(1, 6))
    rounded = list(grower.graph.outputs)
    main = grower.finish()
    main.outputs = list(dict.fromkeys(main.outputs + rounded))
    case = Case(main)
    for special in (False, True, True, True):
        rows = random.randint(1, 9)
        sizes = [rows if size == "n" else size for size in shape]
        case.runs.append(
            Run(main, [random_array(random, "float32", sizes, special) for _ in inputs])
        )
    return case


def assert_close(got, expected, what):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), f"{what} is {got.shape}"
    # For an infinite result, XNNPACK gives inf and LiteRT's own kernels the largest float.
    largest = np.finfo(np.float32).max
    got = np.where(np.abs(expected) == largest, np.clip(got, -largest, largest), got)
    wrong = np.flatnonzero(~np.isclose(got, expected, rtol=1e-4, atol=1e-5, equal_nan=True))[:8]
    assert not wrong.size, (
        f"{what} has {got.flat[wrong]} at {wrong}, and the CPU engine gives {expected.flat[wrong]}"
    )
