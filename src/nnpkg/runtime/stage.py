"""One model of a session, loaded into an engine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..spec.errors import Error, InputError, KernelError, refusal
from ..spec.model import Signature
from ..spec.tensor import RESOURCE, STRING, Array, decode
from .bridge import Loan, Memory, Observer, Refused
from .calls import is_plain, store
from .dispatch import Dispatcher
from .engine import FAILURES, Engine, explain
from .plan import Plan

_ndarray = np.ndarray


def _view(memory: Memory, writable: bool) -> Array:
    return decode(Loan(memory, writable, None).bytes(), memory.type, memory.shape)


class Stage:
    """`spoiled` means that it must not run again, and has to be replaced."""

    def __init__(self, plan: Plan, threads: int, observer: Observer | None, xnnpack: bool = True) -> None:
        self.plan, self.spoiled = plan, False
        self.dispatcher = Dispatcher(plan, threads, observer)
        self.bridge = self.dispatcher.bridge
        self._entries: dict[Signature, Entry] = {}
        try:
            self.engine = Engine(plan.model, [self.bridge, *self._vendors()], threads, xnnpack)
            self.dispatcher.lender.owners += [self.engine, self.bridge]
            for subgraph in sorted({0, *(s.subgraph for s in plan.model.signatures.values())}):
                self.engine.calls.AllocateTensors(subgraph)
        except BaseException as error:
            failure = self.dispatcher.failure()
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

                error = ProviderError(f"The provider 'delegate' failed: {explain(cause)}.")
                error.provider = provider
                return error
        return None

    def entry(self, signature: Signature) -> Entry:
        if signature not in self._entries:
            self._entries[signature] = Entry(self, signature)
        return self._entries[signature]

    def failure(self, error: BaseException, otherwise: Error) -> BaseException:
        failure = self.dispatcher.failure()
        self.spoiled |= not self.dispatcher.recover()
        if not isinstance(error, FAILURES):
            return error
        return failure or self._blame_vendor(error) or otherwise

    def resized(self) -> None:
        for entry in self._entries.values():
            entry.unsettle()

    def reset(self) -> None:
        model = self.plan.model
        # The engine's own reset misses resource variables, and all but the first subgraph.
        self.spoiled |= bool(model.variables.any() or (model.types == RESOURCE).any())
        if not self.spoiled:
            try:
                self.dispatcher.reset()
            except (Error, Refused):
                self.spoiled = True
                raise

    def close(self) -> None:
        for entry in self._entries.values():
            entry.close()
        self._entries.clear()
        self.dispatcher.close()
        # An array that a kernel kept has its own hold on these.
        for name in ("engine", "dispatcher", "bridge"):
            self.__dict__.pop(name, None)


def engine_refusal(place: str, error: BaseException) -> Error:
    message = f"the engine cannot prepare it: {explain(error)}"
    return refusal("engine-refuses", place, message, "Export the model again.")


class Entry:
    """Runs one subgraph. While no tensor can move, it works through lasting views."""

    def __init__(self, stage: Stage, signature: Signature) -> None:
        self._stage, self._subgraph = stage, signature.subgraph
        self._inputs = [index for _, index in signature.inputs]
        self._outputs = [index for _, index in signature.outputs]
        self._invoke = stage.engine.calls.Invoke
        self._allocated = True
        self.unsettle()

    def unsettle(self) -> None:
        self._sources: list[Array] | None = None
        self._results: list[Array] = []

    def close(self) -> None:
        self.unsettle()
        del self._invoke

    def try_run(self, inputs: Any, copy: bool) -> list[Array] | None:
        """The fast path: None, with nothing run, unless the inputs are just like the last ones."""
        sources = self._sources
        if sources is None or type(inputs) is not list or len(inputs) != len(sources):
            return None
        for at, view in enumerate(sources):
            given = inputs[at]
            if type(given) is not _ndarray or given.dtype is not view.dtype or given.shape != view.shape:
                return None
            view[...] = given
        try:
            self._invoke(self._subgraph)
        except BaseException as error:
            failure = self._failed(error)
        else:
            return list(map(_ndarray.copy, self._results)) if copy else self._results
        raise failure

    def _failed(self, error: BaseException) -> BaseException:
        place = self._stage.plan.model.place
        self.unsettle()
        return self._stage.failure(error, KernelError(f"{place}: the run failed: {explain(error)}."))

    def _resize(self, inputs: Sequence[Array]) -> None:
        stage, subgraph = self._stage, self._subgraph
        stage.resized()
        self._allocated = False
        try:
            for index, array in zip(self._inputs, inputs):
                shape = np.array(array.shape, np.int32)
                stage.engine.calls.ResizeInputTensor(index, shape, False, subgraph)
            stage.engine.calls.AllocateTensors(subgraph)
        except BaseException as error:
            shapes = ", ".join(str(list(array.shape)) for array in inputs)
            message = f"The model cannot take inputs of shape {shapes}: {explain(error)}."
            failure = stage.failure(error, InputError(message))
        else:
            self._allocated = True
            return
        raise failure

    def run(self, inputs: list[Array], copy: bool) -> list[Array]:
        """The inputs have been checked. Without `copy`, the results last until the next run."""
        if (results := self.try_run(inputs, copy)) is not None:
            return results
        stage, subgraph = self._stage, self._subgraph
        tensor = stage.bridge.tensor
        sources = [tensor(subgraph, index) for index in self._inputs]
        if not self._allocated or any(m.shape != a.shape for m, a in zip(sources, inputs)):
            self._resize(inputs)
            sources = [tensor(subgraph, index) for index in self._inputs]
        for index, memory, array in zip(self._inputs, sources, inputs):
            if memory.type == STRING:
                stage.engine.calls.SetTensor(index, array, subgraph)
            elif memory.address:  # The engine gives none to an input that nothing reads.
                store(array, memory)
        try:
            self._invoke(subgraph)
        except BaseException as error:
            failure = self._failed(error)
        else:
            targets = [tensor(subgraph, index) for index in self._outputs]
            results = [_view(memory, False) for memory in targets]
            plain = all(is_plain(memory) and memory.address for memory in (*sources, *targets))
            if plain and stage.bridge.is_static(subgraph):
                self._sources, self._results = [_view(m, True) for m in sources], results
            return [array.copy() for array in results] if copy else results
        raise failure
