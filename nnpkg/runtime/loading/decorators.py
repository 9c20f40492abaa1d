"""The decorators `shape` and `when` that a registry adds to a kernel function."""

from __future__ import annotations

import weakref
from typing import Any, TypeVar

from ..kernels.function import Decorator, FunctionKernel, has_own
from ..kernels.kernel import Function

_F = TypeVar("_F", bound=Function)
_FIELDS = {"shape": "shape_function", "when": "condition"}


class _Attach(Decorator):
    """Sets one field of each kernel that its body has in the registry that last took it.

    Kernels of earlier registries get the value too, if they had none of their own.
    """

    def __init__(self, body: Function, field: str) -> None:
        self.body, self._field = body, field
        self._registry: object = None
        self._kernels: list[FunctionKernel] = []
        self._earlier: weakref.WeakSet[FunctionKernel] = weakref.WeakSet()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_earlier": ()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _earlier=weakref.WeakSet())

    def __call__(self, function: _F) -> _F:
        for kernel in (*self._kernels, *self._earlier):
            setattr(kernel, self._field, function)
        return function

    def add(self, registry: object, added: FunctionKernel) -> None:
        if registry is not self._registry:
            for kernel in self._kernels:
                if kernel.id == added.id:
                    setattr(added, self._field, getattr(kernel, self._field))
            earlier = (*self._earlier, *self._kernels)
            self._earlier = weakref.WeakSet(k for k in earlier if getattr(k, self._field) is None)
            self._registry, self._kernels = registry, []
        self._kernels.append(added)


def _own_decorator(body: object, name: str) -> _Attach | None:
    """Not one that a subclass or a wrapper inherited."""
    found = getattr(body, name, None)
    return found if isinstance(found, _Attach) and found.body is body else None


def is_decorated(body: object) -> bool:
    return any(_own_decorator(body, name) for name in _FIELDS)


def add_decorators(registry: object, kernel: FunctionKernel) -> None:
    for name, field in _FIELDS.items():
        if not has_own(kernel.body, name):
            decorator = _own_decorator(kernel.body, name) or _Attach(kernel.body, field)
            decorator.add(registry, kernel)
            setattr(kernel.body, name, decorator)
