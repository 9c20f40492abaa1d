"""Runs a Python kernel file. Callers have settled the question of trust."""

from __future__ import annotations

import os
import sys
import types
import weakref
from typing import cast

from ...spec.blob import Blob
from ...spec.errors import KernelError
from ...spec.kernel_file import KernelFile
from ...spec.source import reading
from ...spec.target import identifier
from ..kernels.kernel import BaseKernel, KernelCollection
from .cache import cached_copy

_modules: weakref.WeakKeyDictionary[KernelFile, list[BaseKernel]] = weakref.WeakKeyDictionary()


def _home_for_numba(file: KernelFile) -> tuple[str, str]:
    """A module name and a source path that are the same in every process.

    numba's `cache=True` keeps machine code beside a function's source file, and imports the
    module by name to load it. A zip has no such file, and a package must neither be written
    to nor supply code that its digest does not cover.
    """
    # That code also holds the module's globals, which may come from files that were packed with it.
    date = os.stat(file.place).st_mtime_ns if os.path.exists(file.place) else 0
    key = Blob(ascii((file.sha256, os.path.abspath(file.place), date)).encode()).sha256()[:32]
    name = identifier(os.path.splitext(os.path.basename(file.name))[0]) + ".py"
    with reading(file.place):
        return f"nnpkg_kernels_{key}", cached_copy(key, name, file.content())


def python_kernels(file: KernelFile) -> list[BaseKernel]:
    """Runs the file once, and takes the kernels of its module-level registries."""
    if file not in _modules:
        name, source = f"nnpkg_kernels_{id(file):x}", file.place
        if uses_numba := b"numba" in file.content():
            name, source = _home_for_numba(file)
        module = types.ModuleType(name)
        module.__file__ = file.place
        sys.modules[name] = module  # Dataclasses look their module up.
        try:
            exec(compile(file.content(), source, "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            message = f"{file.place} failed while it was imported: {type(error).__name__}: {error}"
            raise KernelError(message) from error
        finally:
            if not uses_numba:
                del sys.modules[name]
        registries = dict.fromkeys(
            v for v in vars(module).values() if isinstance(v, KernelCollection)
        )
        _modules[file] = [
            cast(BaseKernel, kernel) for registry in registries for kernel in registry
        ]
    return _modules[file]
