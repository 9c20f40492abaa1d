"""HDF5 files in ONE's layout: the datasets /value/0, /value/1 and so on."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import IO, Any

import h5py
import numpy as np

from ...spec.conversion import DoesNotFit
from ...spec.errors import InputError, counted
from ...spec.source import raise_if_shortage
from ...spec.tensor import Array, TensorSpec
from .stored import from_portable, portable, string_array


def _read_dataset(data: Any, spec: TensorSpec) -> Array:
    if h5py.check_vlen_dtype(data.dtype) is not None and not h5py.check_string_dtype(data.dtype):
        if h5py.check_vlen_dtype(data.dtype) != np.uint8:
            raise ValueError(f"{data.name} has rows of different lengths")
        items = data[()].flat if data.shape else [data[()]]
        return string_array([item.tobytes() for item in items], data.shape)
    array = np.asarray(data[()], object if h5py.check_string_dtype(data.dtype) else None)
    if spec.dtype == bool and array.dtype == np.uint8:
        return array.astype(bool)
    return from_portable(array, spec.dtype)


def read_h5(path: str | IO[bytes], specs: Sequence[TensorSpec], place: str) -> list[Array]:
    arrays = []
    try:
        with h5py.File(path, "r") as file:
            if len(group := file["value"]) != len(specs):
                found, wanted = counted(len(group), "dataset"), counted(len(specs), "tensor")
                raise ValueError(f"it has {found} for {wanted}")
            for at, spec in enumerate(specs):
                data = group[str(at)]
                if data.file != file or data.external or data.is_virtual:
                    raise ValueError(f"/value/{at} keeps its data in another file")
                arrays.append(_read_dataset(data, spec))
    except DoesNotFit as error:
        raise InputError(f"{place}: in /value/{len(arrays)}, {error}.") from None
    except (OSError, KeyError, ValueError, TypeError, AttributeError, MemoryError) as error:
        raise_if_shortage(error, f"reading {place}")
        raise InputError(f"{place}: {error}. It needs the datasets /value/0, /value/1...") from None
    return arrays


def _write_dataset(group: Any, name: str, array: Array) -> None:
    if array.dtype.kind == "O" and any(b"\0" in string for string in array.flat):
        # An HDF5 string ends at its first NUL, so these are stored as rows of uint8.
        rows = np.empty(array.shape, h5py.vlen_dtype(np.uint8))
        for index, string in np.ndenumerate(array):
            rows[index] = np.frombuffer(string, np.uint8)
        group.create_dataset(name, rows.shape, rows.dtype, track_times=False).write_direct(rows)
        return
    array = portable(array)
    stored = {"f": ">f4", "?": "u1", "O": h5py.string_dtype("ascii")}.get(array.dtype.char)
    group.create_dataset(name, data=array, dtype=stored, track_times=False)


def write_h5(file: IO[bytes], arrays: Sequence[Array], specs: Sequence[TensorSpec]) -> None:
    # Made in memory, because the HDF5 library does not recover from a full disk.
    image = io.BytesIO()
    with h5py.File(image, "w") as root:
        values, names = root.create_group("value"), root.create_group("name")
        for at, (array, spec) in enumerate(zip(arrays, specs)):
            _write_dataset(values, str(at), array)
            names.attrs[str(at)] = spec.name.replace("\0", "")
    file.write(image.getbuffer())
