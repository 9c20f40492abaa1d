"""The app's own kernels."""

from __future__ import annotations

import functools
import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any, Protocol, TypeVar, cast

from ..spec.declaration import BUILTIN, Declaration, version_range
from ..spec.errors import KernelError
from .kernel import Function, Kernel

_F = TypeVar("_F", bound=Function)
Version = int | tuple[int, int | None] | None


class Registered(Protocol):
    """The decorated function or class itself, with two decorators added."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def shape(self, function: _F, /) -> _F: ...
    def when(self, condition: _F, /) -> _F: ...


class _Attach:
    """`function.shape` or `function.when`, for the ops that the function is registered under."""

    def __init__(self, registry: Registry, body: Function, what: str) -> None:
        self.registry, self.body, self.what = registry, body, what
        # Those in other registries that have no such function of their own yet.
        self.waiting: weakref.WeakSet[Kernel] = weakref.WeakSet()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "waiting": ()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, waiting=weakref.WeakSet())

    def kernels(self) -> list[Kernel]:
        return [kernel for kernel in self.registry if kernel._body is self.body]

    def __call__(self, function: _F) -> _F:
        for kernel in (*self.kernels(), *self.waiting):
            getattr(kernel, self.what)(function)
        return function

    def move_to(self, registry: Registry, added: Kernel) -> None:
        if registry is self.registry:
            return
        for kernel in self.kernels():
            if (attached := getattr(kernel, f"_{self.what}")) is None:
                self.waiting.add(kernel)
            elif kernel.id == added.id:
                getattr(added, self.what)(attached)
        self.waiting = weakref.WeakSet(
            kernel for kernel in self.waiting if getattr(kernel, f"_{self.what}") is None
        )
        self.registry = registry


def _attachment(body: object, what: str) -> _Attach | None:
    """Not one that a subclass or a wrapper inherited."""
    found = getattr(body, what, None)
    return found if isinstance(found, _Attach) and found.body is body else None


def has_own(body: object, name: str) -> bool:
    """Whether a kernel class has its own member of this name, and not our decorator."""
    return hasattr(body, name) and not isinstance(getattr(body, name), _Attach)


class Registry:
    """A set of kernels that the caller owns. A Session takes its content at `prepare()`."""

    def __init__(self) -> None:
        self._kernels: list[Kernel] = []

    def __iter__(self) -> Iterator[Kernel]:
        return iter(self._kernels)

    def __getitem__(self, id: str) -> Kernel:
        """The kernel for an op id. If several versions have one, the first registered."""
        for kernel in self._kernels:
            if kernel.id == id:
                return kernel
        raise KeyError(id)

    def op(
        self,
        name: str,
        *,
        version: Version = None,
        domain: str = "",
        schema: str = "",
        dynamic: bool = False,
    ) -> Callable[[Function], Registered]:
        """Registers a function, or a class with per-node state, for a custom op.

        `version` is a number or `(lowest, highest)`. `dynamic` says that the
        outputs' shapes depend on the data.
        """
        if not isinstance(name, str):
            raise KernelError('`op` takes the name of the op: write @ops.op("Name").')
        try:
            declaration = Declaration(name, domain, *version_range(version), schema).checked()
        except ValueError as error:
            raise KernelError(f"{error}.") from None

        def register(body: Function) -> Registered:
            if not callable(body):
                raise KernelError(f"The kernel for {name} is {body!r}, which cannot be called.")
            if not isinstance(body, type | FunctionType) and not _attachment(body, "when"):
                body = functools.partial(body)  # Others may take no attributes.
            self._add([kernel := Kernel(declaration, "function", body, dynamic)])
            for what in ("shape", "when"):
                if earlier := _attachment(body, what):
                    earlier.move_to(self, kernel)
                elif not has_own(body, what):
                    setattr(body, what, _Attach(self, body, what))
            return cast(Registered, body)

        return register

    def replace(
        self, *builtins: str, schema: str = "", dynamic: bool = False
    ) -> Callable[[Function], Registered]:
        """Registers a kernel for a builtin op, or for a chain of them as one call."""
        if not all(isinstance(name, str) for name in builtins):
            raise KernelError('`replace` takes op names: write @ops.replace("MUL", "ADD").')
        return self.op(" ".join(builtins), domain=BUILTIN, schema=schema, dynamic=dynamic)

    def load(self, path: str | os.PathLike[str], name: str | None = None) -> list[Kernel]:
        """Adds every op in a .so, .a, .c, .cc or .py file, or only `name`. Runs its code."""
        from .loader import load_path

        kernels = load_path(os.fspath(path), name)
        self._add(kernels)
        return kernels

    def _add(self, kernels: Sequence[Kernel]) -> None:
        """All of them, or none."""
        for at, kernel in enumerate(kernels):
            check_pattern(kernel._declaration)
            for other in (*self._kernels, *kernels[:at]):
                if kernel._declaration.overlaps(other._declaration):
                    raise KernelError(
                        f"{kernel.id} already has a kernel (version: {other._declaration.versions})"
                        ". Register it once, or give the two different versions or domains."
                    )
        self._kernels += kernels


def check_pattern(declaration: Declaration) -> None:
    if not declaration.pattern:
        return
    from ..spec.builtin_ops import builtin_codes

    for name in declaration.pattern:
        if name not in builtin_codes():
            import difflib

            close = difflib.get_close_matches(name.upper(), builtin_codes(), 1)
            hint = f"Did you mean {close[0]}?" if close else "Use a name such as CONV_2D."
            raise KernelError(f"{name} is not a builtin op. {hint}")
