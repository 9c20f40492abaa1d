"""Ops on rows of tokens: n-grams, trimming to a length, and bits."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import Array, as_bytes, checked_shape, declarer, of_rank, require, scalar
from ..strings._rows import checked_splits, flat, rows_of, splits_of
from ..strings._utf8 import CHARACTER

ops = nnpkg.Registry()
op = declarer(ops)


@op("TFText>NgramsStringJoin", "string values, int64... row_splits", "string, int64...")
def ngrams(
    x: Array, *splits: Array, width: int, axis: int, string_separator: str
) -> tuple[Any, ...]:
    require(axis == -1 and width > 0, "axis must be -1, and width positive")
    if splits:
        rows = rows_of(x, splits[-1])
    else:
        of_rank("its input", x, 1, math.inf)
        rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1]).tolist()
    join = as_bytes(string_separator).join
    rows = [[join(row[at : at + width]) for at in range(len(row) - width + 1)] for row in rows]
    joined = np.array(flat(rows), object)
    if not splits:
        return (joined.reshape(*x.shape[:-1], max(x.shape[-1] - width + 1, 0)),)
    return joined, *map(np.copy, splits[:-1]), np.array(splits_of(rows), np.int64)


@ops.op(
    "tftext:Ngrams",
    version=1,
    schema="(string values, int64... row_splits, *, int width, int axis, str reduction_type,"
    ' bytes string_separator = "") -> (string, int64...)',
    dynamic=True,
)
def older_ngrams(*inputs: Array, node: nnpkg.Node) -> Any:
    """The same op, under the name that TFLite Support has for it."""
    options = node.options
    require(options["reduction_type"] == "STRING_JOIN", "reduction_type must be STRING_JOIN")
    separator = options.get("string_separator", "")
    outputs = ngrams(
        *inputs, width=options["width"], axis=options["axis"], string_separator=separator
    )
    return outputs if len(outputs) > 1 else outputs[0]


def _round_robin(limit: Array, inputs: tuple[Array, ...]) -> list[tuple[Array, Array, Array]]:
    """Each segment's values, row splits and mask. A row's segments take turns to keep a value."""
    values, splits = inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]
    require(len(values) == len(splits), "each segment needs its row splits")
    require(len({each.shape for each in splits}) == 1, "the segments must have equally many rows")
    rows, columns = [], []
    for x, bounds in zip(values, splits):
        lengths = np.diff(checked_splits(bounds, len(of_rank("a segment", x, 1))))
        rows.append(np.repeat(np.arange(len(lengths)), lengths))
        columns.append(np.arange(len(x)) - bounds[rows[-1]])
    all_rows = np.concatenate(rows)
    order = np.lexsort((np.concatenate(columns), all_rows))
    turn = np.empty_like(order)
    turn[order] = np.arange(len(order)) - np.searchsorted(all_rows[order], all_rows[order])
    masks = np.split(turn < scalar("max_sequence_length", limit), splits_of(values)[1:-1])
    return list(zip(values, splits, masks))


@op("TFText>RoundRobinGenerateMasks", "int32 max_sequence_length, any... segments", "bool...")
def round_robin_masks(limit: Array, *inputs: Array) -> tuple[Array, ...]:
    return tuple(mask for _, _, mask in _round_robin(limit, inputs))


@op("TFText>RoundRobinTrim", "int32 max_sequence_length, any... segments")
def round_robin_trim(limit: Array, *inputs: Array) -> tuple[Array, ...]:
    segments = _round_robin(limit, inputs)
    kept = [x[mask] for x, _, mask in segments]
    return *kept, *(np.append(0, mask.cumsum())[splits] for _, splits, mask in segments)


@op("TFText>Utf8Binarize", "string input_tokens", "float32")
def binarize(x: Array, *, word_length: int, bits_per_char: int, replacement_char: int) -> Array:
    """The lowest bits of each of a token's first characters, from the lowest."""
    checked_shape((x.size, word_length, bits_per_char))
    code_points = np.zeros((x.size, word_length, 1), np.int64)
    for row, token in zip(code_points, x.flat):
        characters = [
            each.decode(errors="ignore") for each in CHARACTER.findall(token)[:word_length]
        ]
        row[: len(characters), 0] = [ord(each) if each else replacement_char for each in characters]
    bits: Array = code_points >> np.arange(bits_per_char).clip(max=63) & 1
    return bits.reshape(x.size, word_length * bits_per_char)
