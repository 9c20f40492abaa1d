"""Loads a plan into a bridge, and turns the bridge's failures into errors."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from ..spec.declaration import Declaration
from ..spec.errors import Error, KernelError, printable
from ..spec.options import encode_options
from .binding import Unfit
from .bridge import (
    ACTIONS,
    MODEL_OPTIONS,
    Bridge,
    NativeEntry,
    NodeHandle,
    Observer,
    Refused,
    copy_kernel,
    function_address,
)
from .calls import Call
from .function_call import FunctionCall
from .kernel import Kernel
from .lending import Lender
from .loader import native_entry, resolve
from .nnfw_call import NnfwCall
from .plan import Plan, Step

if TYPE_CHECKING:
    from .device import Residence


def _describe(error: BaseException) -> str:
    if isinstance(error, Unfit | KernelError):
        return str(error)
    lent = isinstance(error, ValueError) and "read-only" in str(error)
    return f"{type(error).__name__}: {error}" + " (it changed an input; use a .copy())" * lent


def _explain(handle: NodeHandle, raised: list[BaseException], keep: bool) -> None:
    handle.fail(_describe(raised[-1]))
    if not keep:  # Nobody will ask for it.
        _clear_frames(raised.pop())


def _warn_taken(step: Step) -> None:
    message = (
        f"{step.node} was planned for the {step.supplier}'s kernel, but a delegate ahead of "
        "nnpkg's runs it. Put nnpkg's first; if TensorFlow is imported, use nnpkg.Session."
    )
    warnings.warn(message, RuntimeWarning, stacklevel=3)


def _clear_frames(error: BaseException | None) -> None:
    """A traceback's locals would keep lent arrays."""
    import traceback

    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        traceback.clear_frames(error.__traceback__)
        error = error.__cause__ or error.__context__


def _error(step: Step, message: str, cause: BaseException | None) -> Error:
    if step.provider:
        from .provider import ProviderError

        where = f"{step.node}, on the provider '{step.supplier}'"
        error: Error = ProviderError(f"{where}: {message}", provider=step.provider)
    else:
        error = KernelError(f"{step.node}: {message}")
    error.__cause__ = None if isinstance(cause, Unfit | Refused) else cause
    return error


def _native(kernel: Kernel, step: Step) -> tuple[NativeEntry, bytes]:
    node, declaration = step.node, kernel._declaration
    if kernel._style == "copy":
        return copy_kernel(), encode_options({})
    if file := kernel._file:
        entry = native_entry(file, declaration)
    else:
        entry = NativeEntry(eval=function_address(kernel._body) or 0)
    defaults = declaration.schema.defaults(node) if declaration.schema else {}
    if defaults or not node.custom:
        return entry, encode_options({**defaults, **node.options})
    return entry, node.raw_options


class Dispatcher:
    def __init__(self, plan: Plan, threads: int, observer: Observer | None = None) -> None:
        """`threads` is 0 for an Interpreter of the user's own."""
        self._is_session = threads > 0
        self.steps = [step for step in plan.steps if step.bridged]
        self.lender, self.bridge = Lender(), Bridge(plan.model, threads)
        self._calls: list[tuple[Step, Call]] = []
        self._homes: dict[tuple[int, int], Residence] = {}
        if observer:
            self.bridge.observe(observer)
        if any(step.provider for step in self.steps):
            from .device import residences

            self._homes = residences(plan)
        try:
            for step in self.steps:
                with self._blaming(step):
                    self._add(step)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def _blaming(self, step: Step) -> Iterator[None]:
        try:
            yield
            return
        except Refused:
            error = self.failure()
        except Exception as cause:
            if isinstance(cause, Error) and not step.provider:
                raise
            error = _error(step, _describe(cause), cause)
        assert error
        raise error

    def _add(self, step: Step) -> None:
        node, body, provider = step.node, step.kernel, step.provider
        if provider and step.group:
            body = provider.compile(step.group)
        entry, options = NativeEntry(), node.raw_options
        call: Call | None
        if provider and provider.memory is not None:
            from .device import DeviceCall

            call = DeviceCall(step, body, self._homes[id(provider), node.subgraph], self.lender)
        else:
            if isinstance(body, Kernel):
                kernel = resolve(body)
            elif callable(body):
                kernel = Kernel(Declaration(node.op), "function", body)
            else:
                raise Unfit(f"its kernel is {body!r}; give a function, a class or a Kernel")
            if kernel._style in ("function", "nnfw"):
                style = FunctionCall if kernel._style == "function" else NnfwCall
                call = style(node, kernel, self.lender)
            else:
                call = Call(node, kernel, self.lender) if kernel._shape else None
                entry, options = _native(kernel, step)
        own = MODEL_OPTIONS * (node.custom and options is node.raw_options)
        inputs = [tensor.index if tensor else -1 for tensor in node.inputs]
        indices = step.members, inputs, [tensor.index for tensor in node.outputs]
        flags, label = (call.flags if call else 0) | own, printable(str(node))
        handle = self.bridge.add_step(
            entry, label, node.subgraph, indices, options, node.version, flags
        )
        actions: list[Callable[[], None] | None] = [None] * (ACTIONS - 2)
        if call:
            call.handle = handle
            self._calls.append((step, call))
            actions = [call.eval, call.eval_moved, call.prepare, call.check_kept]
        explain = partial(_explain, handle, self.bridge.raised, self._is_session)
        self.bridge.actions += [*actions, explain, partial(_warn_taken, step)]

    def failure(self) -> BaseException | None:
        """What to raise for the last failed call, or None if the engine itself failed."""
        failure, raised = self.bridge.take_failure(), self.bridge.raised[:]
        self.bridge.raised.clear()
        for cause in raised:
            _clear_frames(cause)
        for cause in raised:
            if not isinstance(cause, Exception):  # Ctrl-C, for one.
                return cause
        if not failure:
            return None
        step, message = failure
        if step >= 0:
            return _error(self.steps[step], message, raised[0] if raised else None)
        advice = " Install the ai-edge-litert that nnpkg requires." * ("layout" in message)
        return Error(f"nnpkg cannot go on: {message}.{advice}")

    def recover(self) -> bool:
        """After a failure. False if the engine's memory is no longer ours alone to reuse."""
        for _, call in self._calls:
            call.forget()
        self.bridge.forget_views()
        return not self.lender.any_outstanding()

    def reset(self) -> None:
        for step, call in self._calls:
            with self._blaming(step):
                call.reset()
        if not self.bridge.reset():
            raise self.failure() or KernelError("A kernel's reset failed.")

    def close(self) -> None:
        for _, call in self._calls:
            call.forget()
        self._calls.clear()
        self.bridge.actions.clear()
        self._homes.clear()
        # A traceback may keep this object, and must not keep the kernels' state.
        self.bridge.close()
        del self.lender
