"""WordPiece, which splits a word into the longest pieces of a vocabulary, from the left."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

import nnpkg

from .._tensorflow import Array, as_bytes, declarer, require
from ..state._resources import held
from ..state._table import Table
from ..strings._rows import columns, rows_of, splits_of
from ..strings._utf8 import CHARACTER, matches
from ._config import Config, longest, reading

ops = nnpkg.Registry()
op = declarer(ops)

# Fields of the fast tokenizer's model.
_TRIE, _SUFFIX_ROOT, _MAX_BYTES, _INDICATOR, _UNKNOWN, _UNKNOWN_ID = 0, 3, 4, 5, 6, 7
_FOR_INDICATOR, _SPLITS_WORDS, _DETOKENIZES, _VOCABULARY, _IS_SUFFIX = 8, 10, 11, 12, 13
# Each is a word by itself: punctuation, ASCII's symbols, and the ideographs that BERT knows.
_SINGLE = (
    r"\p{P}!-/:-@\[-`{-~\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    r"\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f"
)


@op(
    "WordpieceTokenizeWithOffsets",
    "string input_values, resource vocab_lookup_table",
    "string, int64, int64, int64",
)
def wordpiece(
    x: Array,
    table: Any,
    *,
    suffix_indicator: str,
    max_bytes_per_word: int,
    max_chars_per_token: int,
    use_unknown_token: bool,
    unknown_token: str,
    split_unknown_characters: bool,
    output_row_partition_type: str,
) -> tuple[Any, ...]:
    vocabulary = held(table, Table)
    is_vocabulary = (vocabulary.key_dtype.kind, vocabulary.value_dtype.name) == ("O", "int64")
    require(is_vocabulary, "its table must map strings to int64")
    indicator, unknown = as_bytes(suffix_indicator), as_bytes(unknown_token)

    @cache
    def pieces(word: bytes) -> list[tuple[bytes, int, int]]:
        if len(word) > max_bytes_per_word:
            whole = unknown if use_unknown_token else word
            return [(whole, 0, len(whole))]  # So TensorFlow has it, though the word is longer.
        bounds, found, at = splits_of(CHARACTER.findall(word)), [], 0
        while (start := bounds[at]) < len(word):
            prefix = indicator if start else b""
            reach = at + max_chars_per_token if max_chars_per_token > 0 else len(bounds)
            for end in range(min(reach, len(bounds) - 1), at, -1):
                piece = prefix + word[start : bounds[end]]
                if vocabulary.entries.get(piece, -1) != -1:
                    break
            else:
                if not split_unknown_characters:
                    return [(unknown if use_unknown_token else word, 0, len(word))]
                piece = prefix + unknown if use_unknown_token else piece
            found.append((piece, start, bounds[at := end]))
        return found

    rows = list(map(pieces, x.flat))
    tokens, starts, ends = columns(rows, 3)
    by_splits = output_row_partition_type == "row_splits"
    return tokens, splits_of(rows) if by_splits else list(map(len, rows)), starts, ends


class _FastTokenizer:
    """A value in its trie has a token's id in the bits 8 to 29, and its length less 1 below."""

    def __init__(self, config: Config) -> None:
        self._config, self._trie = config, config.numbers(_TRIE, "I")
        self._suffix_root, self._max_bytes = config.number(_SUFFIX_ROOT), config.number(_MAX_BYTES)
        self._indicator, self._unknown = config.text(_INDICATOR), config.text(_UNKNOWN)
        self._unknown_id = config.number(_UNKNOWN_ID)
        self._splits_words = config.number(_SPLITS_WORDS, "?")

    def _values(self, word: bytes) -> list[tuple[int, int]]:
        """The end and value of each piece. Empty if the word is unknown."""
        if word == self._indicator and not self._splits_words:
            values = self._config.numbers(_FOR_INDICATOR, "i")
            if len(values) == 1:
                return [(len(word), values[0])]
            return list(zip(splits_of(range(1 + value % 256) for value in values)[1:], values))
        found, end = list[tuple[int, int]](), 0
        if word.startswith(self._indicator) and not self._splits_words:
            end = len(self._indicator)
        while end < len(word):
            if not (piece := longest(self._trie, word, end, self._suffix_root if end else 0)):
                return []
            found.append(piece)
            end = piece[0]
        return found

    def _pieces(self, word: bytes, offset: int) -> Iterator[tuple[bytes, int, int, int]]:
        values = self._values(word) if len(word) <= self._max_bytes else []
        values = values or [(len(word), self._unknown_id << 8)]
        for (start, _), (end, value) in pairwise([(0, 0), *values]):
            token_id = value >> 8 & 0x3FFFFF
            text = self._unknown if token_id == self._unknown_id else word[start:end]
            yield self._indicator * bool(start) + text, token_id, offset + start, offset + end

    def __call__(self, text: bytes) -> list[tuple[bytes, int, int, int]]:
        if not self._splits_words:
            return list(self._pieces(text, 0)) if text else []
        words = matches(_word_pattern(), text)
        return [piece for word, start, _ in words for piece in self._pieces(word, start)]


@cache
def _word_pattern() -> Any:
    import regex

    return regex.compile(rf"[{_SINGLE}]|[^{_SINGLE}\p{{White_Space}}]+")


@op(
    "FastWordpieceTokenizeWithOffsets",
    "string input_values, uint8 wp_model",
    "string, int64, int64, int64, int64",
    needs=["regex"],
)
def fast_wordpiece(x: Array, model: Array) -> tuple[Any, ...]:
    with reading(model) as config:
        rows = list(map(_FastTokenizer(config), x.flat))
    tokens, ids, starts, ends = columns(rows, 4)
    return tokens, ids, splits_of(rows), starts, ends


@op("TFText>FastWordpieceDetokenize", "int32 ids, int64 row_splits, uint8 wp_model", "string")
def fast_detokenize(ids: Array, splits: Array, model: Array) -> list[bytes]:
    with reading(model) as config:
        require(config.number(_DETOKENIZES, "?"), "its model lacks support_detokenization")
        is_suffix, indicator = config.numbers(_IS_SUFFIX, "B"), config.text(_INDICATOR)

        def parts(row: list[int]) -> Iterator[bytes]:
            for at, token_id in enumerate(row):
                token = config.text_at(_VOCABULARY, token_id)
                if is_suffix[token_id]:
                    yield token if at else indicator + token
                else:
                    yield b" " + token if at else token

        return [b"".join(parts(row)) for row in rows_of(ids, splits)]
