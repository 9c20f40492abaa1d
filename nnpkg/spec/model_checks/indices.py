"""Every index names something that exists, and every type and op is known."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..builtin_ops import CUSTOM, LAST_CODE, builtin_name
from ..tensor import TYPES, Array
from .checker import Checker, TensorLists, by_code

_NEWER = "It needs a newer engine; export it with an older converter."
_MAX_NAME = 1024
_READS_INTERMEDIATES = by_code(0, {"LSTM UNIDIRECTIONAL_SEQUENCE_LSTM": 1}) != 0


def _check_lists(
    checker: Checker,
    lists: TensorLists,
    owner: Callable[[int], str],
    lowest: int = 0,
    where: Array | None = None,
) -> None:
    indices = lists.indices
    bad = (indices < lowest) | (indices >= lists.limits)
    checker.report(
        bad if where is None else bad & where[lists.owners],
        "model-index",
        lambda at: f"{owner(lists.owners[at])} names tensor {indices[at]}, which does not exist",
    )


def check_indices(checker: Checker) -> None:
    model = checker.model
    _check_lists(checker, checker.reads, checker.node, lowest=-1)
    _check_lists(checker, checker.writes, checker.node)
    _check_lists(checker, checker.inputs, "the input list of subgraph {}".format)
    _check_lists(checker, checker.outputs, "the output list of subgraph {}".format)
    checker.report(
        model.node_codes >= len(model.codes),
        "model-index",
        lambda row: f"{checker.node(row)} has an operator code that does not exist",
    )
    if len(model.intermediates.values) and not checker.findings:
        lists = TensorLists(model, model.intermediates, of_nodes=True)
        reading = _READS_INTERMEDIATES.take(model.node_builtins, mode="clip")
        _check_lists(checker, lists, checker.node, where=reading)
    checker.report(
        model.tensor_buffers >= max(len(model.buffers.starts), 1),
        "model-index",
        lambda row: f"{checker.tensor(row)} names a buffer that does not exist",
    )
    for key, (graph, inputs, outputs) in model.signatures.items():
        if graph >= model.num_subgraphs or any(
            index >= model.num_tensors(graph) for _, index in inputs + outputs
        ):
            checker.add("model-index", f"signature '{key}' does not fit the subgraph that it names")


def check_codes(checker: Checker) -> None:
    """The engine refuses an unknown type or op even if no node uses it."""
    model, codes = checker.model, checker.used_codes
    checker.report(
        (model.types < 0) | (model.types >= len(TYPES)),
        "model-type",
        lambda row: f"{checker.tensor(row)} has the unknown type {model.types[row]}",
        _NEWER,
    )
    if codes and not 0 <= min(codes) <= max(codes) <= LAST_CODE:
        checker.report(
            (model.codes < 0) | (model.codes > LAST_CODE),
            "model-op",
            lambda row: f"it uses the unknown op {builtin_name(model.codes[row])}",
            _NEWER,
        )
    if CUSTOM in codes:
        names = model.code_names.lengths
        bad = (model.codes == CUSTOM) & ((names == 0) | (names > _MAX_NAME))
        if np.count_nonzero(bad):
            checker.report(
                bad & np.isin(np.arange(len(bad)), model.node_codes),
                "model-op",
                lambda row: f"custom operator code {row} needs a name of 1 to {_MAX_NAME} bytes",
            )
