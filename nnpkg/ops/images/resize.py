"""Resizes images, and gives the gradients of that."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

import nnpkg
from nnpkg.ops._tensorflow import FLOAT, REAL, Array, declarer, of_rank, require
from nnpkg.ops.images import _taps
from nnpkg.ops.images._pixels import batch_of_images, new_size, pixels_at
from nnpkg.ops.images._taps import Taps

ops = nnpkg.Registry()
op = declarer(ops)

_RESIZE = f"{REAL} images, int32 size"
_PLACEMENT = "float32 scale, float32 translation"


def _axes(taps: Callable[..., Taps], images: Array, size: Array, *options: bool) -> list[Taps]:
    require(batch_of_images("images", images).shape[3], "images must have channels")
    return [taps(*sizes, *options) for sizes in zip(images.shape[1:3], new_size(images, size))]


def _grid(images: Array, rows: Array, columns: Array) -> Array:
    return pixels_at(images, np.arange(len(images))[:, None, None], rows[:, None], columns)


@op("ResizeNearestNeighbor", _RESIZE)
def nearest(images: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool) -> Array:
    rows, columns = _axes(_taps.nearest, images, size, align_corners, half_pixel_centers)
    return _grid(images, rows.sources[0], columns.sources[0])


def _blend(first: Array, second: Array, share: Array) -> Array:
    """Overwrites `second`. Unlike a weighted sum, this keeps an even colour exact."""
    second -= first
    second *= share
    second += first
    return second


@op("ResizeBilinear", _RESIZE, "float32")
def bilinear(images: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool) -> Array:
    rows, columns = _axes(_taps.linear, images, size, align_corners, half_pixel_centers)
    if images.shape[1:3] == tuple(size):
        return images
    # A share for each channel, since numpy is slow to broadcast along a short last axis.
    across = columns.weights[1][:, None].repeat(images.shape[3], 1)

    def line(sources: Array) -> Array:
        left, right = (
            _grid(images, sources, at).astype("f4", copy=False) for at in columns.sources
        )
        return _blend(left, right, across)

    return _blend(line(rows.sources[0]), line(rows.sources[1]), rows.weights[1][:, None, None])


@op("ResizeBicubic", _RESIZE, "float32")
def bicubic(images: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool) -> Array:
    return _taps.apply(images, _axes(_taps.cubic, images, size, align_corners, half_pixel_centers))


@op("ResizeArea", _RESIZE, "float32")
def area(images: Array, size: Array, *, align_corners: bool) -> Array:
    return _taps.apply(images, _axes(_taps.area, images, size, align_corners))


def _backwards(
    taps: Callable[..., Taps], grads: Array, size: Sequence[int], *options: bool
) -> Array:
    batch_of_images("grads", grads)
    axes = [taps(old, new, *options) for old, new in zip(size, grads.shape[1:3])]
    return _taps.apply_backwards(grads, axes, size)


def _original_size(grads: Array, original: Array) -> Sequence[int]:
    batch_of_images("original_image", original)
    require(grads.shape[::3] == original.shape[::3], "grads and original_image do not match")
    return list(original.shape[1:3])


@op("ResizeNearestNeighborGrad", f"{REAL} grads, int32 size")
def nearest_grad(
    grads: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool
) -> Array:
    old = new_size(of_rank("grads", grads, 4), size)
    return _backwards(_taps.nearest, grads, old, align_corners, half_pixel_centers)


@op("ResizeBilinearGrad", f"float32 grads, {FLOAT} original_image")
def bilinear_grad(
    grads: Array, original: Array, *, align_corners: bool, half_pixel_centers: bool
) -> Array:
    old = _original_size(grads, original)
    return _backwards(_taps.linear, grads, old, align_corners, half_pixel_centers)


@op("ResizeBicubicGrad", "float32 grads, float32|float64 original_image")
def bicubic_grad(
    grads: Array, original: Array, *, align_corners: bool, half_pixel_centers: bool
) -> Array:
    old = _original_size(grads, original)
    return _backwards(_taps.cubic, grads, old, align_corners, half_pixel_centers)


def _filters(
    old: Sequence[int], new: Sequence[int], scale: Array, shift: Array, kind: str, antialias: bool
) -> list[Taps]:
    require(scale.shape == shift.shape == (2,), "scale and translation must be two numbers each")
    return [_taps.filtered(*axis, kind, antialias) for axis in zip(old, new, scale, shift)]


@op("ScaleAndTranslate", f"{_RESIZE}, {_PLACEMENT}", "float32")
def scale_and_translate(
    images: Array, size: Array, scale: Array, shift: Array, *, kernel_type: str, antialias: bool
) -> Array:
    require(batch_of_images("images", images).shape[3], "images must have channels")
    old, new = images.shape[1:3], new_size(images, size)
    return _taps.apply(images, _filters(old, new, scale, shift, kernel_type, antialias))


@op("ScaleAndTranslateGrad", f"float32 grads, float32 original_image, {_PLACEMENT}", "float32")
def scale_and_translate_grad(
    grads: Array, original: Array, scale: Array, shift: Array, *, kernel_type: str, antialias: bool
) -> Array:
    old, new = _original_size(of_rank("grads", grads, 4), original), grads.shape[1:3]
    return _taps.apply_backwards(
        grads, _filters(old, new, scale, shift, kernel_type, antialias), old
    )
