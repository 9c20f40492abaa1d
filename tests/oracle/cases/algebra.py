import itertools
from functools import partial

import numpy as np

from oracle.calls import COMPLEXES, FLOATS, INDICES, call, cases, values

FIELDS = ("float32", "float64", *COMPLEXES)
BOTH = list(itertools.product((False, True), repeat=2))
SQUARES = ((1, 1), (0, 0), (0, 3, 3), (2, 0, 0))
close = partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4)


def adjoint(x):
    return x.swapaxes(-1, -2).conj()


def dominant(rng, shape, dtype="float32"):
    """Well-conditioned matrices."""
    return values(rng, shape, dtype) + 6 * np.eye(*shape[-2:], dtype=dtype)


def positive(rng, shape, dtype="float32"):
    x = dominant(rng, shape, dtype) / 4
    return x @ adjoint(x)


@cases
def matrix_products(rng):
    def operands(x, y, flips=(False, False), dtypes=("float32", "float32")):
        shapes = [(*s[:-2], s[-1], s[-2]) if flip else s for s, flip in zip((x, y), flips)]
        return [values(rng, shape, dtype) for shape, dtype in zip(shapes, dtypes)]

    def product(x, y, flips=(False, False), dtypes=("float32", "float32"), op="MatMul"):
        a, b = operands(x, y, flips, dtypes)
        return call(op, a=a, b=b, transpose_a=flips[0], transpose_b=flips[1])

    def batched(op, x, y, flips=(False, False), dtypes=("float32", "float32"), **rest):
        a, b = operands(x, y, flips, dtypes)
        return call(f"BatchMatMul{op}", x=a, y=b, adj_x=flips[0], adj_y=flips[1], **rest)

    for dtype, flips in zip((*FLOATS, *COMPLEXES, *INDICES, "int16"), itertools.cycle(BOTH[::-1])):
        pair = (dtype, dtype)
        if dtype != "int16":
            yield product((3, 4), (4, 2), flips, pair)
            yield batched("", (2, 3, 4), (2, 4, 2), flips, pair)
        yield batched("V2", (2, 1, 3, 4), (3, 4, 2), flips, pair)
        if dtype != "float16":
            yield batched("V3", (3, 4), (2, 4, 2), flips, pair, Tout=dtype)
    sizes = [(1, 70, 150), (2, 40, 24), (7, 300, 17), (50, 33, 1), (400, 9, 8), (90, 100, 96)]
    for (m, k, n), flips in itertools.product(sizes, BOTH):
        yield product((m, k), (k, n), flips).within(1e-4)
    for x, y in [((0, 3), (3, 2)), ((2, 0), (0, 3)), ((1, 1), (1, 1)), ((4, 1), (1, 5))]:
        yield product(x, y)
    for x, y in [((0, 2, 3), (1, 3, 2)), ((5, 2, 3), (3, 4)), ((2, 1, 2, 0), (3, 0, 2))]:
        yield batched("V2", x, y)
    yield batched("V2", (5, 41, 64), (5, 64, 72)).within(1e-4)
    yield batched("V3", (2, 3, 40), (40, 2), dtypes=("int8", "uint8"), Tout="int32")
    yield batched("V3", (2, 3, 4), (4, 2), dtypes=("int8", "bfloat16"), Tout="bfloat16")
    yield product((3, 4), (4, 2), (True, False), ("float32", "bfloat16"), "SparseMatMul").within(
        0.02
    )
    for pair in [("float32",) * 2, ("float16",) * 2]:
        yield product((3, 4), (1, 2), dtypes=pair).fails()
        yield product((1, 3, 4), (1, 4, 2), dtypes=pair).fails()
        yield batched("", (1, 3, 4), (2, 4, 2), dtypes=pair).fails()
        yield batched("V2", (3, 3, 4), (2, 4, 2), dtypes=pair).fails()
        yield batched("V2", (4,), (4, 2), dtypes=pair).fails()


def einsum(rng, equation, *shapes, dtype="float32"):
    return call("Einsum", inputs=[values(rng, s, dtype) for s in shapes], equation=equation)


