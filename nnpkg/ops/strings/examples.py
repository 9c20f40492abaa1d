"""Parsing Example and SequenceExample messages. The ops differ in where they take the keys from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import nnpkg

from .._tensorflow import Array, as_bytes, declarer, require
from ._features import Batch
from ._rows import flat

ops = nnpkg.Registry()
op = declarer(ops)

Keys = Sequence[bytes]
Outputs = tuple[Any, ...]
_REST = "string|float32|int64... keys_and_defaults"


def _by_kind(read: Callable[..., Outputs], keys: Keys, *details: Sequence[Any]) -> Outputs:
    """The first output for every key, then the second for every key, and so on."""
    require(all(len(x) == len(keys) for x in details), "each key needs its own type and shape")
    return tuple(flat(zip(*map(read, keys, *details))))


def _features(
    batch: Batch,
    node: nnpkg.Node,
    defaults: Sequence[Array],
    sparse: Keys,
    dense: Keys,
    ragged: Keys = (),
) -> Outputs:
    prefix = "context_" if "Sequence" in node.op else ""

    def attribute(name: str) -> Any:
        return node.options.get(prefix + name, [])

    return (
        *_by_kind(batch.sparse, sparse, attribute("sparse_types")),
        *_by_kind(lambda *x: (batch.dense(*x),), dense, attribute("dense_shapes"), defaults),
        *_by_kind(batch.ragged, ragged, attribute("ragged_value_types")),
    )


def _feature_lists(
    batch: Batch,
    node: nnpkg.Node,
    may_lack: Sequence[bool],
    sparse: Keys,
    dense: Keys,
    ragged: Keys = (),
) -> Outputs:
    def attribute(name: str) -> Any:
        return node.options.get("feature_list_" + name, [])

    dense_details = attribute("dense_types"), attribute("dense_shapes"), may_lack
    return (
        *_by_kind(batch.sparse_list, sparse, attribute("sparse_types")),
        *_by_kind(batch.dense_list, dense, *dense_details),
        *_by_kind(batch.ragged_list, ragged, attribute("ragged_value_types")),
    )


def _listed(inputs: Iterable[Array]) -> list[list[Any]]:
    return [x.ravel().tolist() for x in inputs]


def _from_attributes(node: nnpkg.Node, *names: str) -> list[Keys]:
    return [list(map(as_bytes, node.options.get(name, []))) for name in names]


def _from_inputs(node: nnpkg.Node, inputs: list[Array], *counts: str) -> list[Keys]:
    """Takes each key off the front of `inputs`. The attributes say how many there are."""
    sizes = [node.options.get(name, 0) for name in counts]
    require(sum(max(size, 0) for size in sizes) <= len(inputs), "it has fewer inputs than keys")
    return [[inputs.pop(0).item() for _ in range(size)] for size in sizes]


@op("ParseExample", f"string serialized, string names, {_REST}")
def parse(serialized: Array, _: Array, *inputs: Array, node: nnpkg.Node) -> Outputs:
    keys = _from_inputs(node, rest := list(inputs), "Nsparse", "Ndense")
    return _features(Batch("Example", serialized), node, rest, *keys)


@op("ParseExampleV2", f"string serialized, string names, string, string, string, {_REST}")
def parse_v2(serialized: Array, _: Array, *inputs: Array, node: nnpkg.Node) -> Outputs:
    return _features(Batch("Example", serialized), node, inputs[3:], *_listed(inputs[:3]))


@op("ParseSingleExample", f"string serialized, {_REST}")
def parse_single(serialized: Array, *defaults: Array, node: nnpkg.Node) -> Outputs:
    keys = _from_attributes(node, "sparse_keys", "dense_keys")
    return _features(Batch("Example", serialized), node, defaults, *keys)


_GROUPS = ("context_sparse", "context_dense", "feature_list_sparse", "feature_list_dense")


@op("ParseSequenceExample", f"string serialized, string debug_name, {_REST}")
def parse_sequence(serialized: Array, _: Array, *defaults: Array, node: nnpkg.Node) -> Outputs:
    batch = Batch("SequenceExample", serialized)
    keys = _from_attributes(node, *(f"{group}_keys" for group in _GROUPS))
    (optional,) = _from_attributes(node, "feature_list_dense_missing_assumed_empty")
    lists = _feature_lists(batch, node, [key in optional for key in keys[3]], *keys[2:])
    return _features(batch, node, defaults, *keys[:2]) + lists


@op("ParseSequenceExampleV2", f"string serialized, {'string, ' * 7}bool may_lack, {_REST}")
def parse_sequence_v2(serialized: Array, _: Array, *inputs: Array, node: nnpkg.Node) -> Outputs:
    batch = Batch("SequenceExample", serialized)
    *keys, may_lack = _listed(inputs[:7])
    lists = _feature_lists(batch, node, may_lack, *keys[3:])
    return _features(batch, node, inputs[7:], *keys[:3]) + lists


@op("ParseSingleSequenceExample", f"string serialized, string may_lack, {_REST}")
def parse_single_sequence(
    serialized: Array, optional: Array, *inputs: Array, node: nnpkg.Node
) -> Outputs:
    batch = Batch("SequenceExample", serialized)
    keys = _from_inputs(node, rest := list(inputs), *(f"N{group}" for group in _GROUPS))
    may_lack = [key in optional.ravel().tolist() for key in keys[3]]
    lists = _feature_lists(batch, node, may_lack, *keys[2:])
    without_lengths = lists[: len(lists) - len(keys[3])]
    return _features(batch, node, rest[:-1], *keys[:2]) + without_lengths
