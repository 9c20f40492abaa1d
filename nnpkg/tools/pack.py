"""Making a package."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..runtime.loading.op_library import MISSING_LIBRARY
from ..runtime.loading.toolchain import is_source
from ..spec import manifest as manifest_file
from ..spec.blob import Blob
from ..spec.compiled_ops import COMPILED_OPS
from ..spec.config import parse_config
from ..spec.declaration import Declaration
from ..spec.errors import PackageError, UnresolvedOpError, errors_in, refusal
from ..spec.kernel_file import KernelFile, check_symbol, record_of
from ..spec.manifest import FileRecord, Manifest, Port, Wiring
from ..spec.package import Package, StrPath, model_type, open_package, open_source, read_model
from ..spec.source import package_name, read_file
from ..spec.target import Target, identifier
from ..spec.text_file import decode_text, split_lines
from ..spec.wiring import complete_wiring, execution_order
from .build import BuildOptions, compile_libraries, default_name, finish_library, library_name
from .op_argument import OpArgument
from .output import PackageWriter, check_destination, is_zip_name, replacing
from .progress import chunks_with_progress
from .validate import check_kernels


def _several(given: StrPath | Sequence[StrPath] | None) -> tuple[str, ...]:
    items = [given] if isinstance(given, str | os.PathLike) else given or ()
    return tuple(os.fspath(item) for item in items)


def _file_name(path: str) -> str:
    return re.sub("^[._]_|[\\\\:\0-\x1f\ud800-\udfff]", "_", package_name(os.path.basename(path)))


def _port(text: str) -> Port:
    if (port := Port.parse(text)) is None:
        raise refusal("usage", text, "it is not MODEL:SUBGRAPH:POSITION", "Write it as in 0:0:0.")
    return port


def _slot(file: KernelFile) -> object:
    """Files with the same slot compete for an op. The others are each other's fallbacks."""
    return (file.library.target, file.library.build_type) if file.library else file.is_python


