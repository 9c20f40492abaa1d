"""The Python side of a step: shape functions, and Python kernels over borrowed memory."""

from __future__ import annotations

import dataclasses
import gc
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from sys import getrefcount
from typing import Any, NamedTuple

import numpy as np

from ..spec.errors import counted
from ..spec.model import Node
from ..spec.tensor import (
    STRING,
    TYPES,
    Array,
    Quantization,
    TensorSpec,
    conform,
    describe,
    dtype_name,
    pack_bits,
)
from .binding import Unfit, bind, parameters_of
from .bridge import MAY_BE_DYNAMIC, PYTHON_PREPARE, Loan, Memory, NodeHandle
from .kernel import Function, Kernel
from .registry import has_own

_ndarray = np.ndarray


class Lender:
    """Makes arrays over an engine's memory. Each keeps that engine alive, through `owners`."""

    def __init__(self) -> None:
        self.owners: list[object] = []
        self._loans: weakref.WeakSet[Loan] = weakref.WeakSet()
        self._parameters: dict[Function, Any] = {}

    def lend(self, memory: Memory, writable: bool) -> Array:
        loan = Loan(memory, writable, self.owners)
        self._loans.add(loan)
        return loan.array()

    def any_outstanding(self) -> bool:
        if self._loans:
            gc.collect()
        return bool(self._loans)

    def parameters(self, function: Function) -> Any:
        """Reading a signature costs more than all else that a node needs at load."""
        if function not in self._parameters:
            self._parameters[function] = parameters_of(function)
        return self._parameters[function]


def is_plain(memory: Memory) -> bool:
    """Whether numpy can view it in place."""
    return TYPES[memory.type][1] >= 8


def store(array: Array, memory: Memory) -> None:
    loan = Loan(memory, True, None)
    if is_plain(memory):
        loan.array()[...] = array
    else:
        packed = pack_bits(array, TYPES[memory.type][1])
        np.asarray(loan)[: len(packed)] = np.frombuffer(packed, np.uint8)


class Call:
    """Runs a shape function, for a kernel of any kind. Subclasses add a Python eval."""

    handle: NodeHandle
    flags = PYTHON_PREPARE

    def __init__(self, node: Node, kernel: Kernel | None, lender: Lender) -> None:
        self.node, self.lender = node, lender
        schema = kernel._declaration.schema if kernel else None
        self.options = {**schema.defaults(node), **node.options} if schema else node.options
        self.shape_rule = kernel._shape if kernel else None
        if not self.shape_rule:
            self.flags &= ~PYTHON_PREPARE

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
        binding = bind(self.lender.parameters(self.shape_rule), len(node.inputs), node, self.options)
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

    def reset(self) -> None: ...

    def forget(self) -> None:
        """Drops every view of the engine's memory."""


class _BorrowingCall(Call):
    """Builds its views once, and after each call checks that the kernel kept none."""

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
        self.eval()

    def check_returned(self) -> None:
        gc.collect()  # The kernel's own garbage may hold them.
        if sum(map(getrefcount, self.watched)) > self.references:
            raise Unfit("it kept an array that was lent for one call only; keep a .copy() of it")

    def forget(self) -> None:
        self.call, self.watched = int, ()


