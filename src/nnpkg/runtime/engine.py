"""The one module that imports LiteRT."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..spec.model import Model
from .bridge import take_engine_log

# What the engine raises.
FAILURES = (RuntimeError, ValueError, MemoryError)


class Engine:
    """A stock Interpreter. Its own methods reach only the first subgraph, so use its wrapper's."""

    def __init__(
        self, model: Model, delegates: Sequence[object], threads: int, xnnpack: bool = True
    ) -> None:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        path = model.blob.path
        self._interpreter = Interpreter(
            model_path=path,
            model_content=None if path else model.blob.data,
            experimental_delegates=list(delegates),
            num_threads=threads,
            experimental_op_resolver_type=OpResolverType.AUTO
            if xnnpack
            else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )
        self._model = model

    @property
    def calls(self) -> Any:
        """Invoke, AllocateTensors, ResizeInputTensor and SetTensor. Drop it before this object."""
        return self._interpreter._interpreter


def load_delegate(path: str, options: Mapping[str, str]) -> Any:
    from ai_edge_litert import interpreter

    return interpreter.load_delegate(path, dict(options))


def explain(error: BaseException) -> str:
    """The engine's message on one line, without its source positions."""
    if isinstance(error, FAILURES) and (log := take_engine_log()):
        error.args = (log,)
    text = re.sub(r"\S*/\w+\.(cc|h):\d+ ", "", str(error))
    return (
        " ".join(re.sub(r"(?<=\S)(Node number)", r" \1", text).split()).rstrip(".")
        or "it ran out of memory"
    )
