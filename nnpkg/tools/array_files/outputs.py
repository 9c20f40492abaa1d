"""The value of -o: a file for a run's outputs."""

from __future__ import annotations

import zipfile
from collections.abc import Callable, Iterable, Sequence
from typing import IO

import numpy as np

from ...spec.errors import InputError
from ...spec.tensor import Array, TensorSpec
from ..output import check_writable, replacing
from .inputs import H5, TABLES, suffix_of
from .stored import for_numpy


def _npz_keys(specs: Sequence[TensorSpec]) -> list[str]:
    """The outputs' names. An empty or repeated one gets its position too."""
    names = [spec.name.replace("\0", "") for spec in specs]
    keys: list[str] = []
    for at, name in enumerate(names):
        key = name
        while not key or key in keys or key in names[:at] + names[at + 1 :]:
            key = f"{key or 'output'}_{at}"
        keys.append(key)
    return keys


class OutputFile:
    """Made before the run, so that a bad path costs no result.

    `keep` lists files that it must not replace. `suffix` sets the format whatever the name is.
    """

    def __init__(
        self,
        path: str,
        specs: Sequence[TensorSpec],
        keep: Iterable[str],
        tell: Callable[[str], None],
        suffix: str | None = None,
    ) -> None:
        self._path, self._specs, self._tell = path, specs, tell
        self._suffix = suffix or suffix_of(path)
        check_writable(path, keep)
        if self._suffix in (".npy", *TABLES):
            if len(specs) != 1:
                raise InputError(f"{path}: there are {len(specs)} outputs. Give an .npz file.")
        elif self._suffix not in (".npz", *H5):
            tell(
                f"warning: {path} is written as an .npz archive. "
                "For another format, end the name in .npy, .h5, .csv, .tsv or .txt."
            )

    def write(self, arrays: Sequence[Array]) -> None:
        with replacing(self._path) as new, open(new, "wb") as file:
            if self._suffix in H5:
                from .hdf5 import write_h5

                write_h5(file, arrays, self._specs)
            elif self._suffix in TABLES:
                from .tables import write_table

                write_table(file, arrays[0], self._suffix)
            elif self._suffix == ".npy":
                self._write_npy(file, arrays[0], self._specs[0])
            else:
                self._write_npz(file, arrays)

    def _write_npy(self, file: IO[bytes], array: Array, spec: TensorSpec) -> None:
        stored = for_numpy(array)
        if stored.dtype.names:
            self._tell(
                f"warning: {self._path}: a string in '{spec.name}' ends in a NUL byte, which numpy "
                "would drop, so each is saved as a record of `bytes` and `length`."
            )
        np.lib.format.write_array(file, stored)

    def _write_npz(self, file: IO[bytes], arrays: Sequence[Array]) -> None:
        with zipfile.ZipFile(file, "w") as archive:
            for key, array, spec in zip(_npz_keys(self._specs), arrays, self._specs):
                with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                    self._write_npy(member, array, spec)
