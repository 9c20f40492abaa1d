"""Samples images at other places: projective transforms and glimpses."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

import nnpkg
from nnpkg.ops._tensorflow import FLOAT, Array, checked_shape, declarer, of_rank, require, scalar
from nnpkg.ops.images._pixels import batch_of_images, indices, new_size, pixels_at, round_away

ops = nnpkg.Registry()
op = declarer(ops)


def _reflect(places: Array, size: int) -> Array:
    turn = np.fmod(places, np.float32(2 * size))
    before = np.where(turn < -size, turn + 2 * size, -turn - 1)
    return np.where(places < 0, before, np.where(turn >= size, 2 * size - turn - 1, turn))


def _wrap(places: Array, size: int) -> Array:
    # TensorFlow counts the turns with one length, and takes them off with another.
    turns = np.trunc(places / np.float32(max(size - 1, 1))) - (places < 0)
    return np.where((places < 0) | (places > size - 1), places - size * turns, places)


_FOLDS: dict[str, Callable[[Array, int], Array]] = {
    "REFLECT": _reflect,
    "WRAP": _wrap,
    "NEAREST": lambda places, _: places,
}


def _read(images: Array, y: Array, x: Array, fill: Array) -> Array:
    """The pixels at whole places, which have the shape [batch or 1, rows, columns]."""
    count, height, width, _ = images.shape
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    image = np.arange(count)[:, None, None]
    pixels = pixels_at(images, image, indices(y, height), indices(x, width))
    return np.where(inside[..., None], pixels, fill)


_TRANSFORM = f"{FLOAT}|uint8|int32|int64 images, float32 transforms, int32 output_shape"


@op("ImageProjectiveTransformV2", _TRANSFORM)
@op("ImageProjectiveTransformV3", f"{_TRANSFORM}, float32 fill_value")
def transform(
    images: Array,
    transforms: Array,
    size: Array,
    fill_value: Array | None = None,
    *,
    interpolation: str,
    fill_mode: str,
) -> Array:
    count, height, width, _ = batch_of_images("images", images).shape
    require(transforms.shape in ((1, 8), (count, 8)), "transforms must be [batch or 1, 8]")
    require(interpolation in ("NEAREST", "BILINEAR"), "interpolation must be NEAREST or BILINEAR")
    require(fill_mode in ("CONSTANT", *_FOLDS), f"fill_mode must be CONSTANT, {', '.join(_FOLDS)}")
    fill = np.array(0 if fill_value is None else scalar("fill_value", fill_value))
    fill = fill.astype(images.dtype)
    rows, columns = (np.arange(n, dtype=np.float32) for n in new_size(images, size, "output_shape"))
    t, rows = transforms.T[..., None, None], rows[:, None]
    depth = t[6] * columns + t[7] * rows + 1
    x, y = ((t[at] * columns + t[at + 1] * rows + t[at + 2]) / depth for at in (0, 3))
    if fold := _FOLDS.get(fill_mode):
        x, y = np.clip(fold(x, width), 0, width - 1), np.clip(fold(y, height), 0, height - 1)

    if interpolation == "NEAREST":
        result = _read(images, round_away(y), round_away(x), fill)
    else:
        top, left = np.floor(y), np.floor(x)

        def line(row: Array) -> Array:
            a, b = (_read(images, row, at, fill).astype(np.float32) for at in (left, left + 1))
            blended: Array = (left + 1 - x)[..., None] * a + (x - left)[..., None] * b
            return blended

        result = (top + 1 - y)[..., None] * line(top) + (y - top)[..., None] * line(top + 1)
    if not depth.all():
        result = np.where(depth[..., None] == 0, fill, result.astype(images.dtype))
    return result


def _noise(images: Array, shape: tuple[int, ...], kind: str) -> Array:
    """Unseeded, as in TensorFlow."""
    random = np.random.default_rng()
    if kind == "zero":
        return np.zeros((), np.float32)
    axes = (1, 2, 3) if kind == "uniform" else (1, 2)
    low, high = images.min(axes, keepdims=True), images.max(axes, keepdims=True)
    mean, deviation = images.mean(axes, keepdims=True), images.std(axes, keepdims=True)
    if kind == "uniform":
        values = low + random.random(shape, np.float32) * (high - low)
    else:
        values = mean + random.standard_normal(shape, np.float32) * deviation
    clipped: Array = np.clip(values, low, high)
    return clipped


_GLIMPSE = "float32 input, int32 size, float32 offsets"


@op("ExtractGlimpse", _GLIMPSE, "float32")
@op("ExtractGlimpseV2", _GLIMPSE, "float32")
def glimpse(
    images: Array,
    size: Array,
    offsets: Array,
    *,
    centered: bool,
    normalized: bool,
    uniform_noise: bool,
    noise: str,
    node: nnpkg.Node,
) -> Array:
    count, height, width, depth = batch_of_images("input", images).shape
    require(of_rank("size", size, 1).size == 2, "size must be two numbers")
    require(offsets.shape == (count, 2), "offsets must have the shape [batch, 2]")
    require(not (uniform_noise and noise), "uniform_noise and noise exclude each other")
    noise = noise or ("uniform" if uniform_noise else "gaussian")
    require(noise in ("uniform", "gaussian", "zero"), "noise must be uniform, gaussian or zero")
    shape = checked_shape((count, *size, depth))
    if not all(shape):
        return np.zeros(shape, np.float32)

    first_version = not node.op.endswith("V2")
    extent = np.array([height, width], np.float32)
    corners = offsets * extent if normalized else offsets
    if centered:
        corners = (corners / 2 if first_version or normalized else corners) + extent / 2
    if first_version or (centered and normalized):
        corners = corners - size.astype(np.float32) / 2
    top, left = np.trunc(corners).T[..., None, None]
    y, x = top + np.arange(shape[1])[:, None], left + np.arange(shape[2])
    return _read(images, y, x, _noise(images, shape, noise))
