"""Calling a kernel that is a Python function or class."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

from ..spec.errors import counted
from ..spec.model import Node
from ..spec.options import fresh_options
from ..spec.tensor import STRING, Array, conform, describe
from .binding import Unfit, bind, parameters_of
from .bridge import MAY_BE_DYNAMIC, PYTHON_PREPARE, Memory, array_function
from .calls import BorrowingCall
from .kernel import Kernel
from .lending import Lender, is_plain, store
from .registry import has_own


def _call_with_copies(call: Callable[..., Any], keywords: dict[str, Any]) -> Any:
    """What one call does to a list among its options must not reach the next."""
    copies = fresh_options(keywords)
    if isinstance(node := copies.get("node"), Node):
        copies["node"] = dataclasses.replace(node)  # It decodes its options anew.
    return call(**copies)


class FunctionCall(BorrowingCall):
    def __init__(self, node: Node, kernel: Kernel, lender: Lender) -> None:
        super().__init__(node, kernel, lender)
        self.body, self.dynamic = kernel._body, kernel._dynamic
        self.own_shape = (
            not self.shape_rule and has_own(self.body, "shape") and callable(self.body.shape)
        )
        self.copy_alike = array_function("copy_alike")
        self.reset()
        if self.binding.wants_out and self.dynamic:
            raise Unfit("a dynamic kernel cannot take `out`, which has no shape yet")
        self.flags = PYTHON_PREPARE * bool(self.shape_rule or self.dynamic)
        self.flags |= MAY_BE_DYNAMIC * (not self.binding.wants_out)

    def reset(self) -> None:
        node, self.function = self.node, self.body
        if isinstance(self.body, type):
            binding = bind(parameters_of(self.body), 0, node, self.options)
            self.function = self.body(**binding.keywords(dataclasses.replace(node)))
            if not callable(self.function):
                raise Unfit("its class has no __call__ method")
            parameters = parameters_of(self.body.__call__)[1:]
            if self.own_shape:
                self.shape_rule = self.function.shape
        else:
            parameters = parameters_of(self.body)
        self.binding = bind(parameters, len(node.inputs), node, self.options)
        self.forget()

    def prepare(self) -> None:
        for at in range(len(self.node.outputs) * self.dynamic):
            self.handle.set_dynamic(at)
        super().prepare()

    def borrow(self) -> None:
        lend, handle = self.lender.lend, self.handle
        sources = handle.inputs()
        targets = [handle.output(at) for at in range(len(self.node.outputs))]
        inputs = [memory and lend(memory, memory.variable) for memory in sources]
        self.outputs = outputs = [
            lend(memory, True) if self._is_fixed(memory) else None for memory in targets
        ]
        wants_node = self.binding.wants_node
        keywords = self.binding.keywords(self.current(True) if wants_node else self.node)
        lent: list[Any] = [a for a, memory in zip(inputs, sources) if memory and is_plain(memory)]
        self.out = self.only = None
        if self.binding.wants_out:
            if any(array is None for array in outputs):
                raise Unfit("`out` is not available for strings or types below 8 bits")
            self.out = keywords["out"] = outputs[0] if len(outputs) == 1 else tuple(outputs)
            lent += [*outputs, self.out] if len(outputs) > 1 else outputs
        elif len(outputs) == 1 and outputs[0] is not None:
            self.only, self.size = outputs[0], outputs[0].nbytes
        self.call = partial(self.function, *inputs, **keywords)
        changeable = {k: v for k, v in self.binding.options.items() if isinstance(v, list | dict)}
        if wants_node and any(isinstance(v, list | dict) for v in self.node.options.values()):
            changeable["node"] = keywords["node"]
        if changeable:
            self.call = partial(_call_with_copies, self.call, changeable)
        self.watch(lent)

    def _is_fixed(self, memory: Memory) -> bool:
        return is_plain(memory) and bool(
            memory.address or (self.binding.wants_out and not memory.size)
        )

    def eval(self) -> None:
        result = self.call()
        if self.only is not None and self.copy_alike(result, self.only, self.size):
            return
        if self.out is None or not (result is None or result is self.out):
            self._store(result)

    def _store(self, result: Any) -> None:
        specs = self.node.outputs
        several = isinstance(result, tuple) or (isinstance(result, list) and len(specs) != 1)
        results = result if several else () if result is None else (result,)
        if len(results) != len(specs):
            what = "None" if result is None else counted(len(results), "array")
            raise Unfit(f"it returned {what}, and the node has {counted(len(specs), 'output')}")
        for at, (value, spec) in enumerate(zip(results, specs)):
            try:
                array = conform(value, spec.dtype)
            except TypeError as error:
                raise Unfit(f"it returned {error} for output {at}, a {spec}") from None
            self._store_one(at, array)

    def _store_one(self, at: int, array: Array) -> None:
        spec, view = self.node.outputs[at], self.outputs[at]
        if view is not None and view.shape == array.shape:
            view[...] = array
            return
        memory = self.handle.output(at)
        if memory.address:  # Only a dynamic output has none yet.
            wanted, fits = memory.shape, array.shape == memory.shape
        else:
            wanted = spec.shape_signature
            fits = self.dynamic or -1 not in wanted or spec.accepts(array.shape)
            fits = fits or self._fixed_size_changed()
        if not fits:
            raise Unfit(
                f"it returned {describe(array.dtype, array.shape)} for output {at}, a "
                f"{describe(spec.dtype, wanted)}; if that is meant, give it a shape function or "
                "dynamic=True"
            )
        self.handle.set_shape(at, array.shape)
        if memory.type == STRING:
            self.handle.set_strings(at, array.ravel().tolist())
        else:
            store(array, self.handle.output(at))

    def _fixed_size_changed(self) -> bool:
        """If so, as with `any_shape`, the model's sizes for the outputs say nothing."""
        pairs = zip(self.node.inputs, self.handle.inputs())
        return any(spec and memory and not spec.accepts(memory.shape) for spec, memory in pairs)

    def forget(self) -> None:
        super().forget()
        self.outputs, self.out, self.only = [], None, None
