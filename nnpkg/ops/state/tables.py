"""Lookup tables."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import nnpkg

from .._tensorflow import Array, Shape, checked_shape, declarer, of_rank, require
from ._dense_table import DenseTable
from ._resources import held, named
from ._table import StaticTable, Table

ops = nnpkg.Registry()
op = declarer(ops)

_KEYS = "int32|int64|string"
_VALUES = "bool|int32|int64|float16|float32|float64|string"
_PAIRS = f"resource table, {_KEYS} keys, {_VALUES} values"


def _make(kind: Callable[..., Table], node: nnpkg.Node, *inputs: Array) -> Table:
    value_shape = node.options.get("value_shape", [])
    require(value_shape is not None and len(value_shape) < 2, "values must be scalars or vectors")
    dtypes = node.options["key_dtype"], node.options["value_dtype"]
    wanted = ("initial_num_buckets", "max_load_factor") if kind is DenseTable else ()
    sizing = {key: node.options[key] for key in wanted}
    return kind(*dtypes, checked_shape(value_shape), *inputs, **sizing)


def _declare(name: str, kind: Callable[..., Table], inputs: str = "") -> None:
    @op(f"{name}V2", inputs, "resource")
    def shared(*given: Array, node: nnpkg.Node) -> Table:
        return named(node, Table, partial(_make, kind, node, *given))

    @op(f"Anonymous{name}", inputs, "resource")
    def anonymous(*given: Array, node: nnpkg.Node) -> Table:
        return _make(kind, node, *given)


_declare("HashTable", StaticTable)
_declare("MutableHashTable", Table)
_declare("MutableHashTableOfTensors", Table)
_declare("MutableDenseHashTable", DenseTable, f"{_KEYS} empty_key, {_KEYS} deleted_key")


@op("LookupTableFindV2", f"resource table, {_KEYS} keys, {_VALUES} default_value", _VALUES)
def find(table: object, keys: Array, default: Array) -> Array:
    return held(table, Table).find(keys, default)


@op("LookupTableInsertV2", _PAIRS, "")
def insert(table: object, keys: Array, values: Array) -> None:
    held(table, Table).insert(keys, values)


@op("LookupTableRemoveV2", f"resource table, {_KEYS} keys", "")
def remove(table: object, keys: Array) -> None:
    held(table, Table).remove(keys)


@op("LookupTableImportV2", _PAIRS, "")
def load(table: object, keys: Array, values: Array) -> None:
    held(table, Table).load(keys, values)


@op("InitializeTableV2", _PAIRS, "")
def initialize(table: object, keys: Array, values: Array) -> None:
    held(table, StaticTable).load(of_rank("keys", keys, 1), values)


@op("LookupTableExportV2", "resource table", f"{_KEYS}, {_VALUES}")
def export(table: object) -> tuple[Array, Array]:
    return held(table, Table).export()


def _scalar_shape(_: nnpkg.TensorSpec) -> Shape:
    return ()


@op("LookupTableSizeV2", "resource table", "int64", shape=_scalar_shape)
def size(table: object) -> int:
    return len(held(table, Table).entries)
