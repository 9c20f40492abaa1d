"""Finds the kernels that ship with nnpkg. They are trusted, and each file is read when needed."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import cache

from ...spec.builtin_ops import builtin_name
from ...spec.declaration import Declaration
from ...spec.errors import KernelError
from ...spec.kernel_file import KernelFile
from ...spec.manifest import FileRecord
from ...spec.model import Node
from ...spec.source import read_file
from ...spec.tensor import dtype_name
from ...spec.tensorflow_ops import FLEX
from ..kernels.kernel import BaseKernel
from ..planning.engine_ops import ENGINE_OPS
from ..planning.kernel_set import KernelSet, condition_holds, problems
from ..planning.plan import LIBRARY, Claims, Plan, Step
from .file_kernels import kernels_of
from .op_index import library_path, module_kernels, read_builtins, read_index
from .plain_names import PlainNameKernel

MISSING_LIBRARY = "op-needs-library"
_INSTALL = "Install nnpkg's extra `ops`: in its folder, run pip install '.[ops]'."

_index = cache(read_index)
_builtins = cache(read_builtins)


@cache
def _native_file(source: str) -> KernelFile:
    path = library_path(source)
    return KernelFile(os.path.basename(path), read_file(path), path, FileRecord(""))


class IndexedKernel(BaseKernel):
    """A kernel as the index has it. Only `loaded` touches its file."""

    def __init__(self, source: str, declaration: Declaration) -> None:
        super().__init__(declaration)
        self.source = source
        self.is_python = source.endswith(".py")
        self._loaded: BaseKernel | None = None

    @property
    def takes_objects(self) -> bool:
        return self.is_python or super().takes_objects

    def loaded(self) -> BaseKernel:
        if self._loaded is None:
            if self.is_python:
                kernels = module_kernels(self.source)
                self._loaded = next(k for k in kernels if k.declaration == self.declaration)
            else:
                (self._loaded,) = kernels_of(_native_file(self.source), [self.declaration])
        return self._loaded


@cache
def _kernel(position: int) -> IndexedKernel:
    source, text = _index().kernels[position]
    return IndexedKernel(source, Declaration.loads(text))


def library_kernels() -> list[IndexedKernel]:
    """All of them, the native ones first."""
    return [_kernel(position) for position in range(len(_index().kernels))]


class _Lookup:
    replacing = ()  # OpLibrary.claim takes only those that the model can use.

    def for_op(self, op: str) -> Sequence[BaseKernel]:
        custom = _index().custom
        flex = () if op in ENGINE_OPS else custom.get(FLEX + op, ())  # Mfcc stays the engine's.
        plain = [PlainNameKernel(_kernel(position)) for position in flex]
        return [*plain, *map(_kernel, custom.get(op, ()))]


class OpLibrary(KernelSet):
    def __init__(self) -> None:
        super().__init__(LIBRARY, _Lookup())

    def reason(self, kernel: BaseKernel) -> str:
        return "nnpkg's op library has it, and nothing ahead of that does"

    def take_unfit(self, claims: Claims, step: Step, problems: Sequence[str]) -> None:
        """The node may be someone else's op of the same name, so it stays free."""
        claims.hints.setdefault(step.node, f"the library's kernel does not fit: {problems[0]}")

    def claim(self, claims: Claims) -> None:
        super().claim(claims)
        self._claim_variant_shapes(claims)
        if present := _builtins().intersection(map(builtin_name, claims.model.codes.tolist())):
            kernels = [_kernel(position) for position in _index().replacing]
            for kernel in sorted(kernels, key=lambda k: -len(k.declaration.pattern)):
                if present.issuperset(kernel.declaration.pattern):
                    self._claim_builtins(claims, kernel.loaded())

    def _claim_variant_shapes(self, claims: Claims) -> None:
        """The engine's SHAPE cannot see how long a vector of variants is, which is one object."""
        made = (
            spec for step in claims.plan.steps if step.source is self for spec in step.node.outputs
        )
        if not any(spec.shape and dtype_name(spec.dtype) == "variant" for spec in made):
            return
        kernels = self._kernels.for_op(FLEX + "Shape")
        for node in (node for graph in claims.graphs() for node in graph.nodes):
            spec = node.inputs[0] if node.op == "SHAPE" and not node.custom else None
            if spec and dtype_name(spec.dtype) == "variant":
                kernel = next(
                    k for k in kernels if "(variant)" in k.declaration.schema_text
                ).loaded()
                claims.take(Step(node, (node.index,), self, self.reason(kernel), kernel))

    def _choose(self, claims: Claims, named: Sequence[BaseKernel], node: Node) -> BaseKernel | None:
        """The first kernel that fits. A file is read only for a node that fits its schema."""
        declined, unfit = [], []
        for kernel in named:
            if not kernel.declaration.has_version(node.version):
                continue
            if any(problems(kernel, node, claims.model)):
                unfit.append(kernel)
                continue
            try:
                if condition_holds(loaded := kernel.loaded(), node):
                    return loaded
            except KernelError as error:
                # A kernel's condition imports the libraries that it needs for this node.
                if not isinstance(error.__cause__, ImportError):
                    raise
                message = f"its kernel needs a library that is missing ({error.__cause__})"
                claims.problem(MISSING_LIBRARY, node, message, _INSTALL)
                return loaded
            declined.append(loaded)
        # This records why none serves. The last kernel is the most general one.
        return super()._choose(claims, declined or unfit[-1:] or named, node)


def file_ops(plans: Iterable[Plan]) -> list[str]:
    """The ops that the library runs with a kernel from files/. Those need trust."""

    def reaches_files(op: str) -> bool:
        positions = (at for name in (op, FLEX + op) for at in _index().custom.get(name, ()))
        return any(_kernel(at).source.startswith("files/") for at in positions)

    steps = (step for plan in plans for step in plan.steps if isinstance(step.source, OpLibrary))
    return sorted(filter(reaches_files, {step.node.op for step in steps}))
