"""TensorFlow's strided slices as numpy indices, for tensors and variables alike."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._tensorflow import Array, of_rank, require


def slice_index(
    begin: Array, end: Array, strides: Array, masks: Mapping[str, Any]
) -> tuple[Any, ...]:
    """`masks` is the node's options. The index always gives a view, and never a scalar."""
    bounds = [of_rank("begin, end and strides", x, 1).tolist() for x in (begin, end, strides)]
    require(len(begin) == len(end) == len(strides) < 32, "begin, end and strides differ in length")
    index: list[Any] = []
    for at, (first, last, stride) in enumerate(zip(*bounds)):
        open_begin, open_end, ellipsis, new_axis, shrink = (
            masks[f"{name}_mask"] >> at & 1
            for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
        )
        if ellipsis or new_axis:
            index.append(... if ellipsis else None)
        elif shrink:
            require(stride > 0, "a single index must have a positive stride")
            index.append(first)
        else:
            index.append(slice(None if open_begin else first, None if open_end else last, stride))
    return tuple(index) if ... in index else (*index, ...)


def assign_slice(
    target: Array, begin: Array, end: Array, strides: Array, value: Array, masks: Mapping[str, Any]
) -> None:
    """Writes into `target`. The value is broadcast to the slice."""
    view = target[slice_index(begin, end, strides, masks)]
    if view.size:
        np.copyto(view, value)
