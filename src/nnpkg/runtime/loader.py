"""Turns kernel files into running code. Callers have settled the question of trust."""

from __future__ import annotations

import os
import sys
import types
import weakref
from typing import NamedTuple

from ..spec.blob import Blob
from ..spec.declaration import LEVEL, Declaration
from ..spec.errors import KernelError, PackageError, errors_in, refusal
from ..spec.kernel_file import TABLE_SYMBOL, KernelFile
from ..spec.source import read_file, reading
from ..spec.target import Target
from .bridge import NativeEntry
from .cache import cached
from .kernel import Kernel
from .registry import Registry
from .shared_library import SharedLibrary
from .toolchain import SOURCE_SUFFIXES, Toolchain


class _Native(NamedTuple):
    library: SharedLibrary
    ops: dict[Declaration, int]


# By content, so that opening one package again and again loads nothing more.
_natives: dict[str, _Native] = {}
_modules: weakref.WeakKeyDictionary[KernelFile, list[Kernel]] = weakref.WeakKeyDictionary()


def _check(file: KernelFile) -> None:
    from .library_checks import check_library

    if errors := errors_in(check_library(file, Target.host())):
        raise PackageError(*errors)


def _shared_object(file: KernelFile) -> bytes:
    content = file.content()
    if content[:4] == b"\x7fELF":
        # A truncated library kills the process in dlopen. A digest shows that pack checked it.
        if not file.record:
            _check(file)
        return content

    def link() -> bytes:
        _check(file)
        return toolchain.link(content, file.binary, file.place)

    toolchain = Toolchain.find(Target.host())
    with reading(file.place):
        return cached(file.sha256 + toolchain.identity(), link)


def _open(content: bytes, name: str) -> SharedLibrary:
    """Loads from memory, so that nothing can swap the file after it was hashed."""
    descriptor = os.memfd_create(os.path.basename(name)[:60])
    try:
        with open(descriptor, "wb", closefd=False) as copy:
            copy.write(content)
        # Stays open: the loader knows a library by its path, so the number must not come again.
        return SharedLibrary(f"/proc/{os.readlink('/proc/self')}/fd/{descriptor}")
    except BaseException:
        os.close(descriptor)
        raise


def _native(file: KernelFile, path: str | None = None) -> _Native:
    if file.sha256 in _natives:
        return _natives[file.sha256]
    try:
        library = SharedLibrary(path) if path else _open(_shared_object(file), file.name)
    except OSError as error:
        _check(file)
        why = str(error).split("/fd/")[-1].lstrip("0123456789: ")
        remedy = "Run `nnpkg validate` to see what it needs."
        raise refusal("library-load", file.place, f"it cannot be loaded: {why}", remedy) from None
    try:
        ops = {Declaration.loads(text): op for text, op in library.table(TABLE_SYMBOL)}
        if any(declaration.level > LEVEL for declaration in ops):
            raise ValueError("it needs a higher level of nnpkg_kernel.h")
    except ValueError as error:
        remedy = "Upgrade nnpkg, or build it against this one's header."
        raise refusal("library-level", file.place, str(error), remedy) from None
    return _natives.setdefault(file.sha256, _Native(library, ops))


def native_entry(file: KernelFile, declaration: Declaration) -> NativeEntry:
    library, ops = _native(file)
    entry = NativeEntry(
        ops.get(declaration, 0),
        library.symbol(declaration.entry) if declaration.entry else 0,
        library.symbol("nnpkg_guard"),
    )
    if not (entry.op or entry.eval):
        raise file.missing_entry(declaration.entry or declaration.id)
    return entry


def python_kernels(file: KernelFile) -> list[Kernel]:
    """Runs the file once, and takes the kernels of its module-level registries."""
    if file not in _modules:
        module = types.ModuleType(f"nnpkg_kernels_{id(file):x}")
        module.__file__ = file.place
        sys.modules[module.__name__] = module  # Dataclasses look their module up.
        try:
            exec(compile(file.content(), file.place, "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            message = f"{file.place} failed while it was imported: {type(error).__name__}: {error}"
            raise KernelError(message) from error
        finally:
            del sys.modules[module.__name__]
        registries = dict.fromkeys(v for v in vars(module).values() if isinstance(v, Registry))
        _modules[file] = [kernel for registry in registries for kernel in registry]
    return _modules[file]


def resolve(kernel: Kernel) -> Kernel:
    """The kernel that one from a Python file stands for, with what was attached to either."""
    file = kernel._file
    if not (file and file.is_python):
        return kernel
    real = next(k for k in python_kernels(file) if k._declaration == kernel._declaration)
    real = resolve(real)
    result = Kernel(real._declaration, real._style, real._body, real._dynamic)
    result._shape, result._when = kernel._shape or real._shape, kernel._when or real._when
    return result


def kernels_of(file: KernelFile, declarations: list[Declaration]) -> list[Kernel]:
    return [Kernel(declaration, "file", file) for declaration in declarations]


def load_path(
    path: str, name: str | None, build_type: str = "release", entry: str | None = None
) -> list[Kernel]:
    """The kernels in a file, or only `name`, whose nnfw-style function `entry` may name."""
    file = KernelFile(os.path.basename(path), read_file(path), path)
    if file.is_python and not entry:
        offers = [kernel._declaration for kernel in python_kernels(file)]
        offers = [offer for offer in offers if not name or name in (offer.name, offer.id)]
        if not offers:
            raise file.missing_python_op(name)
        return kernels_of(file, offers)
    if path.endswith(SOURCE_SUFFIXES):
        # Not cached: what a source includes can change without it.
        archive = Toolchain.find(Target.host()).archive([path], build_type)
        file = KernelFile(file.name, Blob(archive), path)
    kernels = kernels_of(file, file.select(name, entry))
    # A library that finds others beside it has to be loaded from where it lies.
    in_place = file.binary.shared and b"$ORIGIN" in file.content()
    _native(file, os.path.abspath(path) if in_place else None)
    return kernels
