"""Each tensor's shape, data and quantization fit together."""

from __future__ import annotations

import numpy as np

from ..builtin_ops import CUSTOM
from ..model import MAX_RANK
from ..tensor import STRING, TYPES, Array
from .checker import Checker

# A string takes at least its offset in the tensor's header.
_BYTES = np.array([4 if code == STRING else bits / 8 for code, (_, bits) in enumerate(TYPES)])
_SIZED = np.array([bits > 0 for _, bits in TYPES])
_STRING_HEADER = 8
_MAX_ELEMENTS = 2.0**40
_EXTERNAL_BUFFER_SLOT, _QUANTIZATION_DETAILS_SLOT, _BLOCKWISE = 10, 4, 2


def check_tensors(checker: Checker) -> Array:
    """Returns which tensors need no node to give them a value."""
    model = checker.model
    ranks = model.shapes.lengths
    # Floats, since a product of dimensions may pass 64 bits.
    sizes = np.concatenate((model.shapes.values, (1.0,)))
    with np.errstate(over="ignore", invalid="ignore"):
        counts = np.multiply.reduceat(sizes, model.shapes.bounds[:-1])
    counts[ranks == 0] = 1
    _check_shapes(checker, ranks, counts)
    _check_data(checker, counts)
    if np.count_nonzero(model.scales.lengths):
        _check_quantization(checker, ranks, sizes)
    given: Array = checker.constant | model.variables | (counts == 0)
    return given


def _check_shapes(checker: Checker, ranks: Array, counts: Array) -> None:
    model, shapes = checker.model, checker.model.shapes
    bad, negative = (ranks > MAX_RANK) | ~(counts < _MAX_ELEMENTS), shapes.values < 0
    if not np.count_nonzero(bad) and not np.count_nonzero(negative):
        return
    # A builtin op shapes its outputs anew, and so does any op that makes strings.
    writes, sized = checker.writes, _SIZED[model.types]
    from_custom = checker.among(writes.rows[model.node_builtins[writes.owners] == CUSTOM])
    relied_on = checker.among(checker.inputs.rows) | checker.constant | model.variables
    relied_on |= from_custom & sized
    # The engine works out the bytes of each tensor of numbers as it loads, used or not.
    overflows = checker.among(shapes.rows[negative]) | ~(counts < 2.0**60)
    checker.report(
        ((bad | overflows) & relied_on) | (overflows & sized),
        "model-shape",
        lambda row: f"{checker.tensor(row)} has the impossible shape {shapes.row(row)[:8]}",
    )


def _check_data(checker: Checker, counts: Array) -> None:
    model, sizes = checker.model, checker.buffer_sizes
    needed = np.minimum(counts, _MAX_ELEMENTS) * _BYTES[model.types]
    needed[model.types == STRING] += _STRING_HEADER
    if np.count_nonzero(short := checker.constant & (sizes < needed)):
        checker.report(
            short & ~model.sparse & (counts < _MAX_ELEMENTS),
            "model-buffer",
            lambda row: (
                f"{checker.tensor(row)} needs {np.ceil(needed[row]):.0f} bytes, "
                f"and its buffer has {sizes[row]}"
            ),
        )
    checker.report(
        checker.constant & model.variables,
        "model-buffer",
        lambda row: f"{checker.tensor(row)} is both a variable and a constant",
    )
    if model.tensor_tables.has(_EXTERNAL_BUFFER_SLOT):
        external = model.tensor_tables.scalar(_EXTERNAL_BUFFER_SLOT, "<u4")
        read = checker.reads.rows[checker.reads.indices >= 0]
        checker.report(
            (external != 0) & checker.among(read, checker.outputs.rows),
            "model-buffer",
            lambda row: f"{checker.tensor(row)} keeps its data in another file",
            "Export the model with its weights inside.",
        )


def _check_quantization(checker: Checker, ranks: Array, sizes: Array) -> None:
    model = checker.model
    scales, zeros, axes = model.scales.lengths, model.zero_points.lengths, model.quantized_axes
    bad = (scales > 0) & (zeros != scales) & (zeros != 1)
    if np.count_nonzero(per_axis := scales > 1):
        # Old converters give a bias the axis of its weights.
        axis = axes * (ranks > 1)
        has_axis = (axis >= 0) & (axis < ranks)
        along = sizes[np.where(has_axis, model.shapes.bounds[:-1] + axis, -1)]
        bad |= per_axis & (along != scales)
    if not np.count_nonzero(bad):
        return
    # The engine does not count the scales of these. A custom kernel or the app would rely on them.
    blockwise = model.quantizations.scalar(_QUANTIZATION_DETAILS_SLOT, "u1") == _BLOCKWISE
    reads, writes, custom = checker.reads, checker.writes, model.node_builtins == CUSTOM
    relied_on = checker.among(
        reads.rows[custom[reads.owners] & (reads.indices >= 0)],
        writes.rows[custom[writes.owners]],
        checker.inputs.rows,
        checker.outputs.rows,
    )
    checker.report(
        bad & (relied_on | ~(blockwise | ((ranks == 0) & (zeros == scales)))),
        "model-quantization",
        lambda row: (
            f"{checker.tensor(row)} has {scales[row]} scales and {zeros[row]} zero points "
            f"for axis {axes[row]} of the shape {model.shapes.row(row)[:8]}"
        ),
    )
