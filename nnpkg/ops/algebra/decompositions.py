"""Factorisations of matrices, their determinants, and functions of them."""

from __future__ import annotations

from typing import Any

import numpy as np

import nnpkg
from nnpkg.ops._tensorflow import COMPLEX, Array, checked_shape, declarer, like_first, require

from ._matrices import FIELD, adjoint_of, each_or_nan, matrices, must_fit, squares

ops = nnpkg.Registry()
op = declarer(ops)

_NOT_COMPUTED = np.zeros(())  # TensorFlow gives a scalar for an output that is not asked for.


@op("Cholesky", f"{FIELD} input", shape=like_first)
@op("BatchCholesky", f"{FIELD} input", shape=like_first)
def cholesky(x: Array) -> Array:
    x = squares("input", x)
    try:
        return np.linalg.cholesky(x)
    except np.linalg.LinAlgError:
        return np.tril(each_or_nan(np.linalg.cholesky, x))


@op("CholeskyGrad", "float32|float64 l, float32|float64 grad", shape=like_first)
@op("BatchCholeskyGrad", "float32|float64 l, float32|float64 grad", shape=like_first)
def cholesky_grad(lower: Array, grad: Array) -> Array:
    must_fit(lower.shape == grad.shape, lower, grad)
    lower = squares("l", lower)
    if not lower.size:
        return lower
    inverse = np.linalg.inv(lower := np.tril(lower))
    middle = np.tril(adjoint_of(lower) @ np.tril(grad)) / (1 + np.eye(lower.shape[-1]))
    result = adjoint_of(inverse) @ middle @ inverse
    return np.asarray((result + adjoint_of(result)) / 2)


@op("MatrixDeterminant", f"{FIELD} input", shape=lambda x: x.shape[:-2])
@op("BatchMatrixDeterminant", f"{FIELD} input", shape=lambda x: x.shape[:-2])
def determinant(x: Array) -> Any:
    return np.linalg.det(squares("input", x))


@op("LogMatrixDeterminant", f"{FIELD} input")
def log_determinant(x: Array) -> tuple[Array, ...]:
    return tuple(np.linalg.slogdet(squares("input", x)))


@op("Lu", f"{FIELD} input")
def lu(x: Array) -> tuple[Array, Array]:
    """LAPACK would choose other pivots among complex numbers."""
    x = squares("input", x)
    if not x.size:
        return x, np.zeros(x.shape[:-1])
    size = x.shape[-1]
    a = x.reshape(-1, size, size)
    batch, order = np.arange(len(a)), np.tile(np.arange(size), (len(a), 1))
    for k in range(size):
        pivots = k + abs(a[:, k:, k]).argmax(1)
        for rows in (a, order):
            rows[batch, k], rows[batch, pivots] = rows[batch, pivots], rows[batch, k]
        require(a[:, k, k].all(), "the input is not invertible")
        a[:, k + 1 :, k] /= a[:, k, k, None]
        a[:, k + 1 :, k + 1 :] -= a[:, k + 1 :, k, None] * a[:, None, k, k + 1 :]
    return a.reshape(x.shape), order.reshape(x.shape[:-1])


@op("Qr", f"float16|{FIELD} input")
def qr(x: Array, *, full_matrices: bool) -> tuple[Array, ...]:
    x = matrices("input", x)
    if not full_matrices:
        return tuple(np.linalg.qr(x))
    checked_shape((*x.shape[:-1], x.shape[-2]))
    return tuple(np.linalg.qr(x, "complete"))


@op("Svd", f"{FIELD} input")
@op("BatchSvd", f"{FIELD} input")
def svd(x: Array, *, compute_uv: bool, full_matrices: bool) -> tuple[Array, Array, Array]:
    x = matrices("input", x)
    broken = ~np.isfinite(x).all((-2, -1))  # LAPACK may never return from these.
    x[broken] = 0
    if not compute_uv:
        s = np.linalg.svd(x, compute_uv=False)
        s[broken] = np.nan
        return s, _NOT_COMPUTED, _NOT_COMPUTED
    if full_matrices:
        checked_shape((*x.shape[:-2], *[max(x.shape[-2:])] * 2))
    u, s, v = np.linalg.svd(x, full_matrices)
    s[broken] = u[broken] = v[broken] = np.nan
    return s, u, adjoint_of(v)


@op("SelfAdjointEigV2", f"{FIELD} input")
@op("BatchSelfAdjointEigV2", f"{FIELD} input")
def self_adjoint_eig(x: Array, *, compute_v: bool) -> tuple[Array, ...]:
    x = squares("input", x)
    require(np.isfinite(np.tril(x) if x.size else x).all(), "the input must be finite")
    return tuple(np.linalg.eigh(x)) if compute_v else (np.linalg.eigvalsh(x), _NOT_COMPUTED)


@op("Eig", f"{FIELD} input", f"{COMPLEX} e, {COMPLEX} v")
def eig(x: Array, *, compute_v: bool) -> tuple[Array, Array]:
    values, vectors = np.linalg.eig(squares("input", x))
    if x.dtype.kind == "c":  # TensorFlow sorts only these.
        order = abs(values).argsort(kind="stable")
        values = np.take_along_axis(values, order, -1)
        vectors = np.take_along_axis(vectors, order[..., None, :], -1)
    return values, vectors if compute_v else _NOT_COMPUTED


def _function_of(name: str, x: Array) -> Array:
    import scipy.linalg

    def apply(matrix: Array) -> Array:
        if np.isfinite(matrix).all():
            result: Array = getattr(scipy.linalg, name)(matrix)
            if matrix.dtype.kind == "c":
                return result
            if abs(result.imag).max() <= 1e-7 * abs(result).max():
                return result.real
        raise np.linalg.LinAlgError

    return each_or_nan(apply, squares("input", x))


@op("MatrixSquareRoot", f"{FIELD} input", shape=like_first, needs=["scipy.linalg"])
def square_root(x: Array) -> Array:
    return _function_of("sqrtm", x)


@op("MatrixLogarithm", f"{COMPLEX} input", shape=like_first, needs=["scipy.linalg"])
def logarithm(x: Array) -> Array:
    return _function_of("logm", x)