@cases
def einsums(rng):
    for dtype in (*FLOATS, *COMPLEXES, *INDICES):
        yield einsum(rng, "bqhd,bkhd->bhqk", (2, 3, 2, 4), (2, 5, 2, 4), dtype=dtype)
        yield einsum(rng, "...ii->...i", (2, 3, 3), dtype=dtype)
    for equation, *shapes in [
        ("->", ()), (",->", (), ()), ("i->ii", (3,)), ("i,j->iji", (2,), (3,)),
        ("ij,jk->iik", (2, 3), (3, 4)), ("iji,j->", (2, 3, 2), (3,)), ("Aa,aB->BA", (2, 3), (3, 4)),
        ("...ij,...jk->...ik", (2, 1, 2, 3), (4, 3, 2)), ("i...,...i->...", (2, 1, 3), (4, 1, 2)),
        ("a...b,b->b...a", (2, 3, 4, 5), (5,)), ("...i,i->", (3,), (3,)), ("ij->...ji", (2, 3)),
        ("ij,jk->ik", (2, 0), (0, 3)), ("ij,jk->ik", (0, 2), (2, 3)), ("ij->i", (2, 0)),
        ("...,...->...", (0, 1), (3,)), ("abc,cde->abde", (2, 9, 32), (32, 4, 8)),
    ]:  # fmt: skip
        yield einsum(rng, equation, *shapes)
    for _ in range(80):
        sizes = dict(zip("abcde", rng.integers(1, 5, 5)))
        terms = ["".join(rng.choice(list(sizes), rng.integers(5))) for _ in range(2)]
        labels = rng.permutation(sorted(set("".join(terms))))
        result = "".join(labels[: rng.integers(len(labels) + 1)])
        shapes = [[sizes[label] for label in term] for term in terms]
        yield einsum(rng, f"{','.join(terms)}->{result}", *shapes)
    for dtype in ("float32", "float16"):
        yield einsum(rng, "ij,jk->ik", (2, 1), (3, 2), dtype=dtype).fails()
        yield einsum(rng, "ii->i", (2, 3), dtype=dtype).fails()
        yield einsum(rng, "ij->i", (2, 3, 4), dtype=dtype).fails()
        yield einsum(rng, "ij...->i...", (2,), dtype=dtype).fails()
        yield einsum(rng, "...i->i", (2, 3), dtype=dtype).fails()
        yield einsum(rng, "...,...->...", (2,), (3,), dtype=dtype).fails()


def same_factors(x, ours, theirs):
    """Singular vectors are unique only up to a phase, so they must give the matrix back."""
    assert [(y.shape, y.dtype) for y in ours] == [(y.shape, y.dtype) for y in theirs]
    (s, u, v), count = ours, min(x.shape[-2:])
    close(s, theirs[0])
    if u.ndim:
        close(u[..., :count] * s[..., None, :] @ adjoint(v[..., :count]), x)
        for ours_, theirs_ in zip(ours[1:], theirs[1:]):
            close(adjoint(ours_) @ ours_, adjoint(theirs_) @ theirs_)


def same_eigenvectors(x, ours, theirs):
    assert [(y.shape, y.dtype) for y in ours] == [(y.shape, y.dtype) for y in theirs]
    e, v = ours
    if x.dtype == e.dtype:
        close(e, theirs[0])
    else:  # Eig leaves a real matrix's eigenvalues as its iteration finds them.
        close(np.sort(e), np.sort(theirs[0]))
    if v.ndim:
        close(x @ v, v * e[..., None, :])
        close(np.sort(abs(v)), np.sort(abs(theirs[1])))


@cases
def decompositions(rng):
    for dtype, shape in [*((d, (2, 4, 4)) for d in FIELDS), *(("float32", s) for s in SQUARES)]:
        x, hermitian = values(rng, shape, dtype), positive(rng, shape, dtype)
        yield call("Cholesky", input=np.tril(hermitian) + np.triu(x, 1))
        yield call("MatrixDeterminant", input=x)
        yield call("LogMatrixDeterminant", input=x)
        yield call("Lu", input=x, output_idx_type="int64" if dtype == "float64" else "int32")
        yield call("MatrixSquareRoot", input=dominant(rng, shape, dtype))
        if dtype in COMPLEXES:
            yield call("MatrixLogarithm", input=dominant(rng, shape, dtype))
        else:
            yield call("CholeskyGrad", l=dominant(rng, shape, dtype), grad=x)
        for vectors in (False, True):
            made = call("SelfAdjointEigV2", input=np.tril(hermitian), compute_v=vectors)
            yield made.judged_by(partial(same_eigenvectors, hermitian))
            made = call("Eig", input=x, compute_v=vectors, Tout=np.result_type(x, "F").name)
            yield made.judged_by(partial(same_eigenvectors, x))
    for dtype, shape in itertools.product(FIELDS, [(2, 5, 3), (3, 5), (3, 3), (0, 2, 3)]):
        x = values(rng, shape, dtype)
        for full in (False, True):
            yield call("Qr", input=x, full_matrices=full)
            yield call("Svd", input=x, full_matrices=full).judged_by(partial(same_factors, x))
        yield call("Svd", input=x, compute_uv=False).judged_by(partial(same_factors, x))
    yield call("Qr", input=values(rng, (3, 2), "float16"))
    yield call("Qr", input=np.float32([[2, 1], [0, -3]]))
    yield call("Qr", input=values(rng, (3, 0)))
    yield call("Svd", input=values(rng, (3, 0)), full_matrices=True)
    singular = np.float32([[[1, 2], [2, 4]], [[2, 1], [1, 2]], [[1, 2], [2, 1]]])
    for op in ("Cholesky", "MatrixDeterminant", "LogMatrixDeterminant"):
        yield call(op, input=values(rng, (2, 3))).fails()
        yield call(op, input=values(rng, (2,))).fails()
    yield call("MatrixDeterminant", input=singular)
    yield call("LogMatrixDeterminant", input=singular)
    # Above the diagonal of a failed matrix, TensorFlow leaves the memory as it was.
    yield call("Cholesky", input=singular).judged_by(lambda x, y: close(x[0], np.tril(y[0])))
    yield call("MatrixSquareRoot", input=singular[2])
    yield call("Lu", input=singular).fails()
    yield call("SelfAdjointEigV2", input=np.full((3, 3), np.nan, "f")).fails()


