"""The ops that read or update the slices that a tensor of indices names."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

import nnpkg

from .._tensorflow import (
    INDEX,
    NUMBER,
    REAL,
    Array,
    declarer,
    like_first,
    of_rank,
    require,
)
from ..arrays._values import VALUE, filled, vector, zero
from ._indices import gather_nd, in_range, rows_for, scatter_nd, scatter_rows

ops = nnpkg.Registry()
op = declarer(ops)


@op("GatherNd", f"{VALUE} x, int16|{INDEX} indices")
def gather(x: Array, indices: Array, *, bad_indices_policy: str) -> Array:
    return gather_nd(x, indices, bad_indices_policy)


@op("ScatterNd", f"int16|{INDEX} indices, {VALUE} updates, int16|{INDEX} shape")
def scatter(indices: Array, updates: Array, shape: Array, *, bad_indices_policy: str) -> Array:
    target, rows = (
        filled(vector("shape", shape), zero(updates.dtype)),
        of_rank("indices", indices, 2, math.inf),
    )
    return scatter_nd(target, rows, updates, np.add, bad_indices_policy)


def _updated(
    combine: np.ufunc, x: Array, indices: Array, updates: Array, *, bad_indices_policy: str
) -> Array:
    rows = of_rank("indices", indices, 2, math.inf)
    return scatter_nd(x.copy(), rows, updates, combine, bad_indices_policy)


_UPDATES: dict[str, tuple[str, np.ufunc]] = {
    "TensorScatterAdd": (NUMBER, np.add),
    "TensorScatterSub": (NUMBER, np.subtract),
    "TensorScatterMin": (REAL, np.minimum),
    "TensorScatterMax": (REAL, np.maximum),
    "ScatterNdNonAliasingAdd": (f"{NUMBER}|bool", np.add),
}
for _name, (_dtypes, _combine) in _UPDATES.items():
    _inputs = f"{_dtypes} x, {INDEX} indices, {_dtypes} updates"
    op(_name, _inputs, shape=like_first)(partial(_updated, _combine))


def _in_place(combine: np.ufunc | None, x: Array, rows: Array, updates: Array) -> Array:
    wanted, result = of_rank("i", rows, 1).shape + of_rank("x", x, 1, math.inf).shape[1:], x.copy()
    require(updates.shape == wanted, f"v must have the shape {list(wanted)}")
    if x.size:
        scatter_rows(result, rows % len(x), updates, combine)  # TensorFlow wraps them around.
    return result


for _name, _dtypes, _change in (
    ("InplaceUpdate", VALUE, None),
    ("InplaceAdd", NUMBER, np.add),
    ("InplaceSub", NUMBER, np.subtract),
):
    op(_name, f"{_dtypes} x, int32 i, {_dtypes} v", shape=like_first)(partial(_in_place, _change))


@op("DynamicPartition", f"{VALUE} x, int32 partitions")
def dynamic_partition(x: Array, partitions: Array, *, node: nnpkg.Node) -> tuple[Array, ...]:
    rows, count = rows_for(partitions, x), len(node.outputs)
    chosen = in_range("partitions", partitions.ravel(), count)
    return tuple(rows[chosen == number] for number in range(count))


def dynamic_stitch(*inputs: Array) -> Array:
    """The first half of the inputs are indices. Rows that none of them names are zeros."""
    indices, parts = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
    require(all(each.dtype == np.int32 for each in indices), "indices must be int32")
    rows = np.concatenate([rows_for(*pair) for pair in zip(indices, parts, strict=True)])
    places = np.concatenate([each.ravel() for each in indices])
    result = filled((int(places.max(initial=-1)) + 1, *rows.shape[1:]), zero(rows.dtype))
    result[in_range("indices", places, len(result))] = rows
    return result


for _name in ("DynamicStitch", "ParallelDynamicStitch"):
    op(_name, f"int32 indices, {VALUE}... others")(dynamic_stitch)
