"""Changes colours: contrast, hue, saturation, HSV, and drawn boxes."""

from __future__ import annotations

import math

import numpy as np

import nnpkg
from nnpkg.ops._tensorflow import FLOAT, Array, declarer, like_first, of_rank, require, scalar

ops = nnpkg.Registry()
op = declarer(ops)

_IMAGES = "float16|float32 images"


def _widened(images: Array) -> Array:
    return images if images.dtype == np.float64 else images.astype(np.float32, copy=False)


@op("AdjustContrastv2", f"{_IMAGES}, float32 contrast_factor", shape=like_first)
def contrast(images: Array, factor: Array) -> Array:
    images = of_rank("images", images, 3, math.inf).astype(np.float32, copy=False)
    total = images.sum(-3, np.float64, keepdims=True).sum(-2, keepdims=True)
    mean = (total / math.prod(images.shape[-3:-1])).astype(np.float32)
    mean = mean.repeat(images.shape[-2], -2)  # numpy is slow to broadcast short rows.
    adjusted: Array = (images - mean) * scalar("contrast_factor", factor) + mean
    return adjusted


@op(
    "AdjustContrast",
    "uint8|int8|int16|int32|float32|float64 images, float32 factor, float32 low, float32 high",
    "float32",
    shape=like_first,
)
def clipped_contrast(images: Array, factor: Array, low: Array, high: Array) -> Array:
    return np.clip(contrast(images, factor), scalar("min_value", low), scalar("max_value", high))


def _channels(images: Array, lowest_rank: int) -> Array:
    of_rank("images", images, lowest_rank, math.inf)
    require(images.shape[-1] == 3, f"images must have 3 channels, not {images.shape[-1]}")
    return np.ascontiguousarray(np.moveaxis(_widened(images), -1, 0))


def _split(rgb: Array) -> tuple[Array, Array, Array]:
    """The hue from 0 to 6, the highest channel less the lowest, and the highest."""
    red, green, blue = rgb
    value = rgb.max(0)
    chroma = value - rgb.min(0)
    others = np.where(green == value, (blue - red) / chroma + 2, (red - green) / chroma + 4)
    hue = np.where(red == value, (green - blue) / chroma, others)
    return np.where(chroma > 0, np.where(hue < 0, hue + 6, hue), 0), chroma, value


def _joined(hue: Array, chroma: Array, value: Array) -> Array:
    missing = 2 - abs(hue - 3), abs(hue - 2) - 1, abs(hue - 4) - 1
    return np.stack([value - chroma * np.clip(share, 0, 1) for share in missing], -1)


def _saturation(chroma: Array, value: Array) -> Array:
    return np.where(value > 0, chroma / value, 0)


@op("RGBToHSV", f"{FLOAT} images", shape=like_first)
def rgb_to_hsv(images: Array) -> Array:
    hue, chroma, value = _split(_channels(images, 1))
    return np.stack([hue / 6, _saturation(chroma, value), value], -1)


@op("HSVToRGB", f"{FLOAT} images", shape=like_first)
def hsv_to_rgb(images: Array) -> Array:
    hue, saturation, value = _channels(images, 1)
    return _joined(hue * 6, saturation * value, value)


@op("AdjustHue", f"{_IMAGES}, float32 delta", shape=like_first)
def adjust_hue(images: Array, delta: Array) -> Array:
    hue, chroma, value = _split(_channels(images, 3))
    hue = hue + scalar("delta", delta) % 1 * 6
    return _joined(np.where(hue >= 6, hue - 6, hue), chroma, value)


@op("AdjustSaturation", f"{_IMAGES}, float32 scale", shape=like_first)
def adjust_saturation(images: Array, scale: Array) -> Array:
    hue, chroma, value = _split(_channels(images, 3))
    saturation = np.clip(_saturation(chroma, value) * scalar("scale", scale), 0, 1)
    return _joined(hue, saturation * value, value)


# Yellow, blue, red, lime, purple, olive, maroon, navy, aqua and fuchsia.
_PALETTE = (
    (1, 1, 0, 1), (0, 0, 1, 1), (1, 0, 0, 1), (0, 1, 0, 1), (0.5, 0, 0.5, 1),
    (0.5, 0.5, 0, 1), (0.5, 0, 0, 1), (0, 0, 0.5, 1), (0, 1, 1, 1), (1, 0, 1, 1),
)  # fmt: skip


@op("DrawBoundingBoxes", f"{_IMAGES}, float32 boxes", shape=like_first)
@op("DrawBoundingBoxesV2", f"{_IMAGES}, float32 boxes, float32 colors", shape=like_first)
def draw_boxes(images: Array, boxes: Array, colours: Array | None = None) -> Array:
    count, height, width, depth = of_rank("images", images, 4).shape
    require(depth in (1, 3, 4), "images must have 1, 3 or 4 channels")
    require(of_rank("boxes", boxes, 3).shape[::2] == (count, 4), "boxes must be [batch, boxes, 4]")
    if colours is not None:
        require(of_rank("colors", colours, 2).shape[1] >= depth, "colors has too few channels")
    if colours is None or not colours.size:
        colours = np.array(_PALETTE if depth > 1 else [[1]])
    edges = np.trunc(boxes * np.array([height - 1, width - 1] * 2, np.float32))
    first, last = edges[..., :2], edges[..., 2:]
    visible = ((first <= last) & (last >= 0) & (first < (height, width))).all(-1)
    canvas = images.copy()
    for image, box in np.argwhere(visible):
        top, left, bottom, right = np.clip(edges[image, box], -1, (height, width) * 2).astype(int)
        frame = canvas[image, max(top, 0) : bottom + 1, max(left, 0) : right + 1]
        rows = [at for at, drawn in ((0, top >= 0), (-1, bottom < height)) if drawn]
        columns = [at for at, drawn in ((0, left >= 0), (-1, right < width)) if drawn]
        frame[rows] = frame[:, columns] = colours[box % len(colours), :depth]
    return canvas
