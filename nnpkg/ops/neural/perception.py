"""TFLite's own ops for the unpooling and the warping of TensorFlow Addons."""

from __future__ import annotations

import math
import struct
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import Array, Shape, checked_shape, like_first, require
from ._layers import of_shape

ops = nnpkg.Registry()

_SAME, _VALID = 1, 2
# TFLite's pooling parameters: the padding, then the strides and the filter's size, width first.
# An activation and some computed values follow, and are not used.
_POOLING = struct.Struct("<5i20x")


def _has_pooling_options(node: nnpkg.Node) -> bool:
    if len(node.raw_options) != _POOLING.size:
        return False
    padding, *sizes = _POOLING.unpack(node.raw_options)
    return padding in (_SAME, _VALID) and min(sizes) > 0


def _unpooled_shape(
    values: nnpkg.TensorSpec, indices: nnpkg.TensorSpec, *, node: nnpkg.Node
) -> Shape:
    require(len(values.shape) == 4, "values must be [batch, height, width, channels]")
    require(indices.shape == values.shape, "indices must have the shape of the values")
    padding, stride_w, stride_h, filter_w, filter_h = _POOLING.unpack(node.raw_options)
    batch, height, width, channels = values.shape
    tail_h, tail_w = (stride_h, stride_w) if padding == _SAME else (filter_h, filter_w)
    return checked_shape(
        (batch, (height - 1) * stride_h + tail_h, (width - 1) * stride_w + tail_w, channels)
    )


def _unpool(values: Array, indices: Array, *, out: Array) -> None:
    """An index is a position in one image of the output."""
    out[...] = 0
    if values.size:
        size = math.prod(out.shape[1:])
        require(indices.min() >= 0 and indices.max() < size, "an index lies outside the output")
        rows = (len(values), -1)
        np.put_along_axis(out.reshape(rows), indices.reshape(rows), values.reshape(rows), 1)


for _name in ("MaxUnpooling2D", "LiteRtMaxUnpooling2D"):
    _kernel = ops.op(_name, version=1, schema="(float32 values, int32 indices) -> (float32)")(
        _unpool
    )
    _kernel.shape(_unpooled_shape)
    _kernel.when(_has_pooling_options)


def _neighbours(position: Array, size: int) -> tuple[Array, Array]:
    """The first of the two pixels around a position, and the weight of the second."""
    position = np.fmin(np.fmax(position, 0), size - 1)
    first = np.minimum(np.floor(position), size - 2)
    return first.astype(np.intp), (position - first)[..., None]


@ops.op("DenseImageWarp", version=1, schema="(float32 image, float32 flow) -> (float32)")
def dense_image_warp(image: Array, flow: Array) -> Any:
    """Samples each pixel from its own position less its flow, with the edges repeated."""
    require(image.ndim == 4 and min(image.shape[1:3]) >= 2, "the image must be at least 2x2")
    of_shape("flow", flow, (*image.shape[:3], 2))
    if not image.size:
        return image
    n, rows, columns = np.indices(image.shape[:3], sparse=True)
    top, down = _neighbours(rows.astype(np.float32) - flow[..., 0], image.shape[1])
    left, right = _neighbours(columns.astype(np.float32) - flow[..., 1], image.shape[2])

    def along(row: Array) -> Any:
        start = image[n, row, left]
        return start + right * (image[n, row, left + 1] - start)

    upper = along(top)
    return upper + down * (along(top + 1) - upper)


dense_image_warp.shape(like_first)


@dense_image_warp.when
def _is_tflites_warp(node: nnpkg.Node) -> bool:
    image, flow = node.inputs
    fits = image and flow and len(image.shape) == len(flow.shape) == 4 and flow.shape[3] == 2
    return bool(fits) and not node.raw_options
