"""Pooling over regions of random sizes. With a seed, the regions are TensorFlow's."""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import Array, Shape, checked_shape, declarer, of_rank, require
from ._layers import of_shape

ops = nnpkg.Registry()
op = declarer(ops)

_TYPES = "float32|float64|int32|int64"
_BOUNDS = "int64 row_pooling_sequence, int64 col_pooling_sequence"
_WORD = 1 << 32


def _philox(key: int, counter: int) -> Iterator[list[int]]:
    """TensorFlow's generator, in blocks of four words. These ops need only a few."""
    while True:
        a, b, c, d = (counter // _WORD**i % _WORD for i in range(4))
        for step in range(10):
            (high_a, low_a), (high_c, low_c) = (
                divmod(0xD2511F53 * a, _WORD),
                divmod(0xCD9E8D57 * c, _WORD),
            )
            a = high_c ^ b ^ (key + step * 0x9E3779B9) % _WORD
            c = high_a ^ d ^ (key // _WORD + step * 0xBB67AE85) % _WORD
            b, d = low_c, low_a
        yield [a, b, c, d]
        counter += 1


def _spaced_bounds(size: int, count: int, blocks: Iterator[list[int]]) -> Array:
    """Evenly spaced, from a random start that leaves the first and last region a usual size."""
    high, low, _, _ = next(blocks)
    fraction = (high % (1 << 20) * _WORD + low) / (1 << 52)
    ratio, least = size / count, size // count
    start = fraction * min((least + 2) / ratio - 1, (size + 1 - least) / ratio - (count - 1))
    return np.array([0, *np.ceil(ratio * (np.arange(1, count) + start)) - 1, size], np.int64)


def _shuffled_bounds(size: int, count: int, blocks: Iterator[list[int]]) -> Array:
    lengths = [size // count + (i < size % count) for i in range(count)]
    words = [word for _ in range(0, count, 4) for word in next(blocks)]
    for i in range(count - 1):
        other = i + words[i] % (count - i)
        lengths[i], lengths[other] = lengths[other], lengths[i]
    return np.cumsum([0, *lengths])


class _Regions:
    """All regions as arrays [rows, columns, cells]. A short one repeats its last row or column."""

    def __init__(self, shape: Shape, bounds: Sequence[Array], overlapping: bool) -> None:
        require(len(shape) == 4 and all(shape), f"the input must be a batch of images, not {shape}")
        (top, bottom), (left, right) = (
            self._ends(*pair, overlapping) for pair in zip(bounds, shape[1:])
        )
        self.pooled = (shape[0], len(top), len(left), shape[3])
        height, width = (bottom - top).max() + 1, (right - left).max() + 1
        checked_shape((*self.pooled, height, width))
        down, across = np.divmod(np.arange(height * width), width)
        rows, columns = top[:, None, None] + down, left[:, None] + across
        bottom, right = bottom[:, None, None], right[:, None]
        self.cells: Any = slice(None), np.minimum(rows, bottom), np.minimum(columns, right)
        self.is_first = ((rows <= bottom) & (columns <= right))[..., None]
        self.sizes = self.is_first.sum(2)

    @staticmethod
    def _ends(bounds: Array, size: int, overlapping: bool) -> tuple[Array, Array]:
        rises = bounds.ndim == 1 and len(bounds) > 1 and (bounds[1:] > bounds[:-1]).all()
        require(
            rises and bounds[0] >= 0 and bounds[-1] <= size,
            "a pooling sequence must rise within the input",
        )
        return bounds[:-1], np.minimum(bounds[1:] - (not overlapping), size - 1)

    def maxima(self, x: Array) -> Any:
        return x[self.cells].max(3)

    def means(self, x: Array) -> Any:
        sums = x[self.cells].sum(3, where=self.is_first)
        return (
            sums / self.sizes if x.dtype.kind == "f" else np.sign(sums) * (abs(sums) // self.sizes)
        )

    def spread(self, shape: Shape, shares: Array) -> Array:
        result = np.zeros(shape, shares.dtype)
        np.add.at(result, self.cells, shares)
        return result


def _declare(name: str, reduce: Any) -> None:
    @op(name, f"{_TYPES} value")
    class Pool:
        def __init__(self, *, node: nnpkg.Node) -> None:
            self._options = options = node.options
            self._seeds = options["seed"] % 2**64, options["seed2"] % 2**64
            if options["deterministic"] and not any(self._seeds):
                self._seeds = secrets.randbits(64), secrets.randbits(64)

        def __call__(self, x: Array) -> tuple[Array, ...]:
            options, sizes = self._options, of_rank("value", x, 4).shape
            require(options["deterministic"] or not any(self._seeds), "seeds need `deterministic`")
            ratios = options["pooling_ratio"]
            fits = len(ratios) == 4 and all(1 <= r <= n for r, n in zip(ratios, sizes))
            require(
                fits and ratios[0] == ratios[3] == 1,
                f"pooling_ratio {ratios} does not fit {list(sizes)}",
            )
            key, stream = self._seeds if any(self._seeds) else (secrets.randbits(64), 0)
            blocks = _philox(key, stream << 64)
            draw = _spaced_bounds if options["pseudo_random"] else _shuffled_bounds
            bounds = [
                draw(sizes[i], int(np.float32(sizes[i]) / np.float32(ratios[i])), blocks)
                for i in (1, 2)
            ]
            return reduce(_Regions(sizes, bounds, options["overlapping"]), x), *bounds


_declare("FractionalMaxPool", _Regions.maxima)
_declare("FractionalAvgPool", _Regions.means)


@op(
    "FractionalMaxPoolGrad",
    f"{_TYPES} orig_input, {_TYPES} orig_output, {_TYPES} out_backprop, {_BOUNDS}",
)
def max_gradient(x: Array, _: Array, dy: Array, *bounds: Array, overlapping: bool) -> Array:
    regions = _Regions(x.shape, bounds, overlapping)
    cells = x[regions.cells]
    shares, given = np.zeros_like(cells), of_shape("out_backprop", dy, regions.pooled)
    np.put_along_axis(shares, cells.argmax(3, keepdims=True), given[:, :, :, None], 3)
    return regions.spread(x.shape, shares)


@op("FractionalAvgPoolGrad", f"int64 orig_input_tensor_shape, {_TYPES} out_backprop, {_BOUNDS}")
def mean_gradient(sizes: Array, dy: Array, *bounds: Array, overlapping: bool) -> Array:
    shape = checked_shape(of_rank("orig_input_tensor_shape", sizes, 1))
    regions = _Regions(shape, bounds, overlapping)
    shares = of_shape("out_backprop", dy, regions.pooled) / regions.sizes
    return regions.spread(shape, np.where(regions.is_first, shares[:, :, :, None], 0))