class _Draft:
    """A package in the making: its view for planning, and its files apart from the manifest."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.files: dict[str, Blob] = {}
        if len(paths) == 1 and open_source(paths[0]):
            self.package = package = open_package(paths[0])
            assert package.source
            outdated = (manifest_file.PATH, manifest_file.PLAN_PATH)
            names = [name for name in package.source.names() if name not in outdated]
            self.files = {name: package.source.read(name) for name in names}
            present = [c for c in package.manifest.configs if f"metadata/{c}" in self.files]
            package.manifest = package.manifest._replace(configs=tuple(present))
        else:
            blobs = [read_file(path) for path in paths]
            models = list(map(read_model, blobs, paths))
            names = [self.add(_file_name(path), blob, path) for path, blob in zip(paths, blobs)]
            manifest = Manifest(tuple(names), tuple(map(model_type, blobs)))
            self.package = Package(paths[0], None, manifest, models)
        self.added: list[tuple[Target | None, Declaration, str]] = []
        self.new_names: set[str] = set()

    def add(self, name: str, blob: Blob, place: str) -> str:
        if name in self.files:
            message = f"the package already has a file {name}"
            raise refusal("name-clash", place, message, "Rename one of the two.")
        self.files[name] = blob
        return name

    def configure(self, paths: Sequence[str]) -> None:
        package = self.package
        for path in paths:
            self.files[f"metadata/{_file_name(path)}"] = blob = read_file(path)
            parse_config(blob.data, path, package.findings)
        if paths:
            package.manifest = package.manifest._replace(configs=tuple(map(_file_name, paths)))
        for name in (f"metadata/{config}" for config in package.manifest.configs):
            # onert takes a carriage return or a byte order mark as part of the line.
            lines = split_lines(decode_text(self.files[name].data, name, "config-encoding"))
            self.files[name] = Blob("".join(f"{line}\n" for line in lines).encode(errors="replace"))

    def wire(self, connect: Sequence[str], inputs: Sequence[str], outputs: Sequence[str]) -> None:
        package, given = self.package, bool(connect or inputs or outputs)
        wiring = package.manifest.wiring
        if given and len(package.models) == 1:
            raise refusal("usage", "--connect", "there is only one model", "Leave the wiring out.")
        if given or (len(package.models) > 1 and not package.source):
            pairs = (text.partition("=") for text in connect)
            edges = [(_port(a), _port(b)) for a, _, sinks in pairs for b in sinks.split(",")]
            ends = [[_port(text) for text in side] for side in (inputs, outputs)]
            wiring = complete_wiring(package.models, edges, *ends)
        if not wiring:
            return
        # onert runs the models in the order in which they are listed.
        order = list(range(len(package.models)))
        if any(source.model > sink.model for source, sink in wiring.edges):
            order = list(dict.fromkeys([*execution_order(wiring, len(order)), *order]))

        def moved(ports: Sequence[Port]) -> tuple[Port, ...]:
            return tuple(port._replace(model=order.index(port.model)) for port in ports)

        sources, sinks = (moved([edge[side] for edge in wiring.edges]) for side in (0, 1))
        package.models = [package.models[at] for at in order]
        package.manifest = package.manifest._replace(
            models=tuple(package.manifest.models[at] for at in order),
            model_types=tuple(package.manifest.model_types[at] for at in order),
            wiring=Wiring(moved(wiring.inputs), moved(wiring.outputs), tuple(zip(sources, sinks))),
        )

    def add_kernels(
        self, op: OpArgument, file: KernelFile, target: Target | None, options: BuildOptions
    ) -> None:
        offers = file.select(op.name, op.symbol)
        for offer in offers:
            for other_target, other, place in self.added:
                if offer.overlaps(other) and (target == other_target):
                    message = f"{offer.id} also comes from {place}"
                    raise refusal("name-clash", op.path, message, "Give one kernel for each op.")
        self.added += [(target, offer, op.path) for offer in offers]
        stem = identifier(op.name or default_name(offers, op.path))
        name = ""
        while not name or name in self.new_names:  # Two ids can make one file name.
            name = library_name(stem, file, target, options) if target else f"{stem}.py"
            name, stem = f"custom_op/{name}", stem + "_"
        self.files[name] = blob = Blob(file.content())
        self.new_names.add(name)
        new = KernelFile(name, blob, op.path, record_of(file.sha256, offers))
        others = (self._superseded(old, new) for old in self.package.code if old.name != name)
        self.package.code = [*filter(None, others), new]

    def _superseded(self, old: KernelFile, new: KernelFile) -> KernelFile | None:
        """What is left of `old` without the ops of `new`, which it could otherwise outrank."""
        if _slot(old) != _slot(new):
            return old
        try:
            offers = old.declarations
        except PackageError:
            return old  # The checks report it.
        kept = [each for each in offers if not any(map(each.overlaps, new.declarations))]
        if len(kept) == len(offers):
            return old
        if not kept:
            del self.files[old.name]
            return None
        record = record_of(old.record.sha256 if old.record else old.sha256, kept)
        return KernelFile(old.name, self.files[old.name], old.place, record)

    def write(self, output: str) -> None:
        package, records = self.package, {}
        code = {file.name: file.record for file in package.code if file.record}
        with replacing(output) as new, PackageWriter(new, is_zip_name(output)) as writer:
            for name, blob in sorted(self.files.items()):
                digest = writer.add(name, chunks_with_progress(blob, name), len(blob.data))
                if name in package.manifest.models or name.startswith("custom_op/"):
                    records[name] = code.get(name) or FileRecord(digest)
                known = package.manifest.files.get(name)
                if name in package.manifest.models and known and known.sha256 != digest:
                    message = f"{name} changed after it was packed"
                    raise refusal(
                        "digest-mismatch", package.path, message, "Pack the model itself."
                    )
            text = package.manifest._replace(files=records).dumps()
            writer.add(manifest_file.PATH, [text], len(text))


def _targets_of(file: KernelFile, wanted: Sequence[Target]) -> list[Target]:
    """The targets that a library which is already built gets packed for."""
    binary = file.binary
    system = file.library.target.os if file.library else min(binary.systems)
    asked = [target for target in wanted if target.arch in binary.arches]
    # Tizen takes what was built for Linux.
    fitting = [t for t in asked if t.os == system or {t.os, system} == {"linux", "tizen"}]
    own = [Target.parse(f"{arch}-{system}") for arch in sorted(binary.arches)]
    return fitting or asked or own


def _warn_of_unused(
    ops: Sequence[OpArgument], sources: Sequence[str], options: BuildOptions
) -> None:
    if any(is_source(op.path) for op in ops):
        return
    compilers = () if options.shared else options.compilers
    given = {
        "--source": sources,
        "-I": options.includes,
        "--cflag": options.cflags,
        "--cc": compilers,
    }
    for option, values in given.items():
        if values:
            message = f"{option} {' '.join(values)} is ignored, since no --op is C or C++ source."
            advice = (
                " A Python kernel is one file: what it imports must be installed where it runs."
            )
            is_python = any(op.path.lower().endswith(".py") for op in ops)
            warnings.warn(message + advice * (is_python and option == "--source"), stacklevel=3)


def _kernel_files(
    op: OpArgument, sources: Sequence[str], options: BuildOptions
) -> Iterator[tuple[Target | None, KernelFile]]:
    if op.name and op.symbol:
        check_symbol(op.name, op.symbol, op.path)
    if is_source(op.path):
        yield from compile_libraries([op.path, *sources], options)
        return
    file = KernelFile(os.path.basename(op.path), read_file(op.path), op.path)
    if file.is_python:
        yield None, file
        return
    for target in _targets_of(file, options.targets):
        unnamed = KernelFile("library", Blob(file.content()), op.path)
        yield target, finish_library(unnamed, target, options)


def pack(
    models: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    ops: Mapping[str, StrPath] | Sequence[StrPath] = (),
    targets: Sequence[str] = (),
    build_type: str = "release",
    naming: str = "dash",
    config: StrPath | Sequence[StrPath] | None = None,
    allow_missing: bool = False,
    force: bool = False,
    shared: bool = False,
    cc: Sequence[str] = (),
    sources: Sequence[StrPath] = (),
    includes: Sequence[StrPath] = (),
    cflags: Sequence[str] = (),
    ldflags: Sequence[str] = (),
    connect: Sequence[str] = (),
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
) -> Path:
    """Makes a package from models and kernels, as `nnpkg pack` does. No kernel is run.

    The package appears whole or not at all.

    Args:
        models: One or more `.tflite` or `.circle` files. Or one package, to add kernels to it
            or to turn a directory into a zip and back.
        output: The directory to make, or a zip if it ends in `.zip` or `.nnpkg`.
        ops: Kernel files: C or C++ source, `.a`, `.so` or `.py`. Either a dict from an op's name
            to `FILE[:SYMBOL]`, or a list of `[NAME=]FILE[:SYMBOL]`. Without a name, all the
            file's ops are packed.
        targets: The `ARCH-OS` names to compile for. Default: this machine.
        build_type: "release" or "debug".
        naming: What comes before the build type in a library's file name: "dash" or "dot".
        config: One or more config files to put in the package.
        allow_missing: Leaves custom ops that have no kernel to the app.
        force: Replaces `output`, if it is a package and holds none of the inputs.
        shared: Links `.so` files now, so that the board needs no linker.
        cc: Compilers, each as `[TARGET=]COMMAND`.
        sources: Further sources, compiled with each kernel.
        includes: Folders for the compiler's include path.
        cflags: Flags for the compiler.
        ldflags: Flags for the linker. They need `shared`.
        connect: Edges between models, each `M:S:I=M:S:I[,...]` (model, subgraph, position) from
            an output to inputs. Default: outputs and inputs of one name are joined.
        inputs: The package's own inputs, each `M:S:I`. Default: those that no edge feeds.
        outputs: The package's own outputs, likewise. Default: those that feed no edge.

    Returns:
        The path of the package.

    Raises:
        UnresolvedOpError: A custom op has no kernel, and `allow_missing` is not set.
        PackageError: An argument or file is invalid, a kernel does not compile, or `output`
            exists or cannot be written.

    Example:
        nnpkg.pack("model.tflite", "model.nnpkg", ops={"FillFrom": "kernel.cc"})
    """
    paths, output = _several(models), os.fspath(output)
    if not paths:
        raise refusal("usage", output, "there is no model to pack", "Give at least one.")
    if isinstance(ops, Mapping):
        arguments = [OpArgument.parse(f"_={os.fspath(f)}")._replace(name=n) for n, f in ops.items()]
    else:
        arguments = list(map(OpArgument.parse, _several(ops)))
    options = BuildOptions(
        tuple(map(Target.parse, _several(targets))),
        build_type,
        naming,
        shared,
        *map(_several, (cc, includes, cflags, ldflags)),
    ).checked()
    sources, configs = _several(sources), _several(config)
    given = [*paths, *(op.path for op in arguments), *sources, *configs]
    check_destination(output, given, force)

    _warn_of_unused(arguments, sources, options)

    draft = _Draft(paths)
    draft.configure(configs)
    draft.wire(*map(_several, (connect, inputs, outputs)))
    for op in arguments:
        for target, file in _kernel_files(op, sources, options):
            draft.add_kernels(op, file, target, options)

    package = draft.package
    wanted = options.targets or package.targets or (Target.host(),)
    findings = [f for target in wanted for f in check_kernels(package, target, build_type)[0]]
    findings = list(dict.fromkeys(package.findings + findings))
    # No --op can help with a model for an accelerator, which its vendor's delegate runs. And
    # an op's library is needed only where the package will run.
    compiled = tuple(f"{op} (" for op in COMPILED_OPS)
    findings = [
        f._replace(severity="warning")
        if (f.code == "op-unfixable" and f.message.startswith(compiled))
        or f.code == MISSING_LIBRARY
        else f
        for f in findings
    ]
    errors = errors_in(findings)
    missing = [error for error in errors if error.code in ("op-unresolved", "op-unfixable")]
    if len(errors) > len(missing):
        raise PackageError(*errors)
    # Changing a package's form asks nothing new of it.
    if missing and not allow_missing and (arguments or not package.source):
        raise UnresolvedOpError(*missing, "To leave kernels to the app, give --allow-missing.")
    for finding in findings:
        if finding.severity == "warning":
            warnings.warn(str(finding), stacklevel=2)
    check_destination(output, given, force)  # Compiling took a while.
    draft.write(output)
    return Path(output)
