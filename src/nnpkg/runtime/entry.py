"""Running one subgraph of a stage: moving arrays in and out as cheaply as each case allows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..spec.errors import InputError, KernelError
from ..spec.model import Signature
from ..spec.subgraph_calls import subgraph_calls
from ..spec.tensor import STRING, Array, Shape
from .bridge import Loan, Memory, array_function
from .engine import explain
from .free_dimensions import prepare_at_some_size
from .lending import is_plain, store

if TYPE_CHECKING:
    from .stage import Stage

# Takes a caller's inputs. Returns None, with nothing run, unless they are like the last ones.
Shortcut = Callable[[Any], "list[Array] | None"]

# From this size on, pointing the engine at an array is cheaper than copying it.
_LARGE = 128 << 10


def _view(memory: Memory, writable: bool) -> Array:
    return Loan(memory, writable, None).array()


class _End(NamedTuple):
    """An input or output. `place` is set if the engine may be pointed at another array for it."""

    view: Array
    size: int
    place: tuple[int, int, int] | None


class Entry:
    """While a run moves no tensor, it is settled: it keeps views in a `shortcut`."""

    def __init__(self, stage: Stage, signature: Signature) -> None:
        self._stage, self._subgraph = stage, signature.subgraph
        self._inputs = [index for _, index in signature.inputs]
        self._outputs = [index for _, index in signature.outputs]
        calls = subgraph_calls(stage.plan.model).values()
        self._is_called = any(self._subgraph in callees for callees in calls)
        self.unsettle()

    def unsettle(self) -> None:
        self.shortcut: Shortcut | None = None
        self._general: Callable[[Any, Any], list[Array] | None] | None = None

    def _settle(self, sources: list[Array], results: list[Array]) -> None:
        """Closures, since for a small model attribute look-ups and loops are much of a run."""
        stage, subgraph, indices = self._stage, self._subgraph, [*self._inputs, *self._outputs]
        invoke, handle = stage.engine.calls.Invoke, stage.bridge.handle
        copy_alike, redirect, restore = map(array_function, ("copy_alike", "redirect", "restore"))
        movable = len(set(indices)) == len(indices) and stage.can_redirect(subgraph, self._outputs)
        ends = [
            _End(
                view,
                view.nbytes,
                (handle, subgraph, at) if movable and view.nbytes >= _LARGE else None,
            )
            for view, at in zip([*sources, *results], indices)
        ]
        ins, outs = ends[: len(sources)], ends[len(sources) :]

        def general(inputs: Any, out: Sequence[Any] | None = None) -> list[Array] | None:
            if type(inputs) is not list or len(inputs) != len(ins):
                return None
            placed: dict[int, Array] = {}
            try:
                for x, (view, size, place) in zip(inputs, ins):
                    if not (place and redirect(x, view, size, *place)) and not copy_alike(
                        x, view, size
                    ):
                        return None
                for at, (view, size, place) in enumerate(outs):
                    if place and (out is None or _is_free(out, at, inputs)):
                        y = np.empty_like(view) if out is None else out[at]
                        if redirect(y, view, size, *place):
                            placed[at] = y
                try:
                    invoke(subgraph)
                except BaseException as error:
                    failure = self._failed(error, [*inputs, *placed.values()])
                else:
                    return [
                        placed[at] if at in placed else view.copy() if out is None else view
                        for at, view in enumerate(results)
                    ]
                raise failure
            finally:
                restore(handle)

        self._general, self.shortcut = general, general
        if len(ins) != 1 or len(outs) != 1 or any(end.place for end in ends):
            return
        source, source_size, copy = sources[0], sources[0].nbytes, results[0].copy

        def single(inputs: Any) -> list[Array] | None:
            match inputs:
                case [x] if copy_alike(x, source, source_size):
                    try:
                        invoke(subgraph)
                        return [copy()]
                    except BaseException as error:
                        failure = self._failed(error)
                    raise failure
            return None

        self.shortcut = single

    def _failed(self, error: BaseException, lent: Sequence[Array] = ()) -> BaseException:
        stage = self._stage
        self.unsettle()
        message = f"{stage.plan.model.place}: the run failed: {explain(error)}."
        failure = stage.failure(error, KernelError(message))
        if stage.spoiled:  # A kernel may have kept a view of one.
            stage.dispatcher.lender.owners += lent
        return failure

    def _invoke(self) -> None:
        try:
            self._stage.engine.calls.Invoke(self._subgraph)
            return
        except BaseException as error:
            failure = self._failed(error)
        raise failure

    def prepare(self, shapes: Sequence[Shape], guessed: bool = False) -> None:
        """Allocates for inputs of these shapes, unless it has already."""
        stage, subgraph = self._stage, self._subgraph
        if stage.bridge.enter(subgraph):
            stage.allocated.discard(subgraph)
        now = [stage.bridge.tensor(subgraph, index).shape for index in self._inputs]
        if subgraph in stage.allocated and now == list(shapes):
            return
        stage.resized()
        stage.allocated.discard(subgraph)
        try:
            for index, shape in zip(self._inputs, shapes):
                stage.engine.calls.ResizeInputTensor(
                    index, np.array(shape, np.int32), False, subgraph
                )
            stage.engine.calls.AllocateTensors(subgraph)
            stage.allocated.add(subgraph)
            return
        except BaseException as error:
            specs = [stage.plan.model.tensor(subgraph, index) for index in self._inputs]
            otherwise = stage.refusal(error)
            if not guessed and any(s.shape_signature != shape for s, shape in zip(specs, shapes)):
                text = ", ".join(str(list(shape)) for shape in shapes)
                message = f"The model cannot take inputs of shape {text}: {explain(error)}."
                otherwise = InputError(message)
            failure = stage.failure(error, otherwise)
        raise failure

    def prepare_somehow(self, given: Mapping[int, Shape]) -> list[Shape] | None:
        """Prepares with the shapes `given` by position, and guesses the other free sizes."""
        stage, subgraph = self._stage, self._subgraph
        specs = [stage.plan.model.tensor(subgraph, index) for index in self._inputs]
        if subgraph in stage.allocated and not given:
            return [stage.bridge.tensor(subgraph, index).shape for index in self._inputs]
        guessed = any(-1 in s.shape_signature for at, s in enumerate(specs) if at not in given)
        return prepare_at_some_size(partial(self.prepare, guessed=guessed), specs, given)

    def output_shapes(self) -> list[Shape] | None:
        """After `prepare`. None if only a run can tell."""
        bridge, subgraph = self._stage.bridge, self._subgraph
        if subgraph in self._stage.allocated and bridge.is_static(subgraph):
            return [bridge.tensor(subgraph, index).shape for index in self._outputs]
        return None

    def run(self, inputs: list[Array], out: Sequence[Array] | None) -> list[Array]:
        """Runs checked inputs, and returns arrays that the caller owns.

        With `out`, each result is that array of `out`, already filled, or else a view
        that lasts until the next run. An empty `out` asks for views only.
        """
        if self._general and (settled := self._general(inputs, out)) is not None:
            return settled
        stage, subgraph = self._stage, self._subgraph
        tensor = stage.bridge.tensor
        self.prepare([array.shape for array in inputs])
        sources = [tensor(subgraph, index) for index in self._inputs]
        for index, memory, array in zip(self._inputs, sources, inputs):
            if memory.type == STRING:
                stage.bridge.set_strings(subgraph, index, array.ravel().tolist())
            elif memory.address:  # The engine gives none to an input that nothing reads.
                store(array, memory)
        self._invoke()
        targets = [tensor(subgraph, index) for index in self._outputs]
        results = [_view(memory, False) for memory in targets]
        plain = all(is_plain(memory) and memory.address for memory in (*sources, *targets))
        if plain and not (self._general or self._is_called) and stage.bridge.is_static(subgraph):
            self._settle([_view(memory, True) for memory in sources], results)
        return [array.copy() for array in results] if out is None else results


def _is_free(out: Sequence[Any], at: int, inputs: Sequence[Array]) -> bool:
    """Whether the engine may write one of the caller's arrays while it uses the others."""
    if not (out and isinstance(out[at], np.ndarray) and out[at].flags.writeable):
        return False
    others = [*inputs, *out[:at], *out[at + 1 :]]
    return not any(np.may_share_memory(out[at], other) for other in others)
