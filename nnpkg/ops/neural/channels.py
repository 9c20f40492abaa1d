"""Ops that work on channels: biases, and the normalizations that have no native kernel."""

from __future__ import annotations

from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import (
    COMPLEX,
    FLOAT,
    INTEGER,
    NUMBER,
    Array,
    declarer,
    like_first,
    of_rank,
    require,
)
from ._layers import of_shape, widened

ops = nnpkg.Registry()
op = declarer(ops)


def _channels_last(x: Array, data_format: str) -> Array:
    known = data_format in ("NHWC", "NDHWC", "NCHW", "NCDHW")
    require(known, f"the data_format '{data_format}' is not implemented")
    return np.moveaxis(x, 1, -1) if data_format[1] == "C" else x


def _as_given(x: Array, data_format: str) -> Array:
    return np.moveaxis(x, -1, 1) if data_format[1] == "C" else x


def _total(x: Array) -> Array:
    """For each channel. numpy adds row after row here, so float32 would lose much."""
    precise = np.result_type(x, np.float64) if x.dtype.kind in "fc" else x.dtype
    return np.asarray(x.sum(tuple(range(x.ndim - 1)), precise), x.dtype)


_BIAS_ADD = f"{INTEGER}|{COMPLEX} value, {INTEGER}|{COMPLEX} bias"


@op("BiasAdd", _BIAS_ADD, shape=like_first)
@op("BiasAddV1", _BIAS_ADD, shape=like_first)
def bias_add(value: Array, bias: Array, *, data_format: str = "NHWC") -> Array:
    value = _channels_last(of_rank("value", value, 2, np.inf), data_format)
    return _as_given(value + of_shape("bias", bias, value.shape[-1:]), data_format)


@op("BiasAddGrad", f"{NUMBER} out_backprop")
def bias_add_grad(gradient: Array, *, data_format: str) -> Array:
    of_rank("out_backprop", gradient, 2, np.inf)
    return _total(_channels_last(widened(gradient), data_format))


_GRADIENT = f"{FLOAT} y_backprop, {FLOAT} x, float32 scale, float32 mean, float32 variance"


@op("FusedBatchNormGrad", _GRADIENT)
@op("FusedBatchNormGradV2", _GRADIENT)
@op("FusedBatchNormGradV3", f"{_GRADIENT}, float32 reserved")
def batch_norm_grad(
    dy: Array, x: Array, *statistics: Array, epsilon: float, data_format: str, is_training: bool
) -> tuple[Any, ...]:
    of_shape("y_backprop", dy, of_rank("x", x, 4, 5).shape)
    dy, x = (_channels_last(widened(each), data_format) for each in (dy, x))
    names = ("scale", "reserve_space_1", "reserve_space_2")
    scale, mean, variance = (of_shape(*pair, x.shape[-1:]) for pair in zip(names, statistics))
    inverse_deviation = 1 / np.sqrt(variance + np.float32(epsilon))
    normalized = (x - mean) * inverse_deviation
    d_scale, d_offset = _total(dy * normalized), _total(dy)
    if is_training and x.size:  # Then the mean and the variance depend on x too.
        dy = dy - (d_offset + normalized * d_scale) / np.float32(x.size // scale.size)
    return _as_given(dy * (scale * inverse_deviation), data_format), d_scale, d_offset, [], []


def _sum_of_neighbours(x: Array, radius: int) -> Array:
    require(radius >= 0, f"depth_radius is {radius}, and must not be negative")
    total = x.copy()
    for distance in range(1, min(radius + 1, x.shape[-1]) if x.size else 0):
        total[..., distance:] += x[..., :-distance]
        total[..., :-distance] += x[..., distance:]
    return total


@op("LRN", f"{FLOAT} input", shape=like_first)
def lrn(x: Array, *, depth_radius: int, bias: float, alpha: float, beta: float) -> Any:
    x = widened(of_rank("input", x, 4))
    return x * (bias + alpha * _sum_of_neighbours(x * x, depth_radius)) ** -beta


@op("LRNGrad", f"{FLOAT} input_grads, {FLOAT} input_image, {FLOAT} output_image", shape=like_first)
def lrn_grad(
    dy: Array, x: Array, y: Array, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Any:
    shape = of_rank("input_grads", dy, 4).shape
    x, y = widened(of_shape("input_image", x, shape)), widened(of_shape("output_image", y, shape))
    dy, norm = widened(dy), bias + alpha * _sum_of_neighbours(x * x, depth_radius)
    return dy * norm**-beta - 2 * alpha * beta * x * _sum_of_neighbours(dy * y / norm, depth_radius)
