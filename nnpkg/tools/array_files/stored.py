"""The form in which arrays are stored, where a file format lacks their type."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...spec.conversion import convert, is_extension
from ...spec.tensor import Array


def portable(array: Array) -> Array:
    """Other readers lack bfloat16, int4 and the like. float32 holds all their values."""
    return array.astype(np.float32) if is_extension(array.dtype) else array


def from_portable(array: Array, dtype: np.dtype[Any]) -> Array:
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return convert(array, dtype) if is_extension(dtype) and array.dtype == np.float32 else array


def string_array(strings: list[bytes], shape: tuple[int, ...]) -> Array:
    return np.array(strings, object).reshape(shape)


def for_numpy(array: Array) -> Array:
    """What .npy can hold without pickle.

    numpy's strings are padded with NUL bytes, so one that ends in NUL needs its length beside it.
    """
    if array.dtype.kind != "O":
        return portable(array)
    padded = array.astype(bytes)
    if not any(string.endswith(b"\0") for string in array.flat):
        return padded
    records = np.empty(array.shape, [("bytes", padded.dtype), ("length", "<i8")])
    records["bytes"] = padded
    records["length"] = np.reshape([len(string) for string in array.flat], array.shape)
    return records


def from_numpy(array: Array, dtype: np.dtype[Any]) -> Array:
    if array.dtype.names == ("bytes", "length"):
        pairs = array.ravel().tolist()
        return string_array([string.ljust(length, b"\0") for string, length in pairs], array.shape)
    return from_portable(array, dtype)