class FunctionCall(_BorrowingCall):
    def __init__(self, node: Node, kernel: Kernel, lender: Lender) -> None:
        super().__init__(node, kernel, lender)
        self.body, self.dynamic = kernel._body, kernel._dynamic
        self.own_shape = not self.shape_rule and has_own(self.body, "shape")
        self.reset()
        if self.binding.wants_out and self.dynamic:
            raise Unfit("a dynamic kernel cannot take `out`, which has no shape yet")
        self.flags = PYTHON_PREPARE * bool(self.shape_rule or self.dynamic)
        self.flags |= MAY_BE_DYNAMIC * (not self.binding.wants_out)

    def reset(self) -> None:
        node, self.function = self.node, self.body
        if isinstance(self.body, type):
            binding = bind(self.lender.parameters(self.body), 0, node, self.options)
            self.function = self.body(**binding.keywords(node))
            if not callable(self.function):
                raise Unfit("its class has no __call__ method")
            parameters = self.lender.parameters(self.body.__call__)[1:]
            if self.own_shape:
                self.shape_rule = self.function.shape
        else:
            parameters = self.lender.parameters(self.body)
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
        # Strings and packed types are copies, which are good for one run only.
        self.copies = not all(is_plain(memory) for memory in sources if memory)
        wants_node = self.binding.wants_node
        keywords = self.binding.keywords(self.current(True) if wants_node else self.node)
        lent: list[Any] = [a for a, memory in zip(inputs, sources) if memory and is_plain(memory)]
        self.out = self.shape = None
        if self.binding.wants_out:
            if any(array is None for array in outputs):
                raise Unfit("`out` is not available for strings or types below 8 bits")
            self.out = keywords["out"] = outputs[0] if len(outputs) == 1 else tuple(outputs)
            lent += [*outputs, self.out] if len(outputs) > 1 else outputs
        elif len(outputs) == 1 and outputs[0] is not None:
            self.shape, self.dtype = outputs[0].shape, outputs[0].dtype
        self.call = partial(self.function, *inputs, **keywords)
        self.watch(lent)

    def _is_fixed(self, memory: Memory) -> bool:
        return is_plain(memory) and bool(memory.address or (self.binding.wants_out and not memory.size))

    def eval(self) -> None:
        result = self.call()
        if type(result) is _ndarray and result.shape == self.shape and result.dtype is self.dtype:
            self.outputs[0][...] = result  # type: ignore[index]
        elif self.out is None or not (result is None or result is self.out):
            self._store(result)
        del result
        references = -len(self.watched)  # The loop's variable holds one more of each.
        for lent in self.watched:
            references += getrefcount(lent)
        if references > self.references:
            del lent
            self.check_returned()
        if self.copies:
            self.call = self._with_fresh_copies

    def _with_fresh_copies(self) -> Any:
        self.borrow()
        self.references = sum(map(getrefcount, self.watched))
        return self.call()

    def _store(self, result: Any) -> None:
        specs = self.node.outputs
        several = isinstance(result, tuple) or (isinstance(result, list) and len(specs) != 1)
        results = result if several else () if result is None else (result,)
        if len(results) != len(specs):
            what = "None" if result is None else counted(len(results), "array")
            raise Unfit(f"it returned {what}, and the node has {counted(len(specs), 'output')}")
        for at, (value, spec, view) in enumerate(zip(results, specs, self.outputs)):
            try:
                array = conform(value, spec.dtype)
            except TypeError as error:
                raise Unfit(f"it returned {error} for output {at}, a {spec}") from None
            memory = None if view is not None else self.handle.output(at)
            fixed = view.shape if view is not None else memory.shape if memory and memory.address else None
            free = -1 in spec.shape_signature and not self.dynamic
            if array.shape != fixed and (fixed is not None or (free and not spec.accepts(array.shape))):
                raise Unfit(
                    f"it returned {describe(array.dtype, array.shape)} for output {at}, a "
                    f"{describe(spec.dtype, spec.shape_signature if fixed is None else fixed)}; if "
                    "that is meant, give it a shape function or dynamic=True"
                )
            if view is not None:
                view[...] = array
                continue
            self.handle.set_shape(at, array.shape)
            if (memory := self.handle.output(at)).type == STRING:
                self.handle.set_strings(at, array.ravel().tolist())
            else:
                store(array, memory)

    def forget(self) -> None:
        super().forget()
        self.outputs, self.out, self.shape = [], None, None


class TensorInfo(NamedTuple):
    dtype: np.dtype[Any]
    rank: int
    dims: tuple[int, ...]
    quantization: Quantization | None


class Operand(NamedTuple):
    type: TensorInfo
    allocation: Array


class Params(NamedTuple):
    """nnfw_custom_kernel_params. An omitted input is None."""

    ninputs: int
    inputs: tuple[Operand | None, ...]
    noutputs: int
    outputs: tuple[Operand | None, ...]


class NnfwCall(_BorrowingCall):
    def __init__(self, node: Node, kernel: Kernel, lender: Lender) -> None:
        super().__init__(node, kernel, lender)
        self.function = kernel._body
        self.reset()

    def reset(self) -> None:
        self.userdata = bytearray(self.node.raw_options)

    def borrow(self) -> None:
        def operand(spec: TensorSpec | None, memory: Memory | None, out: bool) -> Operand | None:
            if spec is None or memory is None:
                return None
            if not is_plain(memory):
                raise Unfit(f"the nnfw interface cannot pass {dtype_name(spec.dtype)} tensors")
            info = TensorInfo(spec.dtype, len(memory.shape), memory.shape, spec.quantization)
            return Operand(info, self.lender.lend(memory, out or memory.variable))

        node, handle = self.node, self.handle
        inputs = tuple(operand(*pair, False) for pair in zip(node.inputs, handle.inputs()))
        outputs = tuple(operand(s, handle.output(at), True) for at, s in enumerate(node.outputs))
        params = Params(len(inputs), inputs, len(outputs), outputs)
        operands = [operand for operand in inputs + outputs if operand]
        self.call = partial(self.function, params, self.userdata)
        self.watch([params, *filter(None, (inputs, outputs)), *operands, *(o[1] for o in operands)])

    def eval(self) -> None:
        self.call()
        if sum(map(getrefcount, self.watched)) > self.references:
            self.check_returned()
