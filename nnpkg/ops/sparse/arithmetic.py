"""Computes with sparse tensors, alone or beside dense ones."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

import nnpkg
from nnpkg.ops._tensorflow import (
    COMPLEX,
    FLOAT,
    INDEX,
    NUMBER,
    REAL,
    Array,
    checked_shape,
    declarer,
    of_rank,
    require,
    scalar,
)
from nnpkg.ops.sparse import _entries
from nnpkg.ops.sparse._entries import Sparse, operand

ops = nnpkg.Registry()
op = declarer(ops)


@op(
    "SparseTensorDenseMatMul",
    f"{INDEX} indices, {FLOAT}|{COMPLEX}|int32 values, int64 shape, {FLOAT}|{COMPLEX}|int32 b",
)
def matmul(
    indices: Array, values: Array, shape: Array, b: Array, *, adjoint_a: bool, adjoint_b: bool
) -> Array:
    _entries.check(indices, values, shape)
    require(shape.size == b.ndim == 2, "both operands must be matrices")
    conjugate = np.conj if b.dtype.kind == "c" else np.asarray
    if adjoint_a:
        indices, values, shape = indices[:, ::-1], conjugate(values), shape[::-1]
    b = conjugate(b.T) if adjoint_b else b
    require(shape[1] == len(b), f"cannot multiply {shape.tolist()} by {list(b.shape)}")
    checked_shape((len(values), b.shape[1]))
    terms = b[indices[:, 1]] * values.astype("f4" if b.itemsize == 2 else b.dtype)[:, None]
    product = np.zeros(checked_shape((shape[0], b.shape[1])), terms.dtype)
    rows, groups = _entries.distinct(indices[:, :1])
    product[rows[:, 0]] = _entries.reduced(np.add, terms, groups)
    return product


@op("SparseTensorDenseAdd", f"{INDEX} indices, {NUMBER} values, {INDEX} shape, {NUMBER} b")
def add_dense(indices: Array, values: Array, shape: Array, b: Array) -> Array:
    _entries.check(indices, values, shape)
    require(tuple(shape) == b.shape, f"the shapes {shape.tolist()} and {list(b.shape)} differ")
    total = b.copy()
    np.add.at(total.reshape(-1), _entries.offsets(indices, shape), values)
    return total


def _divide(x: Array, y: Array) -> Array:
    if x.dtype.kind not in "iu":
        return np.asarray(x / y)
    require(y.all(), "it divides an integer by zero")
    return np.asarray((x - np.fmod(x, y)) // y)


def _declare_with_dense(name: str, function: Callable[[Array, Array], Array]) -> None:
    @op(f"SparseDenseCwise{name}", f"{operand(REAL)}, {REAL} dense")
    def at_entries(indices: Array, values: Array, shape: Array, dense: Array) -> Array:
        _entries.check(indices, values, shape)
        require(dense.ndim <= shape.size, "dense has more axes than the sparse tensor")
        sizes, extra = np.array(dense.shape, np.int64), shape.size - dense.ndim
        fits = ((sizes == 1) | (sizes == shape[extra:])).all()
        require(fits, f"{list(dense.shape)} does not broadcast to {shape.tolist()}")
        return function(values, dense.take(_entries.offsets(indices[:, extra:] % sizes, sizes)))


_declare_with_dense("Add", np.add)
_declare_with_dense("Mul", np.multiply)
_declare_with_dense("Div", _divide)


def _aligned(*inputs: Array) -> tuple[Array, Array, Array]:
    """The indices of either operand, and a row for each of its values there and its presence."""
    _entries.check(*inputs[:3])
    _entries.check(*inputs[3:])
    require(np.array_equal(inputs[2], inputs[5]), "the operands must have the same shape")
    indices, *places = _entries.union(inputs[0], inputs[3])
    values, present = np.zeros((2, len(indices)), inputs[1].dtype), np.zeros((2, len(indices)), "?")
    for side, at in enumerate(places):
        np.add.at(values[side], at, inputs[1 + 3 * side])
        present[side, at] = True
    return indices, values, present


@op("SparseAdd", f"{operand(NUMBER, 'a_')}, {operand(NUMBER, 'b_')}, {REAL} thresh")
def add(*inputs: Array) -> Sparse:
    indices, values, present = _aligned(*inputs[:6])
    sums = values[0] + values[1]
    kept = ~present.all(0) | (abs(sums) >= scalar("thresh", inputs[6]))
    return indices[kept], sums[kept], inputs[2]


@op("SparseAddGrad", f"{NUMBER} grads, int64 a_indices, int64 b_indices, int64 sum_indices")
def add_grad(grads: Array, first: Array, second: Array, sums: Array) -> tuple[Array, Array]:
    fits = first.shape[1:] == second.shape[1:] == of_rank("sum_indices", sums, 2).shape[1:]
    require(fits and grads.shape == sums.shape[:1], "the shapes of its inputs do not agree")
    merged, operands_at, sums_at = _entries.union(np.concatenate([first, second]), sums)
    spread = np.zeros(len(merged), grads.dtype)
    spread[sums_at] = grads
    return spread[operands_at[: len(first)]], spread[operands_at[len(first) :]]


def _declare_extreme(name: str, function: np.ufunc) -> None:
    @op(f"SparseSparse{name}", f"{operand(REAL, 'a_')}, {operand(REAL, 'b_')}")
    def extreme(*inputs: Array) -> tuple[Array, Array]:
        indices, values, _ = _aligned(*inputs)
        return indices, function(*values)


_declare_extreme("Maximum", np.maximum)
_declare_extreme("Minimum", np.minimum)


def _declare_reduction(name: str, dtypes: str, function: np.ufunc) -> None:
    inputs = f"{operand(dtypes)}, int32 reduction_axes"

    @op(f"SparseReduce{name}Sparse", inputs)
    def to_sparse(
        indices: Array, values: Array, shape: Array, axes: Array, *, keep_dims: bool
    ) -> Sparse:
        _entries.check(indices, values, shape)
        fits = ((-shape.size <= axes) & (axes < shape.size)).all()
        require(fits, f"reduction_axes must be axes of {shape.tolist()}")
        stays = np.ones(shape.size, bool)
        stays[axes] = False
        left, groups = _entries.distinct(indices * stays if keep_dims else indices[:, stays])
        new_shape = np.where(stays, shape, 1) if keep_dims else shape[stays]
        return left, _entries.reduced(function, values, groups), new_shape

    @op(f"SparseReduce{name}", inputs)
    def to_dense(*inputs: Array, keep_dims: bool) -> Array:
        indices, values, shape = to_sparse(*inputs, keep_dims=keep_dims)
        dense = np.zeros(checked_shape(shape), values.dtype)
        dense.reshape(-1)[_entries.offsets(indices, shape)] = values
        return dense


_declare_reduction("Sum", NUMBER, np.add)
_declare_reduction("Max", REAL, np.maximum)


@op("SparseSoftmax", operand(FLOAT))
def softmax(indices: Array, values: Array, shape: Array) -> Array:
    _entries.check_form(indices, values, shape)
    require(shape.size >= 2, "the sparse tensor must have 2 dimensions or more")
    ranked = _entries.order(indices)
    values = values[ranked].astype(np.float64)
    _, rows = _entries.distinct(indices[ranked, :-1])
    powers = np.exp(values - _entries.reduced(np.maximum, values, rows)[rows])
    shares: Array = powers / _entries.reduced(np.add, powers, rows)[rows]
    return shares
