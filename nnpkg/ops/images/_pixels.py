"""What the image ops share."""

from __future__ import annotations

import numpy as np

from nnpkg.ops._tensorflow import Array, checked_shape, of_rank, require


def batch_of_images(name: str, images: Array) -> Array:
    of_rank(name, images, 4)
    require(all(images.shape[1:3]), f"{name} must have rows and columns")
    return images


def new_size(images: Array, size: Array, name: str = "size") -> tuple[int, int]:
    """The rows and columns that a batch of images is to get."""
    require(size.shape == (2,) and size.min() > 0, f"{name} must be two positive numbers")
    rows, columns = checked_shape(size)
    checked_shape((len(images), rows, columns, images.shape[3]))
    return rows, columns


def round_away(x: Array) -> Array:
    """Halves go away from zero, where numpy's go to the even neighbour."""
    whole = np.trunc(x)
    rounded: Array = whole + np.trunc(2 * (x - whole))
    return rounded


def indices(places: Array, size: int) -> Array:
    """Whole numbers as the closest indices along an axis. NaN gives one of the ends."""
    inside: Array = np.fmin(np.fmax(places, 0), size).astype(np.intp)
    return np.minimum(inside, size - 1, out=inside)


def pixels_at(images: Array, image: Array, row: Array, column: Array) -> Array:
    """`images[image, row, column]`, but several times as fast."""
    count, height, width, depth = images.shape
    flat = images.reshape(count * height * width, depth)
    pixels: Array = flat.take((image * height + row) * width + column, axis=0)
    return pixels
