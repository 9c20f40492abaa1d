"""CTC and the edit distance on hostile input. tests/oracle has the rest."""

import numpy as np
import pytest

import nnpkg

from builder import Model


def run(op, inputs, outputs, **options):
    model = Model()
    given = [model.input(x.shape, x.dtype.name) for x in inputs]
    results = [model.tensor((), dtype) for dtype in outputs]
    model.custom(op, given, results, {"T": 0, **options})
    with nnpkg.Session(model.output(*results).save()) as session:
        return session.run(inputs)


@pytest.mark.parametrize(
    ("logit", "width", "paths", "message"),
    [
        (0, 1 << 40, 1, "beam_width must be"),
        (0, -1, 1, "beam_width must be"),
        (0, 4, 2, "three outputs for each path"),
        (0, 4, 1 << 62, "three outputs for each path"),
        (np.nan, 4, 1, "no NaN"),
    ],
)
def test_a_beam_search_refuses(logit, width, paths, message):
    inputs = [np.full((50, 1, 9), logit, "f"), np.int32([50])]
    outputs = ["int64"] * 3 + ["float32"]
    with pytest.raises(nnpkg.KernelError, match=message):
        run("CTCBeamSearchDecoder", inputs, outputs, beam_width=width, top_paths=paths)


@pytest.mark.parametrize(
    ("rows", "size", "message"),
    [([0, 2], 2, "out of range"), ([1, 0], 2, "out of order"), ([0, 1], 1 << 40, "too large")],
)
def test_the_edit_distance_refuses(rows, size, message):
    sparse = [np.int64([[row, 0] for row in rows]), np.ones(2, "f"), np.int64([size, 1])]
    with pytest.raises(nnpkg.KernelError, match=message):
        run("EditDistance", sparse * 2, ["float32"])
