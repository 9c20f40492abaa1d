"""The ops that read, compute or change shapes, and move no element."""

from __future__ import annotations

import math

import numpy as np

import nnpkg

from .._tensorflow import (
    INDEX,
    Array,
    checked_shape,
    declarer,
    like_first,
    of_rank,
    require,
    scalar,
)
from ._values import VALUE, axis_of, vector

ops = nnpkg.Registry()
op = declarer(ops)


op("Shape", f"{VALUE} x", INDEX, shape=lambda x: (len(x.shape),))(lambda x: np.array(x.shape))
op("ShapeN", f"{VALUE}... xs", f"{INDEX}...")(lambda *xs: tuple(np.array(x.shape) for x in xs))
op("Size", f"{VALUE} x", INDEX, shape=lambda x: [()])(lambda x: x.size)
op("Rank", f"{VALUE} x", "int32", shape=lambda x: [()])(lambda x: x.ndim)


@op("Reshape", f"{VALUE} x, {INDEX} shape")
def reshape(x: Array, shape: Array) -> Array:
    sizes = vector("shape", np.atleast_1d(shape))
    if sizes.count(-1) == 1:
        # Numpy cannot tell the free size if another is 0. TensorFlow leaves the zeros out.
        count = math.prod(filter(None, x.shape)) if 0 in sizes else x.size
        sizes[sizes.index(-1)] = count // math.prod(size for size in sizes if size > 0)
    return x.reshape(checked_shape(sizes))


@op("ExpandDims", f"{VALUE} x, {INDEX} axis")
def expand_dims(x: Array, axis: Array) -> Array:
    return np.expand_dims(x, axis_of(scalar("axis", axis.ravel()), x.ndim + 1))


@op("Squeeze", f"{VALUE} x")
def squeeze(x: Array, *, squeeze_dims: list[int]) -> Array:
    return x.squeeze(tuple({axis_of(axis, x.ndim) for axis in squeeze_dims}) or None)


@op("BroadcastArgs", f"{INDEX} s0, {INDEX} s1", INDEX)
def broadcast_args(s0: Array, s1: Array) -> Array:
    rank = max(len(vector("s0", s0)), len(vector("s1", s1)))
    a, b = (np.concatenate([np.ones(rank - len(s), s.dtype), s]) for s in (s0, s1))
    fit = (a == b) | (a == 1) | (b == 1)
    require(fit.all(), f"the shapes {s0.tolist()} and {s1.tolist()} do not broadcast")
    return np.where(a == 1, b, a)


@op("ConcatOffset", f"int32 axis, {INDEX}... shapes", f"{INDEX}...")
def concat_offset(axis: Array, *shapes: Array) -> tuple[Array, ...]:
    sizes = of_rank("the list of shapes", np.stack(shapes), 2)
    at = axis_of(scalar("axis", axis), sizes.shape[1])
    require(np.delete(sizes == sizes[0], at, 1).all(), "the shapes differ outside the axis")
    offsets = np.zeros_like(sizes)
    offsets[1:, at] = sizes[:-1, at].cumsum()
    return tuple(offsets)


@op("InvertPermutation", f"{INDEX} x", INDEX, shape=like_first)
def invert_permutation(x: Array) -> Array:
    inverse = np.argsort(of_rank("x", x, 1))
    require((x[inverse] == np.arange(len(x))).all(), "x must hold each of its positions once")
    return inverse


@op("UnravelIndex", f"{INDEX} indices, {INDEX} dims", INDEX)
def unravel_index(indices: Array, dims: Array) -> Array:
    return np.stack(np.unravel_index(of_rank("indices", indices, 0, 1), vector("dims", dims)))


def _positions(letters: str, among: str) -> Array:
    fits = sorted(letters) == sorted(among) == sorted(set(among))
    require(fits, f"the formats {letters} and {among} must have the same letters, once each")
    return np.array([among.index(letter) for letter in letters])


@op("DataFormatDimMap", f"{INDEX} x", INDEX, shape=like_first)
def data_format_dim_map(x: Array, *, src_format: str, dst_format: str) -> Array:
    return np.asarray(_positions(src_format, dst_format)[x])


@op("DataFormatVecPermute", f"{INDEX} x", INDEX, shape=like_first)
def data_format_vec_permute(x: Array, *, src_format: str, dst_format: str) -> Array:
    if len(of_rank("x", x, 1, 2)) == len(src_format) - 2:
        src_format, dst_format = (
            "".join(letter for letter in text if letter in "DHW")
            for text in (src_format, dst_format)
        )
    require(len(x) == len(src_format), f"x must have a row for each letter of {src_format}")
    return np.asarray(x[_positions(dst_format, src_format)])
