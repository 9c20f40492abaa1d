"""Tokenizers that split at a pattern, by labels, or into bytes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import Array, declarer, of_rank, require, scalar
from ..strings._regex import compiled
from ..strings._rows import columns, flat, rows_of, splits_of
from ..strings._utf8 import CHARACTER, SPACES, decoded

ops = nnpkg.Registry()
op = declarer(ops)

Outputs = tuple[Any, ...]


@op(
    "RegexSplitWithOffsets",
    "string input, string delim_regex_pattern, string keep_delim_regex_pattern",
    "string, int64, int64, int64",
    needs=["re2"],
)
def regex_split(x: Array, pattern: Array, keep_pattern: Array) -> Outputs:
    delimiter = compiled(scalar("delim_regex_pattern", pattern))
    kept = compiled(scalar("keep_delim_regex_pattern", keep_pattern))

    def spans(text: bytes) -> Iterator[tuple[int, int]]:
        """The delimiter is the pattern's first group. ^ matches after each match too."""
        position = 0
        while delimiter.groups and (match := delimiter.search(memoryview(text)[position:])):
            require(match.end() and match.start(1) >= 0, "the pattern matches without a delimiter")
            start, end = (position + offset for offset in match.span(1))
            if start > position:
                yield position, start
            if kept.pattern and kept.fullmatch(text[start:end]):
                yield start, end
            position += match.end()
        if position < len(text):
            yield position, len(text)

    rows = [[(text[a:b], a, b) for a, b in spans(text)] for text in x.flat]
    return *columns(rows, 3), splits_of(rows)


def _merged(text: bytes, labels: list[int], split_at_spaces: bool) -> list[list[Any]]:
    """Each token, with its start and end. A character with the label 0 begins one."""
    characters = CHARACTER.findall(text)
    require(len(characters) <= len(labels), f"{text[:40]!r} has more characters than labels")
    tokens: list[list[Any]] = []
    for character, label, start in zip(characters, labels, splits_of(characters)):
        if decoded(character) in SPACES:
            continue
        if not tokens or label == 0 or (split_at_spaces and tokens[-1][2] < start):
            tokens.append([b"", start, start])
        tokens[-1][0] += character
        tokens[-1][2] = start + len(character)
    return tokens


def _by_labels(x: Array, labels: Iterable[list[int]], split_at_spaces: bool) -> Outputs:
    rows = [_merged(*pair, split_at_spaces) for pair in zip(x.flat, labels, strict=True)]
    tokens, starts, ends = columns(rows, 3)
    return tokens, splits_of(rows), starts, ends


@op(
    "SplitMergeTokenizeWithOffsets",
    "string input_values, int32 labels, int32 row_splits",
    "string, int64, int64, int64",
)
def split_merge(
    x: Array, labels: Array, splits: Array, *, force_split_at_break_character: bool
) -> Outputs:
    require(splits.size == x.size + 1, "each string needs a row of labels")
    return _by_labels(x, rows_of(labels, splits), force_split_at_break_character)


@op(
    "TokenizerFromLogits",
    "string strings, float32 logits, bool force_split_at_break_character",
    "string, int64, int64, int64",
)
def from_logits(x: Array, logits: Array, split_at_spaces: Array) -> Outputs:
    fits = of_rank("logits", logits, 3).shape[::2] == (x.size, 2)
    require(fits, "logits must have the shape [strings, characters, 2]")
    merges = ~(logits[..., 0] > logits[..., 1])
    return _by_labels(x, merges.tolist(), split_at_spaces.item())


@op("TFText>ByteSplitWithOffsets", "string input_values", "uint8, int64, int32, int32")
def byte_split(x: Array) -> Outputs:
    splits = np.array(splits_of(x.flat))
    starts = np.arange(splits[-1]) - np.repeat(splits[:-1], np.diff(splits))
    return np.frombuffer(b"".join(x.flat), np.uint8), splits, starts, starts + 1


@op(
    "TFText>ByteSplitByOffsets",
    "string input_values, int32 starts, int32 ends, int64 row_splits",
    "string, int64",
)
def split_by_offsets(x: Array, starts: Array, ends: Array, splits: Array) -> Outputs:
    require(splits.size == x.size + 1, "each string needs a row of offsets")

    def parts(text: bytes, row_starts: list[int], row_ends: list[int]) -> Iterator[bytes]:
        for start, end in zip(row_starts, row_ends):
            require(0 <= start <= end <= len(text), f"no bytes {start} to {end} in {len(text)}")
            yield text[start:end]

    return flat(map(parts, x.flat, rows_of(starts, splits), rows_of(ends, splits))), splits.copy()
