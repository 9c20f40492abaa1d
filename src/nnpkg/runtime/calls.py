"""The Python side of a step: its shape function, and borrowing its tensors."""

from __future__ import annotations

import dataclasses
import gc
from collections.abc import Callable, Sequence
from sys import getrefcount
from typing import Any

import numpy as np

from ..spec.errors import counted
from ..spec.model import Node
from ..spec.options import fresh_options
from ..spec.tensor import TensorSpec, dtype_name
from .binding import Unfit, bind, parameters_of
from .bridge import PYTHON_PREPARE, Loan, Memory, NodeHandle
from .kernel import Kernel
from .lending import Lender

_ndarray = np.ndarray


def _release_debugger() -> None:
    from .debugger import release_debugger

    release_debugger(lambda owner: isinstance(owner, Loan))


class Call:
    """Runs a shape function, for a kernel of any kind. Subclasses add a Python eval."""

    handle: NodeHandle
    flags = PYTHON_PREPARE

    def __init__(self, node: Node, kernel: Kernel | None, lender: Lender) -> None:
        self.node, self.lender = node, lender
        schema = kernel._declaration.schema if kernel else None
        self._options = {**(schema.defaults(node) if schema else {}), **node.options}
        self.shape_rule = kernel._shape if kernel else None
        if not self.shape_rule:
            self.flags &= ~PYTHON_PREPARE

    @property
    def options(self) -> dict[str, Any]:
        """A copy, in which a kernel may change lists as it likes."""
        return fresh_options(self._options)

    def current(self, outputs: bool = False) -> Node:
        """The node with the shapes that it has now."""

        def now(spec: TensorSpec | None, memory: Memory | None) -> Any:
            if spec is None or memory is None or spec.shape == memory.shape:
                return spec
            return dataclasses.replace(spec, shape=memory.shape, shape_signature=memory.shape)

        node, handle = self.node, self.handle
        shaped = [handle.output(at) if outputs else None for at in range(len(node.outputs))]
        return dataclasses.replace(
            node,
            inputs=tuple(map(now, node.inputs, handle.inputs())),
            outputs=tuple(map(now, node.outputs, shaped)),
            threads=handle.threads,
        )

    def prepare(self) -> None:
        if not self.shape_rule:
            return
        node = self.current()
        binding = bind(parameters_of(self.shape_rule), len(node.inputs), node, self.options)
        self.set_shapes(self.shape_rule(*node.inputs, **binding.keywords(node)))

    def set_shapes(self, result: Any) -> None:
        outputs = self.node.outputs
        several = isinstance(result, list | tuple) and not (
            len(outputs) == 1 and all(isinstance(size, int | np.integer) for size in result)
        )
        given = result if several else [result]
        if len(given) != len(outputs):
            wanted = counted(len(outputs), "output")
            raise Unfit(f"its shape function gave {counted(len(given), 'shape')} for {wanted}")
        for at, (spec, declared) in enumerate(zip(given, outputs)):
            if isinstance(spec, TensorSpec):
                if dtype_name(spec.dtype) != dtype_name(declared.dtype):
                    raise Unfit(f"its shape function gave {spec} for output {at}, a {declared}")
            elif not isinstance(spec, list | tuple):
                raise Unfit(f"its shape function gave {spec!r}, not a TensorSpec or a shape")
            self.handle.set_shape(at, getattr(spec, "shape", spec))

    def eval(self) -> None:
        """Called only while the tensors are where `eval_moved` found them."""

    def eval_moved(self) -> None: ...

    def check_kept(self) -> None: ...

    def reset(self) -> None: ...

    def forget(self) -> None:
        """Drops every view of the engine's memory."""


class BorrowingCall(Call):
    """Builds its views once, and has the bridge check after each call that none was kept."""

    call: Callable[[], Any]
    watched: Sequence[object] = ()
    references = 0

    def borrow(self) -> None:
        raise NotImplementedError

    def watch(self, lent: Sequence[Any]) -> None:
        # A slice of a view refers to that view's base.
        bases = [item.base for item in lent if isinstance(item, _ndarray)]
        self.watched = [*lent, *(base for base in bases if isinstance(base, _ndarray))]

    def eval_moved(self) -> None:
        self.forget()
        self.borrow()
        self.references = sum(map(getrefcount, self.watched))
        self.handle.watch(self.watched)
        self.eval()

    def check_kept(self) -> None:
        # The kernel's own garbage may hold them, or a debugger.
        for release in (gc.collect, _release_debugger, gc.collect):
            release()
            if sum(map(getrefcount, self.watched)) <= self.references:
                return
        raise Unfit("it kept an array that was lent for one call only; keep a .copy() of it")

    def forget(self) -> None:
        self.call, self.watched = int, ()
