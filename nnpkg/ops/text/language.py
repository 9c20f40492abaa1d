"""The ops of MediaPipe's language detector."""

from __future__ import annotations

import numpy as np

import nnpkg

from .._tensorflow import Array, of_rank, require
from ..strings._murmur import murmur64

ops = nnpkg.Registry()


@ops.op(
    "NGramHash",
    version=1,
    schema="(string text, *, int seed, int[] ngram_lengths, int[] vocab_sizes,"
    " int max_splits = 128, bool lowercase_input = true) -> (int32)",
    dynamic=True,
)
def ngram_hash(
    text: Array,
    *,
    seed: int,
    ngram_lengths: list[int],
    vocab_sizes: list[int],
    max_splits: int,
    lowercase_input: bool,
) -> Array:
    """For each length and each character, the id of the n-gram that starts there, from 1."""
    require(text.size == 1, f"it takes one string, not {text.size}")
    require(len(ngram_lengths) == len(vocab_sizes), "each of ngram_lengths needs a vocabulary size")
    is_positive = min(max_splits, *ngram_lengths, *vocab_sizes, 1) > 0 and vocab_sizes
    require(is_positive, "ngram_lengths, vocab_sizes and max_splits must be positive")
    size, characters = len(text.item()), text.item().decode(errors="replace")
    if lowercase_input:
        # MediaPipe maps one character to one, and then reads as many bytes as the text had before.
        lowered = "".join(character.lower()[0] for character in characters).encode()
        characters = lowered[:size].ljust(size).decode(errors="ignore")
    characters = characters[: max(max_splits - 2, 0)]
    tokens = "^" + "".join(each if each.isalpha() else " " for each in characters) + "$"
    rows = [
        [1 + murmur64(tokens[at : at + length].encode(), seed) % ids for at in range(len(tokens))]
        for length, ids in zip(ngram_lengths, vocab_sizes)
    ]
    return np.array([rows], np.int32)


@ops.op(
    "KmeansEmbeddingLookup",
    version=1,
    schema="(int32 ids, uint8 codes, float32 codebook) -> (float32)",
)
def kmeans_lookup(ids: Array, codes: Array, codebook: Array) -> Array:
    """The mean embedding of the ids before the first 0. Each is a row of the codebook's blocks."""
    require(len(of_rank("ids", ids, 2)) == 1, "it takes one row of ids")
    used = ids[0][np.logical_and.accumulate(ids[0] != 0)]
    require(np.all((used > 0) & (used < len(codes))), f"ids must be from 0 to {len(codes) - 1}")
    require(np.all(codes[used] < len(codebook)), "a code is outside the codebook")
    total: Array = codebook[codes[used]].sum(axis=0).reshape(1, -1)
    return total / np.float32(max(len(used), 1))


@kmeans_lookup.shape
def _embedding_shape(
    ids: nnpkg.TensorSpec, codes: nnpkg.TensorSpec, codebook: nnpkg.TensorSpec
) -> tuple[int, int]:
    require(len(codes.shape) == len(codebook.shape) == 2, "codes and codebook must be matrices")
    return 1, codes.shape[1] * codebook.shape[1]