@cases
def solvers(rng):
    for dtype, flag in itertools.product(FIELDS, (False, True)):
        a, b = dominant(rng, (2, 4, 4), dtype), values(rng, (2, 4, 3), dtype)
        yield call("MatrixInverse", input=a, adjoint=flag)
        yield call("MatrixSolve", matrix=a, rhs=b, adjoint=flag)
        for lower in (False, True):
            options = {"rhs": b, "lower": lower, "adjoint": flag}
            yield call("MatrixTriangularSolve", matrix=a[:, None], **options)
            for count in (1, 3, 4):
                bands = values(rng, (3, 1, count, 4), dtype) + 5
                yield call("BandedTriangularSolve", matrix=bands, **options)
        for columns in (2, 6):
            wide, weight = dominant(rng, (2, 4, columns), dtype), np.float64(0.5)
            yield call("MatrixSolveLs", matrix=wide, rhs=b, l2_regularizer=weight, fast=flag)
        bands = values(rng, (2, 3, 4), dtype) + np.array([[0], [5], [0]], dtype)
        yield call("TridiagonalSolve", diagonals=bands, rhs=b, partial_pivoting=flag)
        diagonals = dict(zip(("superdiag", "maindiag", "subdiag"), np.split(bands, 3, 1)))
        yield call("TridiagonalMatMul", rhs=b, **diagonals)
    yield call("MatrixInverse", input=dominant(rng, (3, 3), "float16"))
    for shape in SQUARES:
        a, b = dominant(rng, shape), values(rng, (*shape[:-1], 2))
        yield call("MatrixInverse", input=a)
        yield call("MatrixSolve", matrix=a, rhs=b)
        yield call("MatrixTriangularSolve", matrix=a, rhs=b)
        yield call("MatrixSolveLs", matrix=a, rhs=b, l2_regularizer=np.float64(0))
        bands = values(rng, (*shape[:-2], 3, shape[-1])) + np.float32([[0], [5], [0]])
        yield call("TridiagonalSolve", diagonals=bands, rhs=b)
    singular, b = np.float32([[1, 0], [2, 0]]), np.float32([[1], [3]])
    yield call("MatrixTriangularSolve", matrix=singular, rhs=b)
    yield call("BandedTriangularSolve", matrix=singular, rhs=b).fails()
    yield call("BandedTriangularSolve", matrix=values(rng, (3, 2)), rhs=b)
    yield call("BandedTriangularSolve", matrix=singular, rhs=b[:, :0]).fails()
    yield call("MatrixSolveLs", matrix=singular, rhs=b, l2_regularizer=np.float64(0), fast=False)
    yield call("TridiagonalSolve", diagonals=np.ones((3, 2), "f"), rhs=b)
    yield call("MatrixSolveLs", matrix=singular, rhs=b, l2_regularizer=np.float64(0)).fails()
    yield call("MatrixSolveLs", matrix=singular, rhs=b, l2_regularizer=np.float64(-1)).fails()
    yield call("MatrixInverse", input=singular).fails()
    yield call("MatrixSolve", matrix=singular, rhs=b).fails()
    yield call("MatrixSolve", matrix=dominant(rng, (2, 2, 2)), rhs=b[None]).fails()
    for op in ("MatrixSolve", "MatrixTriangularSolve", "BandedTriangularSolve"):
        yield call(op, matrix=dominant(rng, (3, 3)), rhs=b).fails()
    yield call("TridiagonalSolve", diagonals=singular, rhs=b).fails()


@cases
def retired_names(rng):
    a, rhs = positive(rng, (2, 3, 3)), values(rng, (2, 3, 2))
    for name in ("Cholesky", "MatrixDeterminant", "MatrixInverse", "MatrixDiagPart"):
        yield call("Batch" + name, input=a).within(1e-4)
    for name in ("Solve", "TriangularSolve"):
        yield call("BatchMatrix" + name, matrix=a, rhs=rhs, adjoint=True).within(1e-4)
    yield call("BatchMatrixSolveLs", matrix=a, rhs=rhs, l2_regularizer=np.float64(1)).within(1e-4)
    yield call("BatchCholeskyGrad", l=np.linalg.cholesky(a), grad=a).within(1e-4)
    yield call("BatchSvd", input=a, compute_uv=False).judged_by(same_values)
    yield call("BatchSelfAdjointEigV2", input=a, compute_v=False).judged_by(same_values)
    yield call("BatchMatrixDiag", diagonal=rhs)
    yield call("BatchMatrixSetDiag", input=a, diagonal=rhs[..., 0])
    yield call("BatchMatrixBandPart", input=a, num_lower=np.int64(1), num_upper=np.int64(0))


def same_values(ours, theirs):
    np.testing.assert_allclose(ours[0], theirs[0], 1e-4, strict=True)
