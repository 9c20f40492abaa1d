"""Loads a plan into a bridge, answers the bridge's calls into Python, and explains failures."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager

from ..spec.declaration import Declaration
from ..spec.errors import Error, KernelError, printable
from ..spec.options import encode_options
from .binding import Unfit
from .bridge import (
    MODEL_OPTIONS,
    PHASES,
    Bridge,
    NativeEntry,
    Observer,
    Refused,
    function_address,
)
from .calls import Call, FunctionCall, Lender, NnfwCall
from .kernel import Kernel
from .loader import native_entry, resolve
from .plan import Plan, Step


def _describe(error: BaseException) -> str:
    if isinstance(error, Unfit):
        return str(error)
    lent = isinstance(error, ValueError) and "read-only" in str(error)
    return f"{type(error).__name__}: {error}" + " (it changed an input; use a .copy())" * lent


def _serve(
    actions: list[Callable[[], None]], calls: list[Call | None], raised: list[BaseException]
) -> Generator[None, memoryview | int, None]:
    """The callback is this generator's `send`. Unlike a function it is inside its `try` from its
    first instruction, which is where a Ctrl-C that came during native code is raised."""
    done: memoryview = yield  # type: ignore[assignment]
    while True:
        code = -1
        try:
            while True:
                code = yield  # type: ignore[assignment]
                actions[code]()
                done[0] = 1
        except GeneratorExit:
            return
        except BaseException as error:
            # Without this frame, so that clearing the traceback cannot end the generator.
            raised[:] = [error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)]
            call = calls[code // PHASES] if code >= 0 else None
            if call and isinstance(error, Exception) and not isinstance(error, Refused):
                call.handle.fail(_describe(error))


def _clear_frames(error: BaseException | None) -> None:
    """A traceback's locals would keep lent arrays."""
    import traceback

    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        traceback.clear_frames(error.__traceback__)
        error = error.__cause__ or error.__context__


class Dispatcher:
    def __init__(self, plan: Plan, threads: int, observer: Observer | None = None) -> None:
        self.steps = [step for step in plan.steps if step.bridged]
        self.lender = Lender()
        self._calls: list[Call | None] = []
        self._actions: list[Callable[[], None]] = []
        self._raised: list[BaseException] = []
        self._server = _serve(self._actions, self._calls, self._raised)
        self.bridge = Bridge(plan.model, threads, self._server.send)
        next(self._server)
        self._server.send(self.bridge.done)
        if observer:
            self.bridge.observe(observer)
        self._homes = {}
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
        except Refused:
            raise self.failure() or KernelError(str(step.node)) from None
        except Exception as cause:
            if isinstance(cause, Error) and not step.provider:
                raise
            error = self._error(step, _describe(cause))
            raise error from None if isinstance(cause, Unfit) else cause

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
            if not (isinstance(body, Kernel) or callable(body)):
                raise Unfit(f"its kernel is {body!r}; give a function, a class or a Kernel")
            kernel = resolve(body) if isinstance(body, Kernel) else _plain(node.op, body)
            if kernel._style in ("function", "nnfw"):
                style = FunctionCall if kernel._style == "function" else NnfwCall
                call = style(node, kernel, self.lender)
            else:
                call = Call(node, kernel, self.lender) if kernel._shape else None
                entry, options = _native(kernel, step)
                self.lender.owners.append(kernel)  # A ctypes function lives as long as its object.
        own = MODEL_OPTIONS * (node.custom and options is node.raw_options)
        inputs = [tensor.index if tensor else -1 for tensor in node.inputs]
        handle = self.bridge.add_step(
            entry, printable(str(node)), node.subgraph,
            (step.members, inputs, [tensor.index for tensor in node.outputs]),
            options, node.version, (call.flags if call else 0) | own,
        )  # fmt: skip
        self._calls.append(call)
        if call:
            call.handle = handle
        self._actions += [call.eval, call.eval_moved, call.prepare] if call else [int] * PHASES

    @staticmethod
    def _error(step: Step, message: str) -> Error:
        if not step.provider:
            return KernelError(f"{step.node}: {message}")
        from .provider import ProviderError

        error = ProviderError(f"{step.node}, on the provider '{step.supplier}': {message}")
        error.provider = step.provider
        return error

    def failure(self) -> BaseException | None:
        """What to raise for the last failed call, or None if the engine itself failed."""
        failure, cause = self.bridge.take_failure(), self._raised.pop() if self._raised else None
        _clear_frames(cause)
        if cause and not isinstance(cause, Exception):
            return cause
        if not failure:
            return None
        step, message = failure
        if step < 0:
            return Error(
                f"nnpkg cannot work with this engine: {message}. "
                "Install the version of ai-edge-litert that nnpkg requires."
                if "layout" in message
                else message
            )
        if not self._server.gi_frame:  # type: ignore[attr-defined]
            return KeyboardInterrupt()  # A second one ended the server.
        if cause and not isinstance(cause, Refused):
            message = _describe(cause)
        error = self._error(self.steps[step], message)
        error.__cause__ = None if isinstance(cause, Unfit | Refused) else cause
        return error

    def recover(self) -> bool:
        """After a failure. False if the engine's memory is no longer ours alone to reuse."""
        for call in filter(None, self._calls):
            call.forget()
        self.bridge.forget_views()
        return bool(self._server.gi_frame) and not self.lender.any_outstanding()  # type: ignore[attr-defined]

    def reset(self) -> None:
        for step, call in zip(self.steps, self._calls):
            if call:
                with self._blaming(step):
                    call.reset()
        try:
            self.bridge.reset()
        except Refused:
            raise self.failure() or KernelError("reset failed") from None

    def close(self) -> None:
        for call in filter(None, self._calls):
            call.forget()
        self._calls.clear()
        self._actions.clear()
        self._homes.clear()


def _plain(name: str, body: Callable[..., object]) -> Kernel:
    return Kernel(Declaration(name), "function", body)


def _native(kernel: Kernel, step: Step) -> tuple[NativeEntry, bytes]:
    node, declaration = step.node, kernel._declaration
    if file := kernel._file:
        entry = native_entry(file, declaration)
    else:
        entry = NativeEntry(eval=function_address(kernel._body) or 0)
    defaults = declaration.schema.defaults(node) if declaration.schema else {}
    if defaults or not node.custom:
        return entry, encode_options({**defaults, **node.options})
    return entry, node.raw_options
