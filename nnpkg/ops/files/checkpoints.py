"""Saving and restoring tensors, in TensorFlow's own two checkpoint formats."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from functools import partial

import numpy as np

import nnpkg

from .._tensorflow import NUMBER, Array, declarer, require
from . import _version1, _version2
from ._disk import path_of
from ._slices import Piece, Slice, assemble

ops = nnpkg.Registry()
op = declarer(ops)
checkpoint_op = partial(op, needs=["google_crc32c"])

_VALUE = f"{NUMBER}|bool|string"
_SLICED = "string path, string names, string slices"


def _named(names: Array, slices: Array | None, count: int) -> list[tuple[bytes, Slice | None]]:
    texts = [b""] * count if slices is None else slices.ravel().tolist()
    require(names.size == len(texts) == count, "each tensor needs one name and one slice")
    return [(name, Slice.parse(text) if text else None) for name, text in zip(names.flat, texts)]


def _pieces(names: Array, slices: Array | None, tensors: Sequence[Array]) -> list[Piece]:
    pairs = zip(_named(names, slices, len(tensors)), tensors)
    return [Piece(name, place or Slice.all_of(x.shape), x) for (name, place), x in pairs]


def _restore(
    reader: _version1.Reader | _version2.Reader,
    names: Array,
    slices: Array | None,
    node: nnpkg.Node,
) -> tuple[Array, ...]:
    wanted = zip(_named(names, slices, len(node.outputs)), node.outputs)
    return tuple(
        assemble(name, list(reader.pieces(name, output.dtype)), place)
        for (name, place), output in wanted
    )


@checkpoint_op("Save", f"string path, string names, {_VALUE}... tensors", "")
def save(path: Array, names: Array, *tensors: Array) -> None:
    _version1.write(path_of(path), _pieces(names, None, tensors))


@checkpoint_op("SaveSlices", f"{_SLICED}, {_VALUE}... tensors", "")
def save_slices(path: Array, names: Array, slices: Array, *tensors: Array) -> None:
    _version1.write(path_of(path), _pieces(names, slices, tensors))


@checkpoint_op("SaveV2", f"{_SLICED}, {_VALUE}... tensors", "")
def save_v2(path: Array, names: Array, slices: Array, *tensors: Array) -> None:
    _version2.write(path_of(path), _pieces(names, slices, tensors))


@checkpoint_op("Restore", "string path, string name", _VALUE)
@checkpoint_op("RestoreSlice", _SLICED, _VALUE)
def restore(
    path: Array, name: Array, slices: Array | None = None, *, node: nnpkg.Node
) -> tuple[Array, ...]:
    return _restore(_version1.Reader(path_of(path)), name, slices, node)


@checkpoint_op("RestoreV2", _SLICED, f"{_VALUE}...")
def restore_v2(path: Array, names: Array, slices: Array, *, node: nnpkg.Node) -> tuple[Array, ...]:
    prefix = path_of(path)
    version = _version2 if os.path.exists(_version2.index_path(prefix)) else _version1
    return _restore(version.Reader(prefix), names, slices, node)


@checkpoint_op("MergeV2Checkpoints", "string prefixes, string destination", "")
def merge(
    prefixes: Array, destination: Array, *, delete_old_dirs: bool, allow_missing_files: bool
) -> None:
    paths = [path_of(np.array(each, object)) for each in prefixes.flat]
    if allow_missing_files:
        paths = [path for path in paths if os.path.exists(_version2.index_path(path))]
    require(paths, "there is no checkpoint to merge")
    _version2.merge(paths, path_of(destination))
    for path in paths if delete_old_dirs else ():
        with contextlib.suppress(OSError):  # Only an empty folder goes.
            os.rmdir(os.path.dirname(path))
