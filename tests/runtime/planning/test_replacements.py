"""Kernels in place of a builtin, or of a chain of them."""

import numpy as np
import pytest

import nnpkg

from builder import Model, chain
from helpers import X, cli, registry, run, same, write


def test_a_builtin_is_replaced_where_its_condition_holds():
    ops, model = nnpkg.Registry(), Model()

    @ops.replace("LEAKY_RELU")
    def leaky(x, *, alpha):
        return x * 0 + alpha

    leaky.when(lambda node: node.options["alpha"] > 0.3)
    x = model.input()
    model.output(
        *(model.builtin("LEAKY_RELU", [x], table="LeakyReluOptions", alpha=a) for a in (0.5, 0.25))
    )
    same(run(model, [X], ops), [X * 0 + 0.5, np.maximum(X, X / 4)])
    with pytest.raises(nnpkg.KernelError, match="Did you mean CONV_2D"):
        ops.replace("Conv2D")(abs)


def test_a_c_kernel_gets_a_builtin_s_options(native):
    model = Model()
    model.output(model.builtin("LEAKY_RELU", [model.input()], table="LeakyReluOptions", alpha=0.5))
    same(run(model, [X], registry(native)), [X + 0.5])


def test_a_fused_activation_is_never_dropped():
    model = Model()
    x = model.input()
    model.output(model.builtin("ADD", [x, x], table="AddOptions", fusedActivationFunction=1))
    unaware, aware = nnpkg.Registry(), nnpkg.Registry()
    unaware.replace("ADD")(lambda a, b: a + b)
    aware.replace("ADD")(
        lambda a, b, *, fused_activation_function: a * len(fused_activation_function)
    )
    same(run(model, [X], unaware) + run(model, [X], aware), [np.maximum(2 * X, 0), X * len("RELU")])


def mul_add(second="ADD", leak=False):
    """The second node's other operand is ready later than the first node."""
    model = Model()
    x = model.input((-1,))
    product = model.builtin("MUL", [x, x])
    model.output(model.builtin(second, [model.builtin("NEG", [x]), product]))
    return model.output(product) if leak else model


@pytest.mark.parametrize("kind", ["python", "native", "packed python", "packed native"])
def test_a_pattern_runs_as_one_call_unless_its_inner_value_is_needed(kind, native):
    source = """
        import nnpkg
        ops = nnpkg.Registry()
        ops.replace("MUL", "ADD")(lambda x, a, b: x * a + b + 1000)"""
    kernel = native if "native" in kind else write("k.py", source)
    if "packed" in kind:
        nnpkg.pack(mul_add().save(), "p", ops=[kernel])
        with pytest.raises(nnpkg.TrustError):
            run("p", [X])
        same(run("p", [X], trust=True), [X * X - X + 1000])
        assert "call of 0, 2: MUL+ADD by package" in cli("inspect", "p").stdout
    else:
        same(run(mul_add(), [X], registry(kernel)), [X * X - X + 1000])
        same(run(mul_add(leak=True), [X], registry(kernel)), [X * X - X, X * X])


def test_the_longest_pattern_wins_and_operand_order_is_kept():
    ops = nnpkg.Registry()
    ops.replace("NEG")(lambda x: x + 1)
    ops.replace("NEG", "ABS", "NEG")(lambda x: x * 10)
    same(run(chain("NEG", "ABS", "NEG", "NEG"), [X], ops), [X * 10 + 1])
    ops = nnpkg.Registry()
    ops.replace("MUL", "SUB")(lambda x, a, b: x * a - b)
    same(run(mul_add("SUB"), [X], ops), [-X - X * X])
