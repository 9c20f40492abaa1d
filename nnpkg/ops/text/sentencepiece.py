"""SentencePiece, through its own library."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import INDEX, Array, as_bytes, declarer, require
from ..strings._rows import columns, each, rows_of, splits_of

ops = nnpkg.Registry()
op = partial(declarer(ops), needs=["sentencepiece"])

# Old files type the handle int32. It is then a position in the loaded model's list of processors.
_HANDLE, _PROCESSORS = "resource|int32 sp_handle", "sentencepiece processors"
_ENDS = "bool add_bos, bool add_eos, bool reverse"
_TEXT = f"{_HANDLE}, string input, int32 nbest_size, float32 alpha, {_ENDS}"


@op("SentencepieceOp", "", "resource|int32")
class Load:
    def __init__(self, *, model: str | bytes, node: nnpkg.Node) -> None:
        from sentencepiece import SentencePieceProcessor

        require(model, "its attribute 'model' is empty")
        try:
            self._handle: Any = SentencePieceProcessor(model_proto=as_bytes(model))
        except RuntimeError as error:
            raise ValueError(f"its attribute 'model' is no SentencePiece model: {error}") from None
        if node.outputs[0].dtype == np.int32:
            processors = node.shared.setdefault(_PROCESSORS, [])
            processors.append(self._handle)
            self._handle = len(processors) - 1

    def __call__(self) -> Any:
        return self._handle


def _processor(handle: Any, node: nnpkg.Node) -> Any:
    from sentencepiece import SentencePieceProcessor

    if isinstance(handle, np.ndarray):
        handle = dict(enumerate(node.shared.get(_PROCESSORS, []))).get(handle.item())
    require(isinstance(handle, SentencePieceProcessor), "sp_handle is not from SentencepieceOp")
    return handle


def _segmentations(processor: Any, text: bytes, size: int, alpha: float, all_best: bool) -> Any:
    """The best one, a sampled one, or the `size` best ones."""
    messages = import_module("sentencepiece.sentencepiece_pb2")
    if all_best:
        require(size >= 1, "with return_nbest, nbest_size must be positive")
        best = processor.nbest_encode(text, out_type="serialized_proto", nbest_size=size)
        return messages.NBestSentencePieceText.FromString(best).nbests
    sampling = {"enable_sampling": size not in (0, 1), "nbest_size": size, "alpha": alpha}
    one = processor.encode(text, out_type="serialized_proto", **sampling)
    return [messages.SentencePieceText.FromString(one)]


@op("SentencepieceTokenizeOp", _TEXT, f"int32|string, {INDEX}")
@op("SentencepieceTokenizeWithOffsetsOp", _TEXT, f"int32|string, {INDEX}, int64, int64")
def tokenize(
    handle: Any,
    x: Array,
    sizes: Array,
    alphas: Array,
    add_bos: Array,
    add_eos: Array,
    reverse: Array,
    *,
    return_nbest: bool,
    node: nnpkg.Node,
) -> tuple[Any, ...]:
    processor = _processor(handle, node)

    def mark(wanted: Array, token_id: int) -> list[tuple[int, str, int, int]]:
        if not wanted.item():
            return []
        require(token_id >= 0, "its model has no token for the beginning or end of a sentence")
        return [(token_id, processor.id_to_piece(token_id), 0, 0)]

    def tokenized() -> Iterator[list[tuple[int, str, int, int]]]:
        settings = (np.broadcast_to(given, x.size).tolist() for given in (sizes, alphas))
        for text, size, alpha in zip(x.flat, *settings):
            for found in _segmentations(processor, text, size, alpha, return_nbest):
                row = mark(add_bos, processor.bos_id())
                row += [(piece.id, piece.piece, piece.begin, piece.end) for piece in found.pieces]
                row += mark(add_eos, processor.eos_id())
                yield row[::-1] if reverse.item() else row

    ids, pieces, starts, ends = columns(rows := list(tokenized()), 4)
    values = list(map(as_bytes, pieces)) if node.outputs[0].dtype == object else ids
    return (values, splits_of(rows), starts, ends)[: len(node.outputs)]


def _checked_ids(processor: Any, ids: Array) -> Array:
    size = processor.vocab_size()
    require(np.all((ids >= 0) & (ids < size)), f"a token id is outside the vocabulary of {size}")
    return ids


@op(
    "SentencepieceDetokenizeOp",
    f"{_HANDLE}, int32|string values, {INDEX} splits, {_ENDS}",
    "string",
)
def detokenize(
    handle: Any, values: Array, splits: Array, *options: Array, node: nnpkg.Node
) -> list[bytes]:
    processor, (_, _, reverse) = _processor(handle, node), options
    rows = rows_of(values if values.dtype == object else _checked_ids(processor, values), splits)
    return [as_bytes(processor.decode(row[::-1] if reverse.item() else row) or b"") for row in rows]


@op("SentencepieceVocabSizeOp", _HANDLE, "int32")
def vocabulary_size(handle: Any, *, node: nnpkg.Node) -> Any:
    return _processor(handle, node).vocab_size()


@op("SentencepieceIdToStringOp", f"{_HANDLE}, int32 input", "string")
def id_to_string(handle: Any, ids: Array, *, node: nnpkg.Node) -> Array:
    processor = _processor(handle, node)
    return each(lambda at: as_bytes(processor.id_to_piece(at)), _checked_ids(processor, ids))


@op("SentencepieceStringToIdOp", f"{_HANDLE}, string input", "int32")
def string_to_id(handle: Any, x: Array, *, node: nnpkg.Node) -> Array:
    return each(_processor(handle, node).piece_to_id, x, np.int32)
