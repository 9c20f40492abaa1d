"""Finds the kernels that ship with nnpkg. They are kernel files like any others, but trusted."""

from __future__ import annotations

import os
from functools import cache

from ..spec.declaration import declarations_in
from ..spec.kernel_file import KernelFile
from ..spec.manifest import FileRecord
from ..spec.source import read_file
from .kernel import Kernel
from .loader import kernels_of, python_kernels
from .paths import PYTHON_OPS, native_folder


def _files(folder: str, suffix: str) -> list[KernelFile]:
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    paths = [os.path.join(folder, n) for n in names if n.endswith(suffix) and n[0] != "_"]
    return [KernelFile(os.path.basename(p), read_file(p), p, FileRecord("")) for p in paths]


@cache
def native_library() -> tuple[Kernel, ...]:
    files = _files(os.path.join(native_folder(), "ops"), ".so")
    return tuple(k for file in files for k in kernels_of(file, declarations_in(file.content())))


@cache
def python_library() -> tuple[Kernel, ...]:
    return tuple(kernel for file in _files(PYTHON_OPS, ".py") for kernel in python_kernels(file))
