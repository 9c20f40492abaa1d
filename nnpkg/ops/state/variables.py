"""Variables, where the converter has not made them the engine's."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import INDEX, NUMBER, REAL, Array, checked_shape, declarer, of_rank, require
from ..arrays._slices import assign_slice
from ..scatter._indices import as_rows, gather_nd, in_range, scatter_nd, scatter_rows
from ._resources import given, held, kept, named, require_dtype
from ._variable import Variable, current, stored

ops = nnpkg.Registry()
op = declarer(ops)

_VALUE = f"{NUMBER}|bool|string"
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"  # This name asks for a variable of its own.


@op("VarHandleOp", "", "resource")
def handle(*, shared_name: str, node: nnpkg.Node) -> Variable:
    make = partial(Variable, shared_name)
    return make() if shared_name == _ANONYMOUS else named(node, Variable, make)


@op("ReadVariableOp", "resource variable", "any")
def read(variable: object, *, node: nnpkg.Node) -> Any:
    return given(stored(variable), node)


@op("AssignVariableOp", f"resource variable, {_VALUE}|variant value", "")
def assign(handle: object, value: Any, *, validate_shape: bool) -> None:
    variable = held(handle, Variable)
    if (old := variable.value) is not None:
        require_dtype("the value", *(getattr(x, "dtype", "variant") for x in (value, old)))
        require(not validate_shape or np.shape(value) == np.shape(old), "the shape must not change")
    variable.value = kept(value)


def _assign_with(combine: np.ufunc, variable: object, value: Array) -> None:
    target = current(variable, value.dtype)
    if target.shape != value.shape:
        raise ValueError(f"the variable is {list(target.shape)}, the value {list(value.shape)}")
    combine(target, value, out=target)


op("AssignAddVariableOp", f"resource variable, {NUMBER} value", "")(partial(_assign_with, np.add))
op("AssignSubVariableOp", f"resource variable, {NUMBER} value", "")(
    partial(_assign_with, np.subtract)
)


@op("VarIsInitializedOp", "resource variable", "bool")
def is_initialized(variable: object) -> bool:
    return held(variable, Variable).value is not None


@op("DisableCopyOnRead", "resource variable", "")
def hint(variable: object) -> None:
    """A hint about TensorFlow's memory, which changes no value."""


@op("VariableShape", "resource variable", INDEX)
def shape(variable: object) -> Array:
    return np.array(np.shape(stored(variable)))


@op("DestroyResourceOp", "resource variable", "")
def destroy(resource: object, *, ignore_lookup_error: bool, node: nnpkg.Node) -> None:
    if not isinstance(resource, Variable):
        for key in [key for key, value in node.shared.items() if value is resource]:
            del node.shared[key]
        return
    if not ignore_lookup_error:
        stored(resource)
    resource.value = None


@op("ResourceCountUpTo", "resource variable", INDEX)
def count_up_to(variable: object, *, limit: int, node: nnpkg.Node) -> int:
    counter = of_rank("the variable", current(variable, node.outputs[0].dtype), 0)
    require(counter < limit, f"it has reached its limit of {limit}")
    counter += 1
    return int(counter) - 1


@op("ResourceGather", f"resource variable, {INDEX} indices", _VALUE)
def gather(variable: object, indices: Array, *, batch_dims: int, node: nnpkg.Node) -> Array:
    values = current(variable, node.outputs[0].dtype)
    require(0 <= batch_dims < values.ndim, "the variable has too few dimensions for batch_dims")
    batch, size = values.shape[:batch_dims], values.shape[batch_dims]
    require(indices.shape[:batch_dims] == batch, "the indices have another batch than the variable")
    checked_shape(indices.shape + values.shape[batch_dims + 1 :])
    starts = np.arange(math.prod(batch)).reshape(batch + (1,) * (indices.ndim - batch_dims)) * size
    return as_rows(values, batch_dims + 1)[starts + in_range("indices", indices, size), ...]


@op("ResourceGatherNd", f"resource variable, {INDEX} indices", _VALUE)
def gather_slices(variable: object, indices: Array, *, node: nnpkg.Node) -> Array:
    return gather_nd(current(variable, node.outputs[0].dtype), indices)


def _scatter(combine: np.ufunc | None, variable: object, indices: Array, updates: Array) -> None:
    target = of_rank("the variable", current(variable, updates.dtype), 1, math.inf)
    if updates.ndim and updates.shape != (wanted := indices.shape + target.shape[1:]):
        raise ValueError(f"updates must be a scalar or {list(wanted)}, not {list(updates.shape)}")
    rows = in_range("indices", indices, len(target))
    if combine is np.divide and updates.dtype.kind in "iu":
        require(updates.all(), "it cannot divide whole numbers by 0")
        signs = np.sign(target)  # Whole numbers are divided towards zero.
        scatter_rows(signs, rows, np.sign(updates), np.multiply)
        scatter_rows(np.abs(target, out=target), rows, np.abs(updates), np.floor_divide)
        target *= signs
    else:
        scatter_rows(target, rows, updates, combine)


def _scatter_nd(
    combine: np.ufunc | None,
    variable: object,
    indices: Array,
    updates: Array,
    *,
    bad_indices_policy: str,
) -> None:
    scatter_nd(current(variable, updates.dtype), indices, updates, combine, bad_indices_policy)


for _name, _combine, _dtypes in [
    ("Update", None, _VALUE),
    ("Add", np.add, NUMBER),
    ("Sub", np.subtract, NUMBER),
    ("Min", np.minimum, REAL),
    ("Max", np.maximum, REAL),
    ("Mul", np.multiply, NUMBER),
    ("Div", np.divide, NUMBER),
]:
    _inputs = f"resource variable, {INDEX} indices, {_dtypes} updates"
    op(f"ResourceScatter{_name}", _inputs, "")(partial(_scatter, _combine))
    if _name not in ("Mul", "Div"):
        op(f"ResourceScatterNd{_name}", _inputs, "")(partial(_scatter_nd, _combine))


@op("ResourceStridedSliceAssign", f"resource, {INDEX} begin, {INDEX}, {INDEX}, {_VALUE} value", "")
def assign_to_slice(
    variable: object, begin: Array, end: Array, strides: Array, value: Array, *, node: nnpkg.Node
) -> None:
    assign_slice(current(variable, value.dtype), begin, end, strides, value, node.options)
