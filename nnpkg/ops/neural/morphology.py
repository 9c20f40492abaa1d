"""Grayscale dilation, which erosion uses too, and its gradients."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import nnpkg

from .._tensorflow import REAL, Array, checked_shape, declarer, of_rank, require
from ._layers import of_shape, widened

ops = nnpkg.Registry()
op = declarer(ops)


class _Axis(NamedTuple):
    size: int
    filter: int
    stride: int
    rate: int
    before: int
    out: int

    def cells(self) -> Iterator[tuple[int, slice, slice]]:
        """Each cell of the filter, the outputs for which it is inside the image, and where."""
        for cell in range(self.filter):
            offset = cell * self.rate - self.before
            first = max(0, -(offset // self.stride))
            end = min(self.out, (self.size - 1 - offset) // self.stride + 1)
            if first < end:
                start, last = (offset + at * self.stride for at in (first, end - 1))
                yield cell, slice(first, end), slice(start, last + 1, self.stride)


def _axis(size: int, cells: int, stride: int, rate: int, padding: str) -> _Axis:
    reach = (cells - 1) * rate + 1
    if padding == "SAME":
        out = -(-size // stride)
        return _Axis(size, cells, stride, rate, max(0, (out - 1) * stride + reach - size) // 2, out)
    require(padding == "VALID", f"padding is '{padding}', not SAME or VALID")
    room = size - reach + stride
    require(room > -stride, f"a window of {reach} is larger than the input's size of {size}")
    return _Axis(size, cells, stride, rate, 0, max(0, room) // stride)


class _Dilation:
    def __init__(self, *, strides: Sequence[int], rates: Sequence[int], padding: str) -> None:
        self._steps, self._padding = {"strides": strides, "rates": rates}, padding

    def _axes(self, x: Array, w: Array) -> list[_Axis]:
        for name, steps in self._steps.items():
            valid = len(steps) == 4 and steps[0] == steps[3] == 1 and min(steps) > 0
            require(valid, f"{name} must be [1, height, width, 1] and positive, not {steps}")
        channels = of_rank("input", x, 4).shape[3]
        of_shape("filter", w, (*of_rank("filter", w, 3).shape[:2], channels))
        sides = zip(x.shape[1:3], w.shape, *(steps[1:3] for steps in self._steps.values()))
        return [
            _axis(size, cells, stride, rate, self._padding) for size, cells, stride, rate in sides
        ]

    def best(
        self, x: Array, w: Array, with_cells: bool = False
    ) -> tuple[Array, Array, list[_Axis]]:
        """The maxima, and if asked, the first cell of the filter that gives each, or else -1."""
        rows, columns = axes = self._axes(x, w)
        x, w = widened(x), widened(w)
        shape = checked_shape((len(x), rows.out, columns.out, x.shape[3]))
        lowest = np.finfo(x.dtype).min if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        maxima, cells = np.full(shape, lowest, x.dtype), np.full(shape if with_cells else 0, -1)
        for a, out_rows, in_rows in rows.cells() if maxima.size and w.size else ():
            for e, out_columns, in_columns in columns.cells():
                sums, best = x[:, in_rows, in_columns] + w[a, e], maxima[:, out_rows, out_columns]
                if with_cells:
                    cells[:, out_rows, out_columns][sums > best] = a * columns.filter + e
                np.fmax(best, sums, out=best)
        return maxima, cells, axes


@op("Dilation2D", f"{REAL} input, {REAL} filter")
class Dilation(_Dilation):
    def __call__(self, x: Array, w: Array) -> Array:
        return self.best(x, w)[0]


def _sums(like: Array, places: tuple[Any, ...], gradient: Array) -> Array:
    result = np.zeros(like.shape, widened(gradient).dtype)
    np.add.at(result, places, widened(gradient))
    return result


_BACKWARD = f"{REAL} input, {REAL} filter, {REAL} out_backprop"


@op("Dilation2DBackpropInput", _BACKWARD)
class InputGradient(_Dilation):
    def __call__(self, x: Array, w: Array, dy: Array) -> Array:
        _, cells, axes = self.best(x, w, with_cells=True)
        of_shape("out_backprop", dy, cells.shape)
        if not dy.size:
            return np.zeros_like(x)
        n, rows, columns, c = np.ix_(*map(np.arange, cells.shape))
        # Where no cell wins, TensorFlow takes the window's first corner, moved into the image.
        winners = np.divmod(np.maximum(cells, 0), max(1, w.shape[1]))
        places = [
            np.clip(at * axis.stride - axis.before + cell * axis.rate, 0, axis.size - 1)
            for axis, at, cell in zip(axes, (rows, columns), winners)
        ]
        return _sums(x, (n, *places, c), dy)


@op("Dilation2DBackpropFilter", _BACKWARD)
class FilterGradient(_Dilation):
    def __call__(self, x: Array, w: Array, dy: Array) -> Array:
        _, cells, _ = self.best(x, w, with_cells=True)
        of_shape("out_backprop", dy, cells.shape)
        if not (dy.size and w.size):
            return np.zeros_like(w)
        return _sums(w, (*np.divmod(np.maximum(cells, 0), w.shape[1]), np.arange(w.shape[2])), dy)
