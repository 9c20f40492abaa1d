"""Reading and writing a file as one string."""

from __future__ import annotations

import nnpkg

from .._tensorflow import Array, declarer, scalar
from ._disk import make_folder_for, path_of, read_part, replacing

ops = nnpkg.Registry()
op = declarer(ops)


@op("ReadFile", "string path", "string")
def read(path: Array) -> bytes:
    return read_part(path_of(path))


@op("WriteFile", "string path, string contents", "")
def write(path: Array, contents: Array) -> None:
    make_folder_for(path_of(path))
    with replacing(path_of(path)) as file:
        file.write(scalar("contents", contents))
