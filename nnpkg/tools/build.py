"""Building kernel libraries for any number of targets."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..runtime.loading.library_checks import check_library
from ..runtime.loading.toolchain import SOURCE_SUFFIXES, Toolchain, is_source
from ..spec.blob import Blob
from ..spec.declaration import Declaration
from ..spec.errors import PackageError, errors_in, refusal
from ..spec.kernel_file import KernelFile
from ..spec.source import read_file
from ..spec.target import BUILD_TYPES, LibraryName, Target, identifier
from .output import write_file


class BuildOptions(NamedTuple):
    targets: tuple[Target, ...] = ()
    build_type: str = "release"
    naming: str = "dash"
    shared: bool = False
    compilers: tuple[str, ...] = ()  # Each is [TARGET=]COMMAND.
    includes: tuple[str, ...] = ()
    cflags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()

    def checked(self) -> BuildOptions:
        for name, value, allowed in (
            ("--build-type", self.build_type, BUILD_TYPES),
            ("--naming", self.naming, ("dash", "dot")),
        ):
            if value not in allowed:
                raise refusal("usage", name, f"it is {value!r}", f"Give {' or '.join(allowed)}.")
        if self.ldflags and not self.shared:
            raise refusal("usage", "--ldflag", "an archive is not linked", "Give --shared too.")
        return self._replace(targets=tuple(dict.fromkeys(self.targets)))

    def toolchain(self, target: Target) -> Toolchain:
        given: dict[Target | None, str] = {}
        for text in self.compilers:
            name, equals, command = text.partition("=")
            named = equals and not {" ", "/"} & set(name)
            given[Target.parse(name) if named else None] = command if named else text
        if None in given and len(self.targets) > 1:
            raise refusal(
                "usage", "--cc", "there are several targets", "Write --cc TARGET=COMMAND."
            )
        return Toolchain.find(target, given.get(target, given.get(None)))


def finish_library(file: KernelFile, target: Target, options: BuildOptions) -> KernelFile:
    """Checks a library for its target, and links it if it is to be shared."""
    linking = options.shared and not file.binary.shared
    errors = errors_in(check_library(file, target))
    if errors := [e for e in errors if not (linking and e.code == "library-undefined")]:
        raise PackageError(*errors)
    if not linking:
        return file
    # The linker runs in a folder of its own.
    flags = [
        "-L" + os.path.abspath(flag[2:])
        if flag.startswith("-L") and flag[2:]
        else os.path.abspath(flag)
        if os.path.isfile(flag)
        else flag
        for flag in options.ldflags
    ]
    linked = options.toolchain(target).link(file.content(), file.binary, file.place, flags)
    return KernelFile(file.name, Blob(linked), file.place)


def compile_libraries(
    sources: Sequence[str], options: BuildOptions
) -> Iterator[tuple[Target, KernelFile]]:
    for source in sources:
        read_file(source)
        if not is_source(source):
            remedy = f"Give a {', '.join(SOURCE_SUFFIXES)} file."
            raise refusal("usage", source, "it is not C or C++ source", remedy)
    flags = [*(f"-I{folder}" for folder in options.includes), *options.cflags]
    for target in options.targets or (Target.host(),):
        archive = options.toolchain(target).archive(sources, options.build_type, flags)
        yield target, finish_library(KernelFile("a", Blob(archive), sources[0]), target, options)


def default_name(offers: Sequence[Declaration], path: str) -> str:
    """A file of several ops keeps its own name: their order in it is the compiler's choice."""
    if len({offer.id for offer in offers}) == 1:
        return offers[0].id
    name = os.path.basename(path)
    is_library = name.lower().endswith((".a", ".so", ".dylib"))
    return name.removeprefix("lib" * is_library).partition(".")[0]


def library_name(op: str, file: KernelFile, target: Target, options: BuildOptions) -> str:
    suffix = "so" if file.binary.shared else "a"
    return LibraryName(identifier(op), target, options.build_type, suffix).format(options.naming)


def build(
    sources: Sequence[str], folder: str, name: str | None, options: BuildOptions
) -> list[str]:
    """Writes one library for each target, once all of them have built."""
    options, files = options.checked(), {}
    for target, file in compile_libraries(sources, options):
        op = name or default_name(file.select(None), sources[0])
        files[os.path.join(folder, library_name(op, file, target, options))] = file
    for path, file in files.items():
        write_file(path, file.content())
    return list(files)
