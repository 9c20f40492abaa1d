"""Products and linear algebra where TensorFlow cannot be asked. tests/oracle has the rest."""

import numpy as np
import pytest

import nnpkg

from builder import Model
from helpers import data


def run(op, inputs, outputs=1, **options):
    model = Model()
    given = [model.input(x.shape, x.dtype.name) for x in inputs]
    results = [model.tensor((), inputs[0].dtype.name) for _ in range(outputs)]
    model.custom(op, given, results, {"T": 0, **options})
    with nnpkg.Session(model.output(*results).save()) as session:
        return session.run(inputs)


def test_a_circle_model_multiplies_in_a_loop():
    with nnpkg.Session(data("reported/while_000.circle")) as session:
        # The body runs only while the counter is 10.
        assert [session.run([np.int32(n), np.ones((2, 3), "f")])[0] for n in (9, 10)] == [9, 11]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    "equation",
    ["ij", "ij,jk", "ij->i", "ij,jk,kl->", "i..,jk->", "...i...,jk->", "ij,jk->z", ",->->"],
)
def test_a_malformed_equation_is_refused(equation, dtype):
    with pytest.raises(nnpkg.KernelError):
        run("Einsum", [np.ones((2, 2), dtype)] * 2, equation=equation, N=2)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_empty_operands_cannot_ask_for_an_endless_result(dtype):
    x = np.ones((1 << 20, 0), dtype)
    with pytest.raises(nnpkg.KernelError, match="too large"):
        run("MatMul", [x, x], transpose_b=True)
    with pytest.raises(nnpkg.KernelError, match="too large"):
        run("Einsum", [x, x], equation="ik,jk->ij", N=2)
    with pytest.raises(nnpkg.KernelError, match="too large"):
        run("Qr", [x], 2, full_matrices=True)


def test_a_matrix_that_is_not_finite_spoils_only_its_own_singular_values():
    x = np.float32([np.diag([np.inf, 1, 1]), np.diag([1, 3, 2])])
    np.testing.assert_allclose(run("Svd", [x], 3)[0], [[np.nan] * 3, [3, 2, 1]])
