"""Finds the kernels that ship with nnpkg. They are kernel files like any others, but trusted."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cache

from ...spec.declaration import declarations_in
from ...spec.kernel_file import KernelFile
from ...spec.manifest import FileRecord
from ...spec.source import read_file
from ..kernels.index import KernelIndex
from ..kernels.kernel import BaseKernel
from ..paths import PYTHON_OPS, native_folder
from ..planning.kernel_set import KernelSet
from ..planning.plan import LIBRARY, Claims, Step
from .file_kernels import kernels_of
from .python_module import python_kernels


def _files(folder: str, suffix: str) -> list[KernelFile]:
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    paths = [os.path.join(folder, n) for n in names if n.endswith(suffix) and n[0] != "_"]
    return [KernelFile(os.path.basename(p), read_file(p), p, FileRecord("")) for p in paths]


@cache
def native_library() -> KernelIndex:
    files = _files(os.path.join(native_folder(), "ops"), ".so")
    return KernelIndex(
        k for file in files for k in kernels_of(file, declarations_in(file.content()))
    )


@cache
def python_library() -> KernelIndex:
    return KernelIndex(k for file in _files(PYTHON_OPS, ".py") for k in python_kernels(file))


class _Lookup:
    replacing = ()

    def for_op(self, op: str) -> Sequence[BaseKernel]:
        return native_library().for_op(op) or python_library().for_op(op)


class OpLibrary(KernelSet):
    def __init__(self) -> None:
        super().__init__(LIBRARY, _Lookup())

    def reason(self, kernel: BaseKernel) -> str:
        return "nnpkg's op library has it, and nothing ahead of that does"

    def take_unfit(self, claims: Claims, step: Step, problems: Sequence[str]) -> None:
        """The node may be someone else's op of the same name, so it stays free."""
        claims.hints.setdefault(step.node, f"the library's kernel does not fit: {problems[0]}")
