"""Softmax, and the losses that come with its gradient."""

import math
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import FLOAT, INDEX, Array, checked_shape, declarer, like_first, of_rank, require
from ._formulas import widened

ops = nnpkg.Registry()
op = declarer(ops)


def shifted(logits: Array) -> Any:
    """With 0 as the highest of each row, so that no exponential overflows."""
    of_rank("logits", logits, 1, math.inf)
    return logits - logits.max(-1, keepdims=True) if logits.size else logits


@op("Softmax", f"{FLOAT} logits", "any", shape=like_first)
@widened
def softmax(logits: Array) -> Any:
    powers = np.exp(shifted(logits))
    return powers / powers.sum(-1, keepdims=True) if powers.size else powers


@op("LogSoftmax", f"{FLOAT} logits", "any", shape=like_first)
@widened
def log_softmax(logits: Array) -> Any:
    logits = shifted(logits)
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True)) if logits.size else logits


@op("SoftmaxCrossEntropyWithLogits", f"{FLOAT} logits, {FLOAT} labels", "any loss, any gradient")
@widened
def cross_entropy(logits: Array, labels: Array) -> tuple[Array, Array]:
    checked_shape(np.broadcast_shapes(logits.shape, labels.shape))
    logits, labels = np.broadcast_arrays(logits, labels)
    logs = log_softmax(of_rank("logits and labels", logits, 2))
    return (labels * -logs).sum(-1), np.exp(logs) - labels


@op(
    "SparseSoftmaxCrossEntropyWithLogits",
    f"{FLOAT} logits, {INDEX} labels",
    "any loss, any gradient",
    shape=lambda logits, labels: (labels.shape, logits.shape),
)
@widened
def sparse_cross_entropy(logits: Array, labels: Array) -> tuple[Array, Array]:
    rows, classes = of_rank("logits", logits, 2).shape
    require(labels.shape == (rows,), f"labels must have the shape [{rows}]")
    require(classes, "logits must have at least one class")
    require(((labels >= 0) & (labels < classes)).all(), f"labels must be from 0 to {classes - 1}")
    logs, right = log_softmax(logits), (np.arange(rows), labels)
    gradient = np.exp(logs)
    gradient[right] -= 1
    return -logs[right], gradient
