"""What TensorFlow cannot judge in the array and scatter ops: hostile values, and TFLite's Roll."""

import numpy as np
import pytest

import nnpkg
from nnpkg.testing import opcheck

from builder import Model
from helpers import run, same

i32, i64 = np.int32, np.int64
GRID = np.float32([[1, 2, 3], [4, 5, 6]])
LOWEST, HIGHEST, WIDE = -(2**63), 2**63 - 1, 2**31 - 1
ONE = np.float32(1)


def result(op, *inputs, dtype="float32", options=b""):
    model = Model()
    given = [model.input([-1] * x.ndim, x.dtype.name) for x in inputs]
    output = model.custom(op, given, [model.tensor((), dtype)], options)
    return run(model.output(output), list(map(np.asarray, inputs)))


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("Pad", [GRID, i64([[HIGHEST, HIGHEST], [0, 0]])], "cannot pad"),
        ("Pad", [GRID, i32([[2**20, 0], [2**20, 0]])], "too large"),
        ("Range", [np.float32(0), np.float32(np.inf), ONE], "too many"),
        ("Range", [np.float32(0), np.float32(np.nan), ONE], "do not lead"),
        ("GatherV2", [GRID, i64([LOWEST]), i32(0)], "is not in"),
        ("GatherV2", [GRID, i64([0]), i64(LOWEST)], "no axis"),
        ("Transpose", [GRID, i64([2**32, 1])], "no axis"),
        ("ConcatV2", [GRID, i32(GRID), i32(0)], "dtypes must agree"),
        ("ConcatV2", [GRID, GRID, ONE], "int32 or int64"),
        ("TensorScatterUpdate", [GRID, i64([[2**62, 2**62]]), GRID[0, :1]], "outside"),
        ("TensorScatterAdd", [GRID, i64([[2**62, 2**62]]), GRID[0, :1]], "outside"),
        ("Fill", [i32([WIDE, WIDE]), ONE], "too large"),
        ("Tile", [GRID, i64([2**62, 4])], "too large"),
        ("BroadcastTo", [ONE, i64([2**40])], "too large"),
        ("OneHot", [i32([0, 1]), i32(WIDE), ONE, ONE], "too large"),
        ("LinSpace", [ONE, ONE, i64(2**40)], "too large"),
        ("SpaceToBatchND", [GRID, i32([1]), i64([[2**40, 0]])], "too large"),
        ("MatrixDiagV3", [GRID, i32(2**30), i32(-1), i32(-1), ONE], "too large"),
        ("ScatterNd", [i64([[0]]), GRID[0, :1], i64([2**40])], "too large"),
        ("SegmentSum", [GRID, i64([0, HIGHEST])], "too large"),
        ("UnsortedSegmentSum", [GRID, i32([0, 0]), i32(WIDE)], "too large"),
        ("DynamicStitch", [i32([0, WIDE]), GRID], "too large"),
        ("DenseBincount", [i64([0]), i64(2**40), GRID[:0, 0]], "too large"),
    ],
)
def test_hostile_values_are_refused(op, inputs, message):
    with pytest.raises(nnpkg.KernelError, match=message):
        result("Flex" + op, *inputs)


def test_the_extremes_of_int64_do_not_overflow():
    ends = i64([HIGHEST, LOWEST])
    same(result("FlexStridedSlice", GRID, ends, ends[::-1], ends[::-1]), [GRID[1:, :1]])
    same(result("FlexRoll", GRID, i64([HIGHEST] * 2), i32([1, 1])), [GRID[:, [1, 2, 0]]])
    steps = result("FlexRange", i64(LOWEST), i64(HIGHEST), i64(HIGHEST), dtype="int64")
    same(steps, [i64([LOWEST, -1, HIGHEST - 1])])


def test_an_empty_tensor_costs_nothing_whatever_its_other_sizes():
    x = np.empty((WIDE, 0, 2**20), "float32")
    for op, inputs, shape in (
        ("Transpose", [i32([2, 1, 0])], (2**20, 0, WIDE)),
        ("ConcatV2", [x, i32(1)], x.shape),
        ("GatherV2", [i32([0]), i32(2)], (WIDE, 0, 1)),
        ("Roll", [i32(1), i32(0)], x.shape),
        ("MatrixBandPart", [i32(0), i32(0)], x.shape),
        ("Tile", [i32([1, WIDE, 2])], (WIDE, 0, 2**21)),
    ):
        assert result("Flex" + op, x, *inputs)[0].shape == shape


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "complex128"])
def test_transposes_that_span_several_tiles(dtype):
    rng = np.random.default_rng(0)
    for _ in range(10):
        shape = rng.permutation([rng.integers(30, 70), rng.integers(30, 70), rng.integers(1, 6), 2])
        x, order = rng.integers(0, 250, shape).astype(dtype), rng.permutation(4)
        same(result("FlexTranspose", x, order, dtype=dtype), [x.transpose(order)])


def test_approximate_top_k_of_the_least_along_another_axis():
    """TensorFlow has these attributes only under XLA."""
    options = {"k": 1, "is_max_k": False, "reduction_dimension": 0}
    expected = [np.float32([[1, -5, 3]]), i32([[0, 1, 0]])]
    x = GRID * np.float32([1, -1, 1])
    same(opcheck(None, "FlexApproxTopK", [x], expected, options=options), expected)


def test_tflites_own_roll_is_served_only_without_options():
    same(result("Roll", GRID, i64([1, -1]), i32([0, -1])), [np.float32([[5, 6, 4], [2, 3, 1]])])
    for differing in ({"options": {"wrap": True}}, {"dtype": "int32"}):
        with pytest.raises(nnpkg.UnresolvedOpError):
            result("Roll", GRID, i32(1), i32(0), **differing)
