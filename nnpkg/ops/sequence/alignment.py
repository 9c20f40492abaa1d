"""How well sequences of labels match: CTC's loss, and the edit distance."""

from __future__ import annotations

import math

import numpy as np

import nnpkg
from nnpkg.ops._tensorflow import Array, checked_shape, declarer, of_rank, require

ops = nnpkg.Registry()
op = declarer(ops)


def _sequences(
    name: str, indices: Array, values: Array, shape: tuple[int, ...]
) -> dict[int, Array]:
    """The rows of a sparse tensor that have values, by their flat position in `shape`."""
    of_rank(f"{name}_values", values, 1)
    wanted = (len(values), len(shape) + 1)
    require(indices.shape == wanted, f"{name}_indices must have the shape {list(wanted)}")
    if not len(values):
        return {}
    leading = indices[:, :-1]
    require(((leading >= 0) & (leading < shape)).all(), f"{name}_indices are out of range")
    rows = np.ravel_multi_index(tuple(leading.T), shape)
    require((np.diff(rows) >= 0).all(), f"{name}_indices are out of order")
    present, starts = np.unique(rows, return_index=True)
    return dict(zip(present.tolist(), np.split(values, starts[1:])))


def _levenshtein(a: Array, b: Array) -> int:
    a, b = sorted((a, b), key=len)
    row = steps = np.arange(len(b) + 1)
    for i in range(len(a)):
        row = np.r_[i + 1, np.minimum(row[1:] + 1, row[:-1] + (b != a[i : i + 1]))]
        row = np.minimum.accumulate(row - steps) + steps  # Runs of insertions.
    return int(row[-1])


@op(
    "EditDistance",
    ", ".join(
        f"int64 {x}_indices, any {x}_values, int64 {x}_shape" for x in ("hypothesis", "truth")
    ),
    "float32",
)
def edit_distance(*inputs: Array, normalize: bool) -> Array:
    hypothesis, truth = inputs[:3], inputs[3:]
    ranks = {len(of_rank("a shape", each[2], 1)) for each in (hypothesis, truth)}
    require(len(ranks) == 1 and min(ranks) > 1, "the shapes must have one rank, of 2 or more")
    require(min(*hypothesis[2], *truth[2]) >= 0, "a shape has a negative size")
    shape = checked_shape(np.maximum(hypothesis[2], truth[2])[:-1])
    guesses = _sequences("hypothesis", hypothesis[0], hypothesis[1], shape)
    answers = _sequences("truth", truth[0], truth[1], shape)
    result, empty = np.zeros(math.prod(shape), np.float32), truth[1][:0]
    for row in guesses.keys() | answers.keys():
        answer = answers.get(row, empty)
        result[row] = _levenshtein(guesses.get(row, empty), answer)
        if normalize:
            result[row] /= len(answer)
    return result.reshape(shape)


def _arrivals(scores: Array, states: Array, merges: bool) -> Array:
    """The log chance of reaching each state at each step, before that step's score counts."""
    is_label = np.arange(len(states)) % 2 == 1
    stay = np.where(merges | ~is_label, 0, -np.inf)
    skip = np.where(is_label & ~(merges & (states == np.roll(states, 2))), 0, -np.inf)
    arrivals = np.full(scores.shape, -np.inf)
    arrivals[0, :2] = 0
    last = np.full(len(states) + 2, -np.inf)
    for t in range(1, len(scores)):
        last[2:] = arrivals[t - 1] + scores[t - 1]
        arrivals[t] = np.logaddexp(np.logaddexp(last[2:] + stay, last[1:-1]), last[:-2] + skip)
    return arrivals


def _loss_and_gradient(logits: Array, labels: Array, merges: bool) -> tuple[float, Array]:
    logits = logits.astype(np.float64) - logits.max(1, keepdims=True)
    logits -= np.log(np.exp(logits).sum(1, keepdims=True))
    # The labels, with a blank before and after each.
    states = np.full(2 * len(labels) + 1, logits.shape[1] - 1)
    states[1::2] = labels
    checked_shape((len(logits), len(states)))
    scores = logits[:, states]
    backward = _arrivals(scores[::-1, ::-1], states[::-1], merges)[::-1, ::-1]
    through = _arrivals(scores, states, merges) + scores + backward
    total, gradient = np.logaddexp.reduce(through[0]), np.exp(logits)
    if total > -np.inf:
        np.subtract.at(gradient.T, states, np.exp(through - total).T)
    return -total, gradient


@op(
    "CTCLoss",
    "float32|float64 inputs, int64 labels_indices, int32 labels_values, int32 sequence_length",
)
def ctc_loss(
    logits: Array,
    indices: Array,
    values: Array,
    lengths: Array,
    *,
    preprocess_collapse_repeated: bool,
    ctc_merge_repeated: bool,
    ignore_longer_outputs_than_inputs: bool,
) -> tuple[Array, Array]:
    steps, batch, classes = of_rank("inputs", logits, 3).shape
    require(logits.size, "inputs must not be empty")
    require(lengths.shape == (batch,), f"sequence_length must have the shape [{batch}]")
    require(0 <= lengths.min() <= lengths.max() <= steps, f"sequence_length must be 0 to {steps}")
    rows = _sequences("labels", indices, values, (batch,))
    require(len(rows) == batch, "each of the batch must have a label")
    require(values.min() >= 0, "labels must not be negative")
    loss, gradient = np.zeros(batch), np.zeros_like(logits)
    for b, given in rows.items():
        labels = given[np.r_[True, np.diff(given) != 0]] if preprocess_collapse_repeated else given
        real = labels < classes - 1  # Others may pad the end.
        require(real[: real.sum()].all(), f"a label follows a blank in sequence {b}")
        if len(given) <= (length := lengths[b]):
            result = _loss_and_gradient(logits[:length, b], labels[real], ctc_merge_repeated)
            loss[b], gradient[:length, b] = result
        else:
            require(ignore_longer_outputs_than_inputs, f"sequence {b} has more labels than steps")
    return loss, gradient


@op(
    "CTCLossV2",
    "float32 inputs, int64 labels_indices, int32 labels_values, int32 sequence_length",
)
def ctc_loss_with_blank_first(
    logits: Array, indices: Array, values: Array, lengths: Array, *, node: nnpkg.Node
) -> tuple[Array, Array]:
    names = "preprocess_collapse_repeated ctc_merge_repeated ignore_longer_outputs_than_inputs"
    options = {name: node.options[name] for name in names.split()}
    require(values.min(initial=1) > 0, "labels must be above 0, which is the blank")
    blank_last = np.roll(of_rank("inputs", logits, 3), -1, 2)
    loss, gradient = ctc_loss(blank_last, indices, values - 1, lengths, **options)
    return loss, np.roll(gradient, 1, 2)
