"""Resizing along one axis: which input pixels make each output pixel, and with which weights.

Places are computed in float32, step by step as in TensorFlow, since rounding picks the pixels.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nnpkg.ops._tensorflow import Array, checked_shape, require
from nnpkg.ops.images._pixels import indices, round_away

f32 = np.float32
_TINY = 1000 * np.finfo(f32).tiny


class Taps(NamedTuple):
    """Both have a row for each tap, and a column for each output pixel."""

    sources: Array
    weights: Array


def _along(weights: Array, axis: int) -> Array:
    return weights.reshape(-1, *[1] * (3 - axis))


def apply(images: Array, axes: Sequence[Taps]) -> Array:
    for axis, taps in enumerate(axes, 1):
        shape = (*images.shape[:axis], taps.sources.shape[1], *images.shape[axis + 1 :])
        total = np.zeros(checked_shape(shape), f32)
        for sources, weights in zip(*taps):
            total += images.take(sources, axis).astype(f32, copy=False) * _along(weights, axis)
        images = total
    return images


def apply_backwards(gradients: Array, axes: Sequence[Taps], size: Sequence[int]) -> Array:
    """The transpose of `apply`, for images of this size."""
    for axis, taps in enumerate(axes, 1):
        shape = (*gradients.shape[:axis], size[axis - 1], *gradients.shape[axis + 1 :])
        total = np.zeros(checked_shape(shape), np.result_type(gradients, f32))
        for sources, weights in zip(*taps):
            shares = gradients * _along(weights, axis)
            np.add.at(total.swapaxes(0, axis), sources, shares.swapaxes(0, axis))
        gradients = total
    return gradients


def _step(old: int, new: int, align_corners: bool) -> f32:
    ends = int(align_corners and new > 1)
    return f32(old - ends) / f32(new - ends)


def _places(old: int, new: int, align_corners: bool, half_pixel: bool, back: float = 0.5) -> Array:
    require(not (align_corners and half_pixel), "align_corners excludes half_pixel_centers")
    pixels, step = np.arange(new).astype(f32), _step(old, new, align_corners)
    return (pixels + f32(0.5)) * step - f32(back) if half_pixel else pixels * step


def _normalised(weights: Array) -> Array:
    total = weights.sum(0)
    return np.where(abs(total) >= _TINY, weights * (1 / total), f32(0))


def nearest(old: int, new: int, align_corners: bool, half_pixel: bool) -> Taps:
    places = _places(old, new, align_corners, half_pixel, back=0)
    sources = indices(round_away(places) if align_corners else np.floor(places), old)
    return Taps(sources[None], np.ones((1, new), f32))


def linear(old: int, new: int, align_corners: bool, half_pixel: bool) -> Taps:
    places = _places(old, new, align_corners, half_pixel)
    share = places - np.floor(places)
    sources = indices(np.stack([np.floor(places), np.ceil(places)]), old)
    return Taps(sources, np.stack([1 - share, share]))


def _keys(x: Array, a: float = -0.5) -> Array:
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return np.where(x < 1, near, far * (x < 2))


def cubic(old: int, new: int, align_corners: bool, half_pixel: bool) -> Taps:
    places = _places(old, new, align_corners, half_pixel)
    offsets = np.arange(-1.0, 3)[:, None]
    wanted = np.floor(places) + offsets
    # TensorFlow reads the weights from a table of this many steps.
    share = np.rint((places - np.floor(places)) * 1024) / 1024
    sources = indices(wanted, old)
    weights = _keys(abs(share - offsets), -0.5 if half_pixel else -0.75).astype(f32)
    return Taps(sources, _normalised(weights * (sources == wanted)) if half_pixel else weights)


def _spans(first: Array, last: Array) -> tuple[Array, Array]:
    """The pixels from first to last in columns of one length, and which of them are no padding."""
    length, _ = checked_shape((max((last - first).max(initial=0), 0) + 1, len(first)))
    pixels = first + np.arange(length, dtype=first.dtype)[:, None]
    return np.minimum(pixels, last), pixels <= last


def area(old: int, new: int, align_corners: bool) -> Taps:
    step = _step(old, new, align_corners and old > 1)
    edges = np.arange(new + 1).astype(f32) * step
    pixels, real = _spans(np.floor(edges[:-1]), np.ceil(edges[1:]) - 1)
    covered = np.minimum(pixels + 1, edges[1:]) - np.maximum(pixels, edges[:-1])
    return Taps(indices(pixels, old), covered * real / step)


def _lanczos(radius: int) -> Callable[[Array], Array]:
    return lambda x: np.where(x <= 1e-3, 1, np.sinc(x) * np.sinc(x / radius) * (x <= radius))


def _mitchell(x: Array) -> Array:
    near, far = (7 / 6 * x - 2) * x * x + 8 / 9, ((2 - 7 / 18 * x) * x - 10 / 3) * x + 16 / 9
    return np.where(x < 1, near, far * (x < 2))


# The radius of each filter, and its weight at a distance.
_FILTERS: dict[str, tuple[float, Callable[[Array], Array]]] = {
    **{f"lanczos{radius}": (radius, _lanczos(radius)) for radius in (1, 3, 5)},
    "gaussian": (1.5, lambda x: np.exp(-2 * x * x) * (x < 1.5)),
    "box": (1, lambda x: np.heaviside(0.5 - x, 0.5)),
    "triangle": (1, lambda x: np.maximum(1 - x, 0)),
    "keyscubic": (2, _keys),
    "mitchellcubic": (2, _mitchell),
}


def filtered(old: int, new: int, scale: f32, shift: f32, kind: str, antialias: bool) -> Taps:
    require(kind.lower() in _FILTERS, f"kernel_type must be one of {', '.join(_FILTERS)}")
    require(scale > 0, "scale must be positive")
    radius, weight = _FILTERS[kind.lower()]
    step = f32(1) / scale
    stretch = max(step, f32(1)) if antialias else f32(1)
    places = (np.arange(new).astype(f32) + f32(0.5)) * step - step * shift
    reach = f32(radius) * stretch
    first, last = np.ceil(places - reach - f32(0.5)), np.floor(places + reach - f32(0.5))
    sources, real = _spans(indices(first, old), indices(last, old))
    distances = abs((sources.astype(f32) + f32(0.5) - places) * (f32(1) / stretch))
    weights = np.where(real & (places >= 0) & (places <= old), weight(distances), 0)
    return Taps(sources, _normalised(weights.astype(f32)))
