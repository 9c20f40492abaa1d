import runpy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nnpkg
from nnpkg.testing import opcheck

from builder import chain
from helpers import SAMPLES, X, run

NUMPY = runpy.run_path(str(SAMPLES / "face_landmarks/kernels.py"))["ops"]
SEEDS, SIZES = st.integers(0, 1 << 30).map(np.random.default_rng), st.integers(1, 7)
MATRIX = np.eye(4, dtype="f4")[None]
CROP = {
    "left_rotation_idx": 0, "right_rotation_idx": 1, "subset_idxs": [0, 1], "output_width": 4,
    "output_height": 6, "scale_x": 1.5, "scale_y": 2,
}  # fmt: skip


def check(op, inputs, shape, options=b""):
    outputs = [np.empty(shape, "f4")]
    return opcheck(
        None, op, inputs, outputs, options=options, version=2, reference=NUMPY, atol=1e-4
    )


@given(SEEDS, SIZES, st.sampled_from([{}, {"target_rotation_radians": 0.75}]))
def test_landmarks_to_matrix(random, count, rotation):
    options = CROP | rotation | {"subset_idxs": random.integers(9, size=count).tolist()}
    check("Landmarks2TransformMatrix", [random.random((1, 9, 3), "f4") * 20], (1, 4, 4), options)


@given(SEEDS, SIZES, SIZES, SIZES, SIZES, st.integers(1, 19))
def test_bilinear(random, height, width, rows, columns, depth):
    matrix = (
        MATRIX + random.integers(-6, 7, (1, 4, 4)).astype("f4") / 8
    )  # Exact, also at the border.
    x, options = (
        random.random((1, height, width, depth), "f4"),
        {"output_height": rows, "output_width": columns},
    )
    check("TransformTensorBilinear", [x, matrix], (1, rows, columns, depth), options)


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e38])
def test_a_wild_matrix_gives_zeros(value):
    x, options = np.ones((1, 3, 3, 2), "f4"), {"output_height": 3, "output_width": 3}
    (y,) = opcheck(
        None, "TransformTensorBilinear", [x, MATRIX + np.float32(value)], options=options, version=2
    )
    assert not y.any()


@given(SEEDS, SIZES, st.sampled_from([2, 3]))
def test_transform_landmarks(random, count, depth):
    points = random.random((1, count, depth), "f4")
    check("TransformLandmarks", [points, random.random((1, 4, 4), "f4")], points.shape)


@pytest.mark.parametrize(
    "wrong",
    [
        {"left_rotation_idx": 9},
        {"subset_idxs": [-1]},
        {"subset_idxs": []},
        {"scale_x": 0},
        {"scale_y": float("nan")},
        {"output_width": 0},
    ],
)
def test_bad_options(wrong):
    with pytest.raises(nnpkg.KernelError, match=next(iter(wrong))):
        check("Landmarks2TransformMatrix", [np.ones((1, 9, 3), "f4")], (1, 4, 4), CROP | wrong)


def test_other_versions_and_forms_are_refused_by_name():
    with pytest.raises(
        nnpkg.UnresolvedOpError, match=r"TransformLandmarks \(version 1.* for version 2"
    ):
        run(chain("TransformLandmarks"), [X])
    with pytest.raises(nnpkg.UnresolvedOpError, match="does not fit: it has 1 input"):
        run(chain("TransformLandmarks", version=2), [X])
    with pytest.raises(nnpkg.KernelError, match=r"must have the shape \[1, 4, 4\]"):
        check("TransformLandmarks", [np.ones((1, 2, 2), "f4"), X], (1, 2, 2))
