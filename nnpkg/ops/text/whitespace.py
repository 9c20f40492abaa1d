"""Tokenizers that split at whitespace, or where the script changes."""

from __future__ import annotations

import math
import re
from functools import lru_cache
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import INDEX, Array, declarer, of_rank, require
from ..strings._rows import checked_splits, columns, flat, splits_of
from ..strings._scripts import scripts
from ..strings._utf8 import SPACES, decoded, encoded, matches

ops = nnpkg.Registry()
op = declarer(ops)

_TOKEN = re.compile(f"[^{SPACES}]+")
_CODE_POINTS = f"int32 input_values, {INDEX} input_splits"
_TOKENS = f"int32, {INDEX}, int64, int64, {INDEX}"


@ops.op(
    "tftext:WhitespaceTokenizer",
    version=1,
    schema="(string text) -> (string, int64...)",
    dynamic=True,
)
def whitespace_tokenizer(text: Array, *, node: nnpkg.Node) -> Any:
    """Adds an axis of tokens. It is padded with empty strings, or each axis has its row splits."""
    rows = [list(map(encoded, _TOKEN.findall(decoded(item)))) for item in text.flat]
    if len(node.outputs) == 1:
        tokens = np.full((len(rows), max(map(len, rows), default=0)), b"", object)
        for target, row in zip(tokens, rows):
            target[: len(row)] = row
        return tokens.reshape(*text.shape, tokens.shape[1])
    require(len(node.outputs) == text.ndim + 1, "it needs row splits for each axis of its input")
    outer = [
        np.arange(math.prod(text.shape[:axis]) + 1, dtype=np.int64) * text.shape[axis]
        for axis in range(1, text.ndim)
    ]
    return np.array(flat(rows), object), *outer, np.array(splits_of(rows), np.int64)


@lru_cache(maxsize=4)
def _token_pattern(bitmap: bytes) -> re.Pattern[str]:
    """The bitmap has a bit for each code point, which is set for whitespace."""
    bits = np.unpackbits(np.frombuffer(bitmap[: 0x110000 // 8], np.uint8), bitorder="little")
    spaces = re.escape("".join(map(chr, np.flatnonzero(bits))))
    return re.compile(f"[^{spaces}]+" if spaces else "(?s).+")


@op(
    "TFText>WhitespaceTokenizeWithOffsetsV2",
    "string input_values, string input_config",
    "string, int64, int32, int32",
)
def whitespace_tokenize_v2(x: Array, config: Array) -> tuple[Any, ...]:
    pattern = _token_pattern(config.item())
    rows = [list(matches(pattern, text)) for text in x.flat]
    tokens, starts, ends = columns(rows, 3)
    return tokens, splits_of(rows), starts, ends


def _is_space(code_points: Array) -> Array:
    return np.isin(of_rank("input_values", code_points, 1), list(map(ord, SPACES)))


def _runs(code_points: Array, splits: Array, kinds: Array, kept: Array) -> tuple[Array, ...]:
    """A token is what is kept of a run of one kind, within a row."""
    rows = np.repeat(np.arange(splits.size - 1), np.diff(checked_splits(splits, len(kinds))))
    runs = np.cumsum((np.diff(rows, prepend=0) != 0) | (np.diff(kinds, prepend=0) != 0))
    inner = np.flatnonzero(np.diff(runs[kept], prepend=-1, append=-2))
    positions = np.flatnonzero(kept)
    firsts, lasts = positions[inner[:-1]], positions[inner[1:] - 1]
    row_starts = splits[rows[firsts]]
    outer = np.searchsorted(firsts, splits)
    return code_points[kept], inner, firsts - row_starts, lasts + 1 - row_starts, outer


@op("WhitespaceTokenizeWithOffsets", _CODE_POINTS, _TOKENS)
def whitespace_tokenize(code_points: Array, splits: Array) -> tuple[Array, ...]:
    is_space = _is_space(code_points)
    return _runs(code_points, splits, is_space.astype(np.int8), ~is_space)


@op("UnicodeScriptTokenizeWithOffsets", _CODE_POINTS, _TOKENS, needs=["regex"])
def script_tokenize(
    code_points: Array, splits: Array, *, keep_whitespace: bool
) -> tuple[Array, ...]:
    is_space = _is_space(code_points)
    kinds = 2 * scripts(code_points) + (is_space & bool(keep_whitespace))
    return _runs(code_points, splits, kinds, ~is_space | bool(keep_whitespace))
