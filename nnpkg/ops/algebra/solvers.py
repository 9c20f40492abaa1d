"""Systems of linear equations: dense, triangular, banded and tridiagonal."""

from __future__ import annotations

import numpy as np

import nnpkg
from nnpkg.ops._tensorflow import Array, checked_shape, declarer, like_first, require, scalar

from ._matrices import FIELD, adjoint_of, each_or_nan, matrices, must_fit, squares

ops = nnpkg.Registry()
op = declarer(ops)

_SYSTEM = f"{FIELD} matrix, {FIELD} rhs"


@op("MatrixInverse", f"float16|{FIELD} input", shape=like_first)
@op("BatchMatrixInverse", f"float16|{FIELD} input", shape=like_first)
def inverse(x: Array, *, adjoint: bool) -> Array:
    x = squares("input", x)
    return np.linalg.inv(adjoint_of(x) if adjoint else x)


@op("MatrixSolve", _SYSTEM, shape=lambda _, rhs: rhs.shape)
@op("BatchMatrixSolve", _SYSTEM, shape=lambda _, rhs: rhs.shape)
def solve(a: Array, rhs: Array, *, adjoint: bool) -> Array:
    a = squares("matrix", a)
    must_fit(a.shape[:-1] == rhs.shape[:-1], a, rhs)
    return np.linalg.solve(adjoint_of(a) if adjoint else a, rhs) if rhs.size else rhs


@op("MatrixSolveLs", f"{_SYSTEM}, float64 l2_regularizer")
@op("BatchMatrixSolveLs", f"{_SYSTEM}, float64 l2_regularizer")
def least_squares(a: Array, rhs: Array, l2_regularizer: Array, *, fast: bool) -> Array:
    weight, epsilon = scalar("l2_regularizer", l2_regularizer), np.finfo(a.dtype).eps
    require(weight >= 0, "l2_regularizer must not be negative")
    a = matrices("matrix", a)
    must_fit(a.shape[:-1] == rhs.shape[:-1], a, rhs)
    *batch, rows, columns = a.shape
    shape = checked_shape((*batch, columns, rhs.shape[-1]))
    if not a.size or not rhs.size:
        return np.zeros(shape)
    if not fast:  # This form ignores the regularizer.
        require(np.isfinite(a).all(), "matrix must be finite")
        return np.asarray(np.linalg.pinv(a, float(epsilon) * min(rows, columns)) @ rhs)
    turned, damping = adjoint_of(a), weight * np.eye(min(rows, columns))
    if rows >= columns:
        return np.linalg.solve(turned @ a + damping, turned @ rhs)
    return np.asarray(turned @ np.linalg.solve(a @ turned + damping, rhs))


def _unknowns(a: Array, rhs: Array) -> Array:
    """A copy of `rhs` with the batch that both broadcast to. Substitution works in place."""
    rhs = matrices("rhs", rhs)
    must_fit(a.shape[-1] == rhs.shape[-2], a, rhs)
    shape = checked_shape((*np.broadcast_shapes(a.shape[:-2], rhs.shape[:-2]), *rhs.shape[-2:]))
    return np.broadcast_to(rhs, shape).copy()


@op("MatrixTriangularSolve", _SYSTEM)
@op("BatchMatrixTriangularSolve", _SYSTEM)
def triangular(a: Array, rhs: Array, *, lower: bool, adjoint: bool) -> Array:
    a = squares("matrix", a)
    result = x = _unknowns(a, rhs)
    a = adjoint_of(a) if adjoint else a
    if lower == adjoint:  # Backwards, an upper matrix is a lower one.
        a, x = a[..., ::-1, ::-1].copy(), x[..., ::-1, :]
    for i in range(x.shape[-2] if x.size else 0):
        row = slice(i, i + 1)
        x[..., row, :] = (x[..., row, :] - a[..., row, :i] @ x[..., :i, :]) / a[..., row, row]
    return result


@op("BandedTriangularSolve", _SYSTEM)
def banded(bands: Array, rhs: Array, *, lower: bool, adjoint: bool) -> Array:
    bands = matrices("matrix", bands)
    require(bands.size and rhs.size, "matrix and rhs must not be empty")
    result = x = _unknowns(bands, rhs)
    if not lower:
        bands, x = bands[..., ::-1, ::-1], x[..., ::-1, :]
    require(bands[..., 0, :].all(), "the matrix is not invertible")
    count, size = bands.shape[-2:]
    for i in reversed(range(size)) if adjoint else range(size):
        # Row i of the matrix, from the diagonal leftwards, and the unknowns that it multiplies.
        row, window = bands[..., : i + 1, i, None], x[..., i::-1, :][..., :count, :]
        if adjoint:
            window[..., :1, :] /= row[..., :1, :].conj()
            window[..., 1:, :] -= row[..., 1:, :].conj() * window[..., :1, :]
        else:
            window[..., 0, :] -= (row[..., 1:, :] * window[..., 1:, :]).sum(-2)
            window[..., 0, :] /= row[..., 0, :]
    return result


@op("TridiagonalSolve", _SYSTEM, shape=lambda _, rhs: rhs.shape, needs=["scipy.linalg"])
def tridiagonal(diagonals: Array, rhs: Array, *, perturb_singular: bool) -> Array:
    from scipy.linalg import solve_banded

    require(not perturb_singular, "perturb_singular is not implemented")
    bands, rhs = matrices("diagonals", diagonals), matrices("rhs", rhs)
    must_fit(bands.shape == (*rhs.shape[:-2], 3, rhs.shape[-2]), bands, rhs)
    # TensorFlow lines the diagonals up by row, and LAPACK by column.
    bands[..., 0, 1:], bands[..., 2, :-1] = diagonals[..., 0, :-1], diagonals[..., 2, 1:]
    return each_or_nan(lambda a, b: solve_banded((1, 1), a, b, check_finite=False), bands, rhs)


@op(
    "TridiagonalMatMul",
    f"{FIELD} superdiag, {FIELD} maindiag, {FIELD} subdiag, {FIELD} rhs",
    shape=lambda *inputs: inputs[-1].shape,
)
def tridiagonal_product(above: Array, main: Array, below: Array, rhs: Array) -> Array:
    rhs = matrices("rhs", rhs)
    for diagonal in (above, main, below):
        must_fit(diagonal.shape == (*rhs.shape[:-2], 1, rhs.shape[-2]), diagonal, rhs)
    result: Array = main[..., 0, :, None] * rhs
    result[..., :-1, :] += above[..., 0, :-1, None] * rhs[..., 1:, :]
    result[..., 1:, :] += below[..., 0, 1:, None] * rhs[..., :-1, :]
    return result
