"""One model of a session, loaded into an engine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..spec.blob import Blob
from ..spec.errors import Error, InputError, KernelError, PackageError, refusal
from ..spec.model import Signature
from ..spec.subgraph_calls import subgraph_calls
from ..spec.tensor import RESOURCE
from .bridge import Observer
from .dispatch import Dispatcher
from .engine import FAILURES, KV_CACHE, Engine, explain
from .entry import Entry
from .plan import Plan
from .repairs import repaired


class Stage:
    """`spoiled` means that it must not run again, and has to be replaced."""

    def __init__(
        self, plan: Plan, threads: int, observer: Observer | None, xnnpack: bool = True
    ) -> None:
        self.plan, self.spoiled = plan, False
        self.allocated: set[int] = set()  # The subgraphs that are ready to run.
        self._entries: dict[Signature, Entry] = {}
        content, added = repaired(plan, hide_ops=False)
        plan = plan._replace(steps=[*plan.steps, *added])
        for hide_ops in (False, True):
            if hide_ops:  # Only then, since it copies the model.
                content, _ = repaired(self.plan, hide_ops)
            try:
                self._load(plan, content, threads, observer, xnnpack)
            except PackageError as error:
                if hide_ops or "Didn't find op for builtin opcode" not in str(error):
                    raise
                continue
            if (taken := self.bridge.unclaimed()) < 0:
                return
            step = self.dispatcher.steps[taken]
            self.close()
        raise KernelError(
            f"{step.node}: the engine gave it to another delegate, not to its kernel."
        )

    def _load(
        self, plan: Plan, content: Blob, threads: int, observer: Observer | None, xnnpack: bool
    ) -> None:
        self.dispatcher = Dispatcher(plan, threads, observer)
        self.bridge = self.dispatcher.bridge
        try:
            delegates = [self.bridge, *self._vendors()]
            self.engine = Engine(plan.model, content, delegates, threads, xnnpack)
            self.dispatcher.lender.owners += [self.engine, self.bridge]
        except BaseException as error:
            failure = self.dispatcher.failure()
            explain(error)  # Takes the engine's log, which must not reach a later error.
            self.close()
            if failure or not isinstance(error, FAILURES):
                raise failure or error from (failure or error).__cause__
            raise self._blame_vendor(error) or engine_refusal(plan.model.place, error) from None

    def _vendors(self) -> list[Any]:
        self._engine_side = list(
            dict.fromkeys(s.provider for s in self.plan.steps if s.provider and not s.bridged)
        )
        return [delegate for side in self._engine_side for delegate in side.delegates()]  # type: ignore[attr-defined]

    def _blame_vendor(self, cause: BaseException) -> Error | None:
        for provider in self._engine_side:
            if provider.name == "delegate":
                from .provider import ProviderError

                return ProviderError(f"The provider 'delegate' failed: {explain(cause)}.", provider)
        return None

    def entry(self, signature: Signature) -> Entry:
        if signature not in self._entries:
            self._entries[signature] = Entry(self, signature)
        return self._entries[signature]

    def refusal(self, error: BaseException) -> Error:
        return engine_refusal(self.plan.model.place, error)

    def failure(self, error: BaseException, otherwise: Error) -> BaseException:
        failure = self.dispatcher.failure()
        self.spoiled |= not self.dispatcher.recover()
        if not isinstance(error, FAILURES):
            return error
        if isinstance(otherwise, InputError):
            return failure or otherwise
        return failure or self._blame_vendor(error) or otherwise

    def can_redirect(self, subgraph: int, outputs: Sequence[int]) -> bool:
        """Whether the engine takes the address of an input or output anew in each run.

        Calls of subgraphs and vendors' delegates may hold on to addresses.
        """
        model = self.plan.model
        return (
            not subgraph_calls(model)
            and not any(side.name == "delegate" for side in self._engine_side)
            and not model.variables.any()
            and self.bridge.in_arena(subgraph, outputs)
        )

    def resized(self) -> None:
        for entry in self._entries.values():
            entry.unsettle()

    def reset(self) -> None:
        model = self.plan.model
        # The engine's own reset misses resource variables, and all but the first subgraph.
        self.spoiled |= bool(model.variables.any() or (model.types == RESOURCE).any())
        self.spoiled |= any(s.node.op == KV_CACHE and not s.bridged for s in self.plan.steps)
        if not self.spoiled:
            try:
                self.dispatcher.reset()
            except Error:
                self.spoiled = True
                raise

    def close(self) -> None:
        self.resized()
        self._entries.clear()
        self.dispatcher.close()
        # An array that a kernel kept has its own hold on these.
        for name in ("engine", "dispatcher", "bridge"):
            self.__dict__.pop(name, None)


def engine_refusal(place: str, error: BaseException) -> Error:
    message = f"the engine cannot prepare it: {explain(error)}"
    remedy = "Export the model again."
    if "Didn't find op for builtin opcode" in message:
        remedy = "Give all nodes of that op a kernel with `ops.replace`, or use an older converter."
    return refusal("engine-refuses", place, message, remedy)
