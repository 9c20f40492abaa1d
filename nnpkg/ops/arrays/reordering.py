"""The ops that reverse or mirror elements, or move blocks of them between axes."""

from __future__ import annotations

import math

import numpy as np

import nnpkg

from .._tensorflow import (
    INDEX,
    NUMBER,
    Array,
    Shape,
    checked_shape,
    declarer,
    like_first,
    of_rank,
    require,
)
from ._values import VALUE, filled, pairs, vector, zero

ops = nnpkg.Registry()
op = declarer(ops)


@op("ConjugateTranspose", f"{VALUE} x, {INDEX} perm")
def conjugate_transpose(x: Array, perm: Array) -> Array:
    return (x.conj() if x.dtype.kind == "c" else x).transpose(vector("perm", perm))


@op("Reverse", f"{VALUE} x, bool dims", shape=like_first)
def reverse(x: Array, dims: Array) -> Array:
    require(dims.shape == (x.ndim,), f"dims must have {x.ndim} flags")
    return np.flip(x, tuple(np.flatnonzero(dims).tolist()))


@op("ReverseV2", f"{VALUE} x, {INDEX} axis", shape=like_first)
def reverse_v2(x: Array, axis: Array) -> Array:
    return np.flip(x, tuple(vector("axis", axis))) if x.ndim and x.size else x


@op("ReverseSequence", f"{VALUE} x, {INDEX} seq_lengths", shape=like_first)
def reverse_sequence(x: Array, lengths: Array, *, seq_dim: int, batch_dim: int) -> Array:
    require(min(seq_dim, batch_dim) >= 0, "seq_dim and batch_dim cannot be negative")
    rows = np.moveaxis(x, (batch_dim, seq_dim), (0, 1))
    require(lengths.shape == rows.shape[:1], f"seq_lengths must have {len(rows)} numbers")
    ends, steps = lengths[:, None], np.arange(rows.shape[1])
    fit = (ends >= 0) & (ends <= len(steps))
    require(fit.all(), f"seq_lengths must be from 0 to {len(steps)}")
    result = rows[np.arange(len(rows))[:, None], np.where(steps < ends, ends - 1 - steps, steps)]
    return np.moveaxis(result, (0, 1), (batch_dim, seq_dim))


def _mirrored(size: int, pads: list[int], mode: str) -> Array:
    """For each position along a padded axis, the one that it copies."""
    require(mode in ("REFLECT", "SYMMETRIC"), "mode must be REFLECT or SYMMETRIC")
    skip = mode == "REFLECT"  # The edge itself is not repeated.
    require(max(pads) + skip <= size, f"{size} elements are too few to mirror {max(pads)}")
    at = np.arange(-pads[0], size + pads[1])
    return np.where(at < 0, skip - 1 - at, np.where(at < size, at, 2 * size - 1 - skip - at))


@op("MirrorPad", f"{VALUE} x, {INDEX} paddings")
def mirror_pad(x: Array, paddings: Array, *, mode: str) -> Array:
    amounts = pairs("paddings", paddings, x.ndim)
    checked_shape(size + sum(pads) for size, pads in zip(x.shape, amounts))
    for axis, pads in enumerate(amounts):
        sources = _mirrored(x.shape[axis], pads, mode)
        x = x.take(sources, axis) if any(pads) else x
    return x


@op("MirrorPadGrad", f"{NUMBER} dy, {INDEX} paddings")
def mirror_pad_grad(dy: Array, paddings: Array, *, mode: str) -> Array:
    for axis, pads in enumerate(pairs("paddings", paddings, dy.ndim)):
        rows = np.moveaxis(dy, axis, 0)
        size = len(rows) - sum(pads)
        sources, sums = _mirrored(size, pads, mode), np.zeros((size, *rows.shape[1:]), dy.dtype)
        np.add.at(sums, sources, rows)
        dy = np.moveaxis(sums, 0, axis)
    return dy


def _blocks(x: Array, block_shape: Array) -> list[int]:
    blocks = vector("block_shape", block_shape)
    require(min(blocks, default=1) > 0, "a block's sizes must be positive")
    require(x.ndim > len(blocks), f"the input must have more than {len(blocks)} dimensions")
    return blocks


def _count_blocks(size: int, block: int) -> int:
    require(block > 0 and size % block == 0, f"the size {size} is no multiple of {block}")
    return size // block


