"""The gradients of CropAndResize."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

import nnpkg
from nnpkg.ops._tensorflow import REAL, Array, Shape, checked_shape, declarer, require
from nnpkg.ops.images._pixels import batch_of_images, indices, pixels_at, round_away

ops = nnpkg.Registry()
op = declarer(ops)


class _Axis(NamedTuple):
    """Where the crops' rows or columns lie. Each array broadcasts to [boxes, rows, columns]."""

    neighbours: tuple[Array, Array]
    shares: tuple[Array, Array]  # Both are 0 outside the image.
    inside: Array
    way: Array  # 0 at the box's first edge, and 1 at its second.


def _axis(start: Array, end: Array, count: int, size: int, axis: int, nearest: bool) -> _Axis:
    start, end, last = start[:, None, None], end[:, None, None], np.float32(size - 1)
    steps = np.expand_dims(np.arange(count, dtype=np.float32), 1 - axis)
    if count > 1:
        places = start * last + steps * ((end - start) * last / np.float32(count - 1))
    else:
        places = (start + end) / 2 * last
    inside = (places >= 0) & (places <= last)
    places = np.where(inside, round_away(places) if nearest else places, 0)
    share = places - np.floor(places)
    neighbours = indices(np.floor(places), size), indices(np.ceil(places), size)
    way = steps / (count - 1) if count > 1 else steps + 0.5
    return _Axis(neighbours, (inside - share, share), inside, way)


def _axes(grads: Array, boxes: Array, sources: Array, shape: Shape, nearest: bool) -> list[_Axis]:
    count = len(batch_of_images("grads", grads))
    require(len(shape) == 4 and all(shape[1:3]), "the image must be [batch, rows, columns, depth]")
    require(grads.shape[3] == shape[3], "grads and the image must have the same depth")
    fits = boxes.shape == (count, 4) and sources.shape == (count,)
    require(fits or not count + boxes.size + sources.size, "each crop needs a box and a box_ind")
    require(((sources >= 0) & (sources < shape[0])).all(), "box_ind is outside the batch")
    edges = boxes.reshape(count, 4).T
    return [
        _axis(edges[at], edges[at + 2], grads.shape[at + 1], shape[at + 1], at, nearest)
        for at in (0, 1)
    ]


@op("CropAndResizeGradImage", "float32 grads, float32 boxes, int32 box_ind, int32 image_size")
def image_grad(grads: Array, boxes: Array, sources: Array, size: Array, *, method: str) -> Array:
    require(method in ("bilinear", "nearest"), "method must be bilinear or nearest")
    require(size.shape == (4,), "image_size must be four numbers")
    shape = checked_shape(size)
    rows, columns = _axes(grads, boxes, sources, shape, method == "nearest")
    total = np.zeros(shape, np.float32)
    for i, j in itertools.product((0, 1), repeat=2):
        at = sources.reshape(-1, 1, 1), rows.neighbours[i], columns.neighbours[j]
        np.add.at(total, at, grads * (rows.shares[i] * columns.shares[j])[..., None])
    return total


@op("CropAndResizeGradBoxes", f"float32 grads, {REAL} image, float32 boxes, int32 box_ind")
def boxes_grad(grads: Array, image: Array, boxes: Array, sources: Array, *, method: str) -> Array:
    require(method == "bilinear", "method must be bilinear")
    rows, columns = _axes(grads, boxes, sources, image.shape, nearest=False)
    sources = sources.reshape(-1, 1, 1)
    (a, b), (c, d) = (
        [pixels_at(image, sources, y, x).astype(np.float32) for x in columns.neighbours]
        for y in rows.neighbours
    )

    def slope(axis: _Axis, other: _Axis, size: int, *differences: Array) -> list[Array]:
        pulls = sum((grads * x).sum(3) * share for x, share in zip(differences, other.shares))
        pulls = pulls * axis.inside * (size - 1)
        return [(pulls * way).sum((1, 2)) for way in (1 - axis.way, axis.way)]

    top, bottom = slope(rows, columns, image.shape[1], c - a, d - b)
    left, right = slope(columns, rows, image.shape[2], b - a, d - c)
    return np.stack([top, left, bottom, right], 1)
