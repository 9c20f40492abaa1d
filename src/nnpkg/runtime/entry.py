"""Running one subgraph of a stage: moving arrays in and out as cheaply as each case allows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..spec.errors import InputError, KernelError
from ..spec.model import Signature
from ..spec.tensor import STRING, Array
from .bridge import Loan, Memory, array_address
from .engine import explain
from .lending import is_plain, store

if TYPE_CHECKING:
    from .stage import Stage

# Takes a caller's inputs. Returns None, with nothing run, unless they are like the last ones.
Shortcut = Callable[[Any], "list[Array] | None"]

# From this size on, pointing the engine at an array is cheaper than copying it.
_LARGE = 128 << 10
_PAGE, _OVERREAD = 4096, 64


def _view(memory: Memory, writable: bool) -> Array:
    return Loan(memory, writable, None).array()


def _lendable_address(array: Array) -> int:
    """0 unless the engine can work on the array in place. Its kernels read past the end."""
    if array.nbytes < _LARGE or not array.flags.c_contiguous:
        return 0
    address = array_address(array)
    return 0 if address % 16 or -(address + array.nbytes) % _PAGE < _OVERREAD else address


class Entry:
    """While a run moves no tensor, it is settled: it keeps views, and offers a `shortcut`."""

    def __init__(self, stage: Stage, signature: Signature) -> None:
        self._stage, self._subgraph = stage, signature.subgraph
        self._inputs = [index for _, index in signature.inputs]
        self._outputs = [index for _, index in signature.outputs]
        self._allocated = True
        self.unsettle()

    def unsettle(self) -> None:
        self.shortcut: Shortcut | None = None
        self._views: tuple[list[Array], list[Array]] | None = None
        self._in_place = False

    def _settle(self, sources: list[Array], results: list[Array]) -> None:
        self._views = sources, results
        ends = [*self._inputs, *self._outputs]
        self._in_place = (
            any(view.nbytes >= _LARGE for view in (*sources, *results))
            and len(set(ends)) == len(ends)
            and self._stage.can_redirect(self._subgraph, self._outputs)
        )
        self.shortcut = self._shortcut(sources, results)

    def _shortcut(self, sources: list[Array], results: list[Array]) -> Shortcut:
        """Closures, since for a small model attribute look-ups and loops are much of a run."""
        ndarray, subgraph, invoke = np.ndarray, self._subgraph, self._stage.engine.calls.Invoke
        expected = [(view.dtype, view.shape) for view in sources]

        def general(inputs: Any) -> list[Array] | None:
            if type(inputs) is not list or len(inputs) != len(expected):
                return None
            for x, (dtype, shape) in zip(inputs, expected):
                if type(x) is not ndarray or x.dtype is not dtype or x.shape != shape:
                    return None
            return self._run_settled(inputs, None)

        if len(sources) != 1 or len(results) != 1 or self._in_place:
            return general
        (source,), ((dtype, shape),), copy = sources, expected, results[0].copy

        def single(inputs: Any) -> list[Array] | None:
            match inputs:
                case [x] if type(x) is ndarray and x.dtype is dtype and x.shape == shape:
                    source[...] = x
                case _:
                    return None
            try:
                invoke(subgraph)
                return [copy()]
            except BaseException as error:
                failure = self._failed(error)
            raise failure

        return single

    def _failed(self, error: BaseException, lent: Sequence[Array] = ()) -> BaseException:
        stage = self._stage
        self.unsettle()
        message = f"{stage.plan.model.place}: the run failed: {explain(error)}."
        failure = stage.failure(error, KernelError(message))
        if stage.spoiled:  # A kernel may have kept a view of one.
            stage.dispatcher.lender.owners += lent
        return failure

    def _invoke(self, lent: Sequence[Array] = ()) -> None:
        try:
            self._stage.engine.calls.Invoke(self._subgraph)
            return
        except BaseException as error:
            failure = self._failed(error, lent)
        raise failure

    def _run_settled(self, inputs: list[Array], out: Sequence[Array] | None) -> list[Array]:
        assert self._views
        sources, results = self._views
        if not self._in_place:
            for view, x in zip(sources, inputs):
                view[...] = x
            self._invoke()
            return [view.copy() for view in results] if out is None else results
        targets = [np.empty_like(view) for view in results] if out is None else list(out)
        bridge = self._stage.bridge
        try:
            for index, view, x in zip(self._inputs, sources, inputs):
                if address := _lendable_address(x):
                    bridge.redirect(self._subgraph, index, address)
                else:
                    view[...] = x
            copied = []
            for at, (index, view, y) in enumerate(zip(self._outputs, results, targets)):
                fits = out is None or _can_receive(y, view, [*inputs, *out[:at], *out[at + 1 :]])
                if fits and (address := _lendable_address(y)):
                    bridge.redirect(self._subgraph, index, address)
                else:
                    copied.append(at)
            self._invoke([*inputs, *targets])
        finally:
            bridge.restore()
        for at in copied:
            if out is None:
                targets[at][...] = results[at]
            else:
                targets[at] = results[at]
        return targets

    def _resize(self, inputs: Sequence[Array]) -> None:
        stage, subgraph = self._stage, self._subgraph
        stage.resized()
        self._allocated = False
        try:
            for index, array in zip(self._inputs, inputs):
                shape = np.array(array.shape, np.int32)
                stage.engine.calls.ResizeInputTensor(index, shape, False, subgraph)
            stage.engine.calls.AllocateTensors(subgraph)
            self._allocated = True
            return
        except BaseException as error:
            shapes = ", ".join(str(list(array.shape)) for array in inputs)
            message = f"The model cannot take inputs of shape {shapes}: {explain(error)}."
            failure = stage.failure(error, InputError(message))
        raise failure

    def run(self, inputs: list[Array], out: Sequence[Array] | None) -> list[Array]:
        """Runs checked inputs, and returns arrays that the caller owns.

        With `out`, each result is that array of `out`, already filled, or else a view
        that lasts until the next run. An empty `out` asks for views only.
        """
        if self._views and all(v.shape == x.shape for v, x in zip(self._views[0], inputs)):
            return self._run_settled(inputs, self._views[1] if out is not None and not out else out)
        stage, subgraph = self._stage, self._subgraph
        tensor = stage.bridge.tensor
        sources = [tensor(subgraph, index) for index in self._inputs]
        if not self._allocated or any(m.shape != x.shape for m, x in zip(sources, inputs)):
            self._resize(inputs)
            sources = [tensor(subgraph, index) for index in self._inputs]
        for index, memory, array in zip(self._inputs, sources, inputs):
            if memory.type == STRING:
                stage.engine.calls.SetTensor(index, array, subgraph)
            elif memory.address:  # The engine gives none to an input that nothing reads.
                store(array, memory)
        self._invoke()
        targets = [tensor(subgraph, index) for index in self._outputs]
        results = [_view(memory, False) for memory in targets]
        plain = all(is_plain(memory) and memory.address for memory in (*sources, *targets))
        if plain and stage.bridge.is_static(subgraph):
            self._settle([_view(memory, True) for memory in sources], results)
        return [array.copy() for array in results] if out is None else results


def _can_receive(array: Any, like: Array, others: Sequence[Any]) -> bool:
    return (
        type(array) is np.ndarray
        and array.flags.writeable
        and (array.dtype, array.shape) == (like.dtype, like.shape)
        and not any(np.may_share_memory(array, other) for other in others)
    )
