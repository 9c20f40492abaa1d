"""SentencePiece's unigram model, from the FlatBuffer that is made of it for TFLite."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import INDEX, Array, declarer
from ..strings._rows import flat, rows_of, splits_of
from ._config import Config, longest, prefixes, reading

ops = nnpkg.Registry()
op = declarer(ops)

# Fields of the encoder's model.
_BOS, _EOS, _UNKNOWN, _UNKNOWN_SCORE, _ID_OFFSET, _PIECES, _SCORES = range(1, 8)
_SQUEEZES, _ADDS_PREFIX, _ESCAPES, _PATTERNS, _REPLACEMENTS = range(8, 13)
# Fields of the decoder's.
_DECODER_ID_OFFSET, _DECODER_PIECES, _REMOVES_PREFIX = 1, 2, 5

_INPUTS = "uint8 sp_model, string input, int32, float32, bool add_bos, bool add_eos, bool reverse"


def _replaced(text: bytes, trie: Any, replacements: bytes) -> bytes:
    parts, position = [], 0
    while position < len(text):
        if match := longest(trie, text, position):
            position, start = match
            parts.append(replacements[start : replacements.index(0, start)])
        else:
            parts.append(text[position : (position := position + 1)])
    return b"".join(parts)


def _normalized(config: Config, text: bytes) -> bytes:
    if text and config.number(_ADDS_PREFIX, "?"):
        text = b" " + text
    if patterns := config.table(_PATTERNS):
        text = _replaced(text, patterns.numbers(0, "I"), config.text(_REPLACEMENTS) + b"\0")
    if config.number(_SQUEEZES, "?"):
        text = re.sub(rb"[ \t\r\n]\Z", b"", re.sub(rb"[ \t\r\n]{2,}", b" ", text))
    if config.number(_ESCAPES, "?"):
        text = re.sub(rb"[ \t\r\n]", "\u2581".encode(), text)
    return text


def _best_ids(config: Config, text: bytes) -> list[int]:
    """The split with the highest score. Sums are float32, whose rounding decides close calls."""
    trie = (config.table(_PIECES) or config).numbers(0, "I")
    scores = np.asarray(config.numbers(_SCORES, "f"))
    unknown, penalty = (
        config.number(_UNKNOWN, "i", -1),
        np.float32(config.number(_UNKNOWN_SCORE, "f")),
    )
    # For each end: the best score, the last piece, and where that starts.
    best: dict[int, tuple[Any, int, int]] = {0: (np.float32(0), -1, -1)}

    def offer(end: int, score: Any, piece: int, start: int) -> None:
        if end not in best or best[end][0] < score:
            best[end] = score, piece, start

    for start in filter(best.__contains__, range(len(text))):
        score, last, last_start = best[start]
        if unknown >= 0:  # Unknown bytes in a row are one token.
            offer(start + 1, score + penalty, unknown, last_start if last == unknown else start)
        for end, piece in prefixes(trie, text, start):
            offer(end, score + scores[piece], piece, start)

    ids, offset, end = [], config.number(_ID_OFFSET), len(text) if len(text) in best else 0
    while end > 0:
        _, piece, end = best[end]
        ids.append(piece if piece == unknown else piece + offset)
    return ids[::-1]


@op("TFText>FastSentencepieceTokenize", _INPUTS, f"int32, {INDEX}")
def tokenize(model: Array, x: Array, *options: Array) -> tuple[list[int], list[int]]:
    add_bos, add_eos, reverse = (option.item() for option in options[2:])
    with reading(model) as config:
        first, last = [config.number(_BOS)] * add_bos, [config.number(_EOS)] * add_eos
        rows = [first + _best_ids(config, _normalized(config, text)) + last for text in x.flat]
    return flat(map(reversed, rows) if reverse else rows), splits_of(rows)


@ops.op(
    "TFSentencepieceTokenizeOp", version=1, schema=f"({_INPUTS}) -> (int32, int32)", dynamic=True
)
def older_tokenize(*inputs: Array) -> tuple[Array, ...]:
    """The same op, under the name that TFLite Support and MediaPipe have for it."""
    return tuple(np.array(output, np.int32) for output in tokenize(*inputs))


@op("TFText>FastSentencepieceDetokenize", f"uint8 sp_model, int32 ids, {INDEX} splits", "string")
def detokenize(model: Array, ids: Array, splits: Array) -> list[bytes]:
    with reading(model) as config:
        offset = config.number(_DECODER_ID_OFFSET)
        prefix = b" " if config.number(_REMOVES_PREFIX, "?") else b""

        def text_of(row: list[int]) -> bytes:
            pieces = [config.text_at(_DECODER_PIECES, token_id - offset) for token_id in row]
            return b"".join([piece.removeprefix(prefix) for piece in pieces[:1]] + pieces[1:])

        return list(map(text_of, rows_of(ids, splits)))
