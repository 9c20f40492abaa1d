"""Each custom function as every style of Python kernel, and the kernels that replace builtins."""

import os
from functools import cache

import numpy as np
from flatbuffers import flexbuffers

import nnpkg

from .evaluation import FUNCTIONS, activate

# While it is set, `Check` fails. The environment is what the kernels in C can see too.
FAIL_VARIABLE = "NNPKG_GRAPH_KERNELS_FAIL"
FAILURE = "told to fail"


def check(x):
    if FAIL_VARIABLE in os.environ:
        raise ValueError(FAILURE)
    return x


BODIES = {**FUNCTIONS, "Check": check}
SHAPES = {
    **dict.fromkeys(["Reverse", "Shift", "Check", "Lengths", "Spell"], lambda x: x.shape),
    "Swap": lambda x, y: [y, x],
    "Twice": lambda x: nnpkg.TensorSpec((2 * x.shape[0], *x.shape[1:]), x.dtype),
}


class Tally:
    """Adds the number of times that its node has run."""

    def __init__(self):
        self.calls = 0

    def __call__(self, x):
        self.calls += 1
        return x + x.dtype.type(self.calls)


class ShapedTally(Tally):
    def shape(self, x):
        return x


def _store(results, targets):
    for target, result in zip(targets, results if isinstance(results, tuple) else [results]):
        target[...] = result


def _returning(body):
    return lambda *tensors, node: body(*tensors, **node.options)


def _writing(body):
    def kernel(*tensors, node, out):
        _store(body(*tensors, **node.options), out if isinstance(out, tuple) else [out])

    return kernel


def _nnfw_style(body):
    def kernel(params, userdata):
        options = flexbuffers.Loads(bytes(userdata)) if userdata else {}
        results = body(*(operand.allocation for operand in params.inputs), **options)
        _store(results, [operand.allocation for operand in params.outputs])

    return kernel


def _add_replacements(ops):
    ops.replace("ABS")(lambda x: np.abs(x))
    ops.replace("WHERE", dynamic=True)(lambda x: np.argwhere(x).astype(np.int64))

    @ops.replace("ADD", schema="(int32, int32, *, str fused_activation_function) -> (int32)")
    def add(x, y, *, fused_activation_function, out):
        out[...] = activate(x + y, fused_activation_function)

    add.shape(lambda x, y: np.broadcast_shapes(x.shape, y.shape))
    ops.replace("MUL", "ADD")(lambda x, y, z: x * y + z)

    @ops.replace("MAXIMUM", "MINIMUM", "NEG")
    def clamp(x, low, high):
        return -np.minimum(np.maximum(x, low), high)

    clamp.shape(lambda *operands: np.broadcast_shapes(*(x.shape for x in operands)))
    clamp.when(lambda node: node.inputs[0].dtype != np.int64)


@cache
def registry(libraries, replacing):
    """`libraries` is the folder where the C files beside this one were built."""
    ops = nnpkg.Registry()
    for name, body in BODIES.items():
        ops.op(f"{name}_dynamic", dynamic=True)(_returning(body))
        if name in SHAPES:
            ops.op(f"{name}_plain")(_returning(body))
            ops.op(f"{name}_shaped")(_returning(body)).shape(SHAPES[name])
            ops.op(f"{name}_out")(_writing(body)).shape(SHAPES[name])
            ops.op(f"{name}_fixedOut")(_writing(body))
    ops.op("Tally_plain")(Tally)
    ops.op("Tally_shaped")(ShapedTally)
    ops.load(libraries / "table_kernels.so")
    ops.load(libraries / "nnfw_kernels.so")
    ops["Reverse_nnfwInC"].shape(SHAPES["Reverse"])
    if replacing:
        ops.load(libraries / "replacing_kernels.so")
        _add_replacements(ops)
    return ops


def register_nnfw_style(session, wanted):
    for name, shape in SHAPES.items():
        for style, rule in (("nnfw", shape), ("fixedNnfw", None)):
            if (op := f"{name}_{style}") in wanted:
                info = nnpkg.CustomKernelRegistrationInfo(_nnfw_style(BODIES[name]), rule)
                session.register_custom_op_info(op, info)
