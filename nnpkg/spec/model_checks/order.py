"""Each tensor gets one value, before any node reads it."""

from __future__ import annotations

import numpy as np

from ..builtin_ops import CODES
from ..tensor import Array
from .checker import Checker


def check_order(checker: Checker, given: Array) -> None:
    """`given` says which tensors need no node to give them a value."""
    model, writes = checker.model, checker.writes
    fed = checker.among(checker.inputs.rows)
    # The engine would copy the input into the model's file, which is mapped read-only.
    checker.report(
        fed & checker.constant,
        "model-order",
        lambda row: f"{checker.tensor(row)} is both an input and a constant",
    )
    _check_writes(checker, fed | checker.constant)

    # For each tensor, the node after which it has its value.
    never = len(model.node_codes)
    ready = np.full(len(given), never)
    ready[writes.rows] = writes.owners
    ready[fed | model.variables | (given & (ready == never))] = -1
    _check_reads(checker, ready, never)
    outputs = checker.outputs
    if np.count_nonzero(unwritten := ready[outputs.rows] == never):
        checker.report(
            unwritten & checker.can_run(outputs.owners),
            "model-order",
            lambda at: f"nothing writes the output {checker.tensor(outputs.rows[at])}",
        )


def _check_writes(checker: Checker, filled: Array) -> None:
    """Delegates reorder nodes as if each tensor had one value, and then give wrong results."""
    model, reads, writes = checker.model, checker.reads, checker.writes
    twice = np.bincount(writes.rows, minlength=len(filled)) + filled > 1
    if not np.count_nonzero(twice):
        return
    # An accelerator's nodes may share working memory, as an output that nothing reads.
    needed = filled | checker.among(reads.rows[reads.indices >= 0], checker.outputs.rows)
    scratch = checker.compiled[writes.owners] & ~needed[writes.rows]
    checker.report(
        (twice & ~model.variables)[writes.rows] & ~scratch,
        "model-order",
        lambda at: (
            f"{checker.node(writes.owners[at])} writes {checker.tensor(writes.rows[at])}, "
            "which has a value from elsewhere"
        ),
    )


def _check_reads(checker: Checker, ready: Array, never: int) -> None:
    model, reads = checker.model, checker.reads
    written = ready[reads.rows]
    early = (written >= reads.owners) & (reads.indices >= 0)
    if not np.count_nonzero(early):
        return
    # An accelerator's node lists its working memory among its inputs.
    scratch = checker.compiled[reads.owners]
    # RESHAPE takes the shape from its options, unless its second input is a vector.
    ignored = model.node_builtins[reads.owners] == CODES["RESHAPE"]
    ignored &= np.arange(len(early)) - model.node_inputs.bounds[reads.owners] == 1
    ignored &= model.shapes.lengths[reads.rows] != 1
    needs_no_value = scratch | ignored | ~checker.can_run(model.node_graphs[reads.owners])
    checker.report(
        early & ~(needs_no_value & (written == never)),
        "model-order",
        lambda at: (
            f"{checker.node(reads.owners[at])} reads {checker.tensor(reads.rows[at])}, which "
            + ("nothing writes" if written[at] == never else "is written only later")
        ),
    )