@op("SpaceToBatchND", f"{VALUE} x, {INDEX} block_shape, {INDEX} paddings")
def space_to_batch_nd(x: Array, block_shape: Array, paddings: Array) -> Array:
    blocks = _blocks(x, block_shape)
    rank, pads = len(blocks), pairs("paddings", paddings, len(blocks))
    sizes, rest = [size + sum(pad) for size, pad in zip(x.shape[1:], pads)], x.shape[1 + rank :]
    counts = list(map(_count_blocks, sizes, blocks))
    padded = filled((len(x), *sizes, *rest), zero(x.dtype))
    padded[(slice(None), *(slice(a, size - b) for size, (a, b) in zip(sizes, pads)))] = x
    cut = padded.reshape(len(x), *(n for pair in zip(counts, blocks) for n in pair), *rest)
    moved = np.moveaxis(cut, range(2, 2 * rank + 1, 2), range(rank))
    return moved.reshape(checked_shape((len(x) * math.prod(blocks), *counts, *rest)))


@op("BatchToSpaceND", f"{VALUE} x, {INDEX} block_shape, {INDEX} crops")
def batch_to_space_nd(x: Array, block_shape: Array, crops: Array) -> Array:
    blocks = _blocks(x, block_shape)
    rank, cuts = len(blocks), pairs("crops", crops, len(blocks))
    batch, sizes = (
        _count_blocks(len(x), math.prod(blocks)),
        [a * b for a, b in zip(x.shape[1:], blocks)],
    )
    require(all(sum(cut) <= size for cut, size in zip(cuts, sizes)), "it crops more than there is")
    moved = np.moveaxis(
        x.reshape(*blocks, batch, *x.shape[1:]), range(rank), range(2, 2 * rank + 1, 2)
    )
    whole = moved.reshape(batch, *sizes, *x.shape[1 + rank :])
    return whole[(slice(None), *(slice(a, size - b) for size, (a, b) in zip(sizes, cuts)))]


@op("SpaceToBatch", f"{VALUE} x, {INDEX} paddings")
def space_to_batch(x: Array, paddings: Array, *, block_size: int) -> Array:
    return space_to_batch_nd(of_rank("x", x, 4), np.full(2, block_size), paddings)


@op("BatchToSpace", f"{VALUE} x, {INDEX} crops")
def batch_to_space(x: Array, crops: Array, *, block_size: int) -> Array:
    return batch_to_space_nd(of_rank("x", x, 4), np.full(2, block_size), crops)


def _image(x: Array, data_format: str) -> Shape:
    require(data_format == "NHWC", f"data_format must be NHWC, not {data_format}")
    return tuple(of_rank("x", x, 4).shape)


@op("SpaceToDepth", f"{VALUE} x")
def space_to_depth(x: Array, *, block_size: int, data_format: str) -> Array:
    batch, height, width, depth = _image(x, data_format)
    rows, columns = _count_blocks(height, block_size), _count_blocks(width, block_size)
    cut = x.reshape(batch, rows, block_size, columns, block_size, depth)
    return cut.swapaxes(2, 3).reshape(batch, rows, columns, depth * block_size**2)


@op("DepthToSpace", f"{VALUE} x")
def depth_to_space(x: Array, *, block_size: int, data_format: str) -> Array:
    batch, rows, columns, depth = _image(x, data_format)
    depth = _count_blocks(_count_blocks(depth, block_size), block_size)
    cut = x.reshape(batch, rows, columns, block_size, block_size, depth)
    return cut.swapaxes(2, 3).reshape(batch, rows * block_size, columns * block_size, depth)


@ops.op("Roll", version=1, schema=f"({VALUE} x, {INDEX} shift, {INDEX} axis) -> ({VALUE})")
def tflite_roll(x: Array, shift: Array, axis: Array) -> Array:
    """The custom op in TFLite's source, which has no options."""
    fits = shift.size == axis.size and shift.ndim <= 1
    require(fits, "shift and axis must be scalars, or vectors of one length")
    return np.roll(x, shift.ravel().tolist(), axis.ravel().tolist()) if axis.size else x


tflite_roll.shape(like_first)
tflite_roll.when(
    lambda node: not node.raw_options and node.inputs[0].dtype == node.outputs[0].dtype
)
