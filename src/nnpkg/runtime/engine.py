"""The one module that imports LiteRT."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..spec.blob import Blob
from ..spec.model import Model
from .bridge import take_engine_log

# What the engine raises.
FAILURES = (RuntimeError, ValueError, MemoryError)
# Custom ops that the engine's wheel has, but registers only on request. The first keeps state.
KV_CACHE = "odml.update_kv_cache"
GENAI_OPS = (KV_CACHE, "odml.update_external_kv_cache", "odml.scaled_dot_product_attention")


class Engine:
    """A stock Interpreter. Its own methods reach only the first subgraph, so use its wrapper's.

    `content` is the model's own, or a repaired form of it.
    """

    def __init__(
        self,
        model: Model,
        content: Blob,
        delegates: Sequence[object],
        threads: int,
        xnnpack: bool = True,
    ) -> None:
        from ai_edge_litert.interpreter import InterpreterWithCustomOps, OpResolverType

        registerers = []
        if any(node.op in GENAI_OPS for node in model.custom_nodes):
            from ai_edge_litert.pywrap_genai_ops import GenAIOpsRegisterer

            registerers.append(GenAIOpsRegisterer)
        self._interpreter = InterpreterWithCustomOps(
            registerers,
            model_path=content.path,
            model_content=None if content.path else content.data,
            experimental_delegates=list(delegates),
            num_threads=threads,
            experimental_op_resolver_type=OpResolverType.AUTO
            if xnnpack
            else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )
        self._content = content

    @property
    def calls(self) -> Any:
        """Invoke, AllocateTensors, and ResizeInputTensor. Drop it before this object."""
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
