"""A kernel of any kind, as the plan sees it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

from ..spec.declaration import Declaration
from ..spec.kernel_file import KernelFile
from ..spec.model import Node

Function = Callable[..., Any]
_F = TypeVar("_F", bound=Function)

# "function": a Python function or class. "nnfw": a Python eval(params, userdata).
# "pointer": a ctypes nnfw_custom_eval. "file": in a KernelFile, which may not be loaded yet.
# "copy": the bridge's own kernel that copies a tensor.
Style = Literal["function", "nnfw", "pointer", "file", "copy"]


class CustomKernelRegistrationInfo(NamedTuple):
    """An nnfw-style kernel: `eval(params, userdata)`, or a ctypes pointer to a C function.

    `shape_function` gives the output shapes after a resize, as `Kernel.shape` does.
    """

    eval_function: Function
    shape_function: Function | None = None


class Kernel:
    """An op's implementation, from `Registry.load` or `registry[id]`."""

    def __init__(
        self, declaration: Declaration, style: Style, body: Any, dynamic: bool = False
    ) -> None:
        self._declaration, self._style, self._body = declaration, style, body
        self._dynamic = dynamic
        self._shape: Function | None = None
        self._when: Callable[[Node], bool] | None = None

    def __repr__(self) -> str:
        return f"<Kernel {self.id}>"

    @property
    def id(self) -> str:
        return self._declaration.id

    def shape(self, function: _F) -> _F:
        """Attaches a shape function: TensorSpecs and options in, the outputs' specs out."""
        self._shape = function
        return function

    def when(self, condition: _F) -> _F:
        """Attaches a condition: the kernel takes only nodes for which `condition(node)` holds."""
        self._when = condition
        return condition

    @property
    def _file(self) -> KernelFile | None:
        return self._body if self._style == "file" else None
