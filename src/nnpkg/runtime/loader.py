"""Turns kernel files into running code. Callers have settled the question of trust."""

from __future__ import annotations

import errno
import os
import re
import sys
import types
import weakref
from typing import NamedTuple

from ..spec.blob import Blob
from ..spec.declaration import LEVEL, Declaration
from ..spec.errors import Error, KernelError, PackageError, errors_in, refusal
from ..spec.kernel_file import TABLE_SYMBOL, KernelFile, check_entry
from ..spec.source import read_file, reading
from ..spec.target import Target, identifier
from .bridge import NativeEntry
from .cache import cached, cached_copy
from .kernel import Kernel
from .registry import Registry
from .shared_library import SharedLibrary
from .toolchain import Toolchain, is_source


class _Native(NamedTuple):
    library: SharedLibrary
    ops: dict[Declaration, int]


# By content, so that opening one package again and again loads nothing more.
_libraries: dict[str, SharedLibrary] = {}
_tables: dict[SharedLibrary, dict[Declaration, int]] = {}
_natives: weakref.WeakKeyDictionary[KernelFile, _Native] = weakref.WeakKeyDictionary()
_modules: weakref.WeakKeyDictionary[KernelFile, list[Kernel]] = weakref.WeakKeyDictionary()


def _check(file: KernelFile, but: str = "") -> None:
    from .library_checks import check_library

    if errors := [e for e in errors_in(check_library(file, Target.host())) if e.code != but]:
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


def _open(file: KernelFile) -> SharedLibrary:
    try:
        if file.local_path and file.binary.shared:
            from .local_library import load_local

            _check(file, but="library-undefined")  # The app's own process may define those.
            return load_local(file, file.local_path)
        if file.sha256 not in _libraries:
            library = SharedLibrary.from_bytes(_shared_object(file), file.name)
            _libraries.setdefault(file.sha256, library)
        return _libraries[file.sha256]
    except OSError as error:
        if os.strerror(errno.EMFILE) in str(error):  # The system's loader gives only text.
            raise Error(
                f"{file.place} was not loaded, because this process has too many open files. "
                "Close some, or raise the limit with `ulimit -n`."
            ) from None
        _check(file)
        why = re.sub(r"^.*(/fd/\d+|/\.nnpkg-\w+\.so): ", "", str(error))
        remedy = "Run `nnpkg validate` to see what it needs."
        raise refusal("library-load", file.place, f"it cannot be loaded: {why}", remedy) from None


def _table(library: SharedLibrary, place: str) -> dict[Declaration, int]:
    try:
        ops = {Declaration.loads(text): op for text, op in library.table(TABLE_SYMBOL)}
        if any(declaration.level > LEVEL for declaration in ops):
            raise ValueError("it needs a higher level of nnpkg_kernel.h")
    except ValueError as error:
        remedy = "Upgrade nnpkg, or build it against this one's header."
        raise refusal("library-level", place, str(error), remedy) from None
    return ops


def _native(file: KernelFile) -> _Native:
    if file not in _natives:
        library = _open(file)
        if library not in _tables:
            _tables[library] = _table(library, file.place)
        _natives[file] = _Native(library, _tables[library])
    return _natives[file]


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


def python_kernels(file: KernelFile) -> list[Kernel]:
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
    if name and entry:
        check_entry(name, entry, path)
    file = KernelFile(os.path.basename(path), read_file(path), path, None, os.path.abspath(path))
    if file.is_python and not entry:
        offers = [kernel._declaration for kernel in python_kernels(file)]
        offers = [offer for offer in offers if not name or name in (offer.name, offer.id)]
        if not offers:
            raise file.missing_python_op(name)
        return kernels_of(file, offers)
    if is_source(path):
        # Not cached: what a source includes can change without it.
        archive = Toolchain.find(Target.host()).archive([path], build_type)
        file = KernelFile(file.name, Blob(archive), path)
    kernels = kernels_of(file, file.select(name, entry))
    _native(file)
    return kernels
