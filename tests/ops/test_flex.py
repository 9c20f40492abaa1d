"""The kernels are numpy, so the answers come from mpmath, from loops, or are written out."""

import itertools
import json
import math

import numpy as np
import pytest
from flatbuffers import flexbuffers
from hypothesis import given, settings
from hypothesis import strategies as st

import nnpkg
from nnpkg.testing import opcheck

from builder import chain
from helpers import X, cli, need_module, registry, run, same

FEW = settings(max_examples=15)
INF, NAN = math.inf, math.nan
# From the paper that defines SELU.
SCALE, ALPHA = "1.0507009873554804934193349852946", "1.6732632423543772848170429916717"
FORMULAS = {
    "Softplus": lambda mp, x: mp.log1p(mp.exp(x)),
    "Softsign": lambda mp, x: x / (1 + abs(x)),
    "Selu": lambda mp, x: mp.mpf(SCALE) * (x if x > 0 else mp.mpf(ALPHA) * mp.expm1(x)),
}
# Each op's results for minus and plus infinity. mpmath has those without a formula by name.
LIMITS = {
    "Erf": (-1, 1), "Erfc": (2, 0), "Softplus": (0, INF), "Softsign": (NAN, NAN),
    "Selu": (-1.7580993408473768, INF), "Sinh": (-INF, INF), "Cosh": (INF, INF), "Tan": (NAN, NAN),
    "Asin": (NAN, NAN), "Acos": (NAN, NAN), "Atan": (-math.pi / 2, math.pi / 2),
    "Asinh": (-INF, INF), "Acosh": (NAN, INF), "Atanh": (NAN, NAN), "Log1p": (NAN, INF),
    "Expm1": (-1, INF),
}  # fmt: skip
MAGNITUDES = [
    0,
    1e-30,
    1e-7,
    1e-4,
    0.01,
    0.3,
    0.9,
    0.999,
    1,
    1.001,
    1.57,
    2,
    5,
    11,
    30,
    89,
    710,
    6e4,
]


def check(name, inputs, expected, ulps=0, **flags):
    """In both forms: a NodeDef with these bool attributes, and the converter's map."""

    def field(number, body):
        return bytes([number << 3 | 2, len(body)]) + body

    attributes = {"T": b"\x30\x01"} | {key: bytes([5 << 3, value]) for key, value in flags.items()}
    definition = field(2, name.encode()) + b"".join(
        field(5, field(1, key.encode()) + field(2, value)) for key, value in attributes.items()
    )
    flex = bytes(flexbuffers.Dumps([name, definition.decode()]))
    for op, options in ((f"Flex{name}", flex), (name, {"T": 0, **flags})):
        (got,) = opcheck(None, op, inputs, [expected], options=options)
        if ulps:
            limits = np.finfo(expected.dtype)
            near = {
                "rtol": ulps * float(limits.eps),
                "atol": ulps * float(limits.smallest_subnormal),
            }
            np.testing.assert_allclose(got, expected, strict=True, **near)
        else:
            np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("name", LIMITS)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_unary(name, dtype):
    mp = need_module("mpmath")

    def exact(value):
        with mp.workdps(50):
            x = mp.mpf(value)
            y = FORMULAS[name](mp, x) if name in FORMULAS else getattr(mp, name.lower())(x)
            return NAN if mp.im(y) else float(mp.re(y))

    finite = np.array(MAGNITUDES + [-size for size in MAGNITUDES], dtype).tolist()
    x = np.array([*finite, -INF, INF, NAN], dtype)
    with np.errstate(over="ignore"):
        expected = np.array([*map(exact, finite), *LIMITS[name], NAN]).astype(dtype)
    check(name, [x], expected, ulps=1 if dtype == "f2" else 4)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 1)])
def test_scalars_and_empty_tensors(shape):
    for name, value in (("Erfc", 1), ("Selu", 0), ("Softsign", 0), ("Cosh", 1)):
        check(name, [np.zeros(shape, "f4")], np.full(shape, value, "f4"))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_kinds_of_number(dtype):
    x = np.array([-INF, -6e4, 0, 1e-7, INF, NAN], dtype)
    check("IsNan", [x], np.bool_([0, 0, 0, 0, 0, 1]))
    check("IsInf", [x], np.bool_([1, 0, 0, 0, 1, 0]))
    check("IsFinite", [x], np.bool_([0, 1, 1, 1, 0, 0]))


GRID = np.int32([[1, 2, 3], [4, 5, 6], [7, 8, 9]])


def test_ops_with_operands():
    one = np.int32(1)
    check("AddV2", [GRID[:, :1], GRID[0]], np.int32([[2, 3, 4], [5, 6, 7], [8, 9, 10]]))
    check("ClipByValue", [GRID, one * 3, one * 5], np.int32([[3, 3, 3], [4, 5, 5], [5, 5, 5]]))
    check(
        "Roll",
        [GRID, np.int64([1, -1]), np.int32([0, -1])],
        np.int32([[8, 9, 7], [2, 3, 1], [5, 6, 4]]),
    )
    check("MatrixBandPart", [GRID, one * 0, -one], np.int32([[1, 2, 3], [0, 5, 6], [0, 0, 9]]))
    check(
        "MatrixBandPart", [GRID[None], one, one * 0], np.int32([[[1, 0, 0], [4, 5, 0], [0, 8, 9]]])
    )
    for exclusive, reverse, row in (
        (0, 0, [4, 20, 120]),
        (1, 0, [1, 4, 20]),
        (0, 1, [120, 30, 6]),
        (1, 1, [30, 6, 1]),
    ):
        check("Cumprod", [GRID[1:2], -one], np.int32([row]), exclusive=exclusive, reverse=reverse)
    with pytest.raises(nnpkg.KernelError, match="axis 5 is out of bounds"):
        check("Cumprod", [GRID, one * 5], GRID)


def tabulate(like, element):
    """An array like another, of element(index) at each index."""
    values = [element(index) for index in itertools.product(*map(range, like.shape))]
    return np.array(values, like.dtype).reshape(like.shape)


def moved(index, axis, to):
    return (*index[:axis], to, *index[axis + 1 :])


@st.composite
def arrays(draw, least_rank=1):
    shape = draw(st.lists(st.integers(0, 4), min_size=least_rank, max_size=3))
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    return random.integers(-3, 4, shape).astype(draw(st.sampled_from(["i4", "i8", "f2", "f4"])))


@FEW
@given(arrays(), st.lists(st.tuples(st.integers(-9, 9), st.integers(-3, 2)), max_size=3))
def test_roll(x, moves):
    moves = [(shift, axis) for shift, axis in moves if -x.ndim <= axis < x.ndim]

    def element(index):
        index = list(index)
        for shift, axis in moves:
            index[axis] = (index[axis] - shift) % x.shape[axis]
        return x[tuple(index)]

    shifts, axes = np.int64(moves).reshape(-1, 2).T.copy()
    check("Roll", [x, shifts, axes], tabulate(x, element))


@FEW
@given(arrays(2), st.integers(-1, 3), st.integers(-1, 3))
def test_band_part(x, lower, upper):
    lower, upper = min(lower, x.shape[-2]), min(upper, x.shape[-1])

    def element(index):
        row, column = index[-2:]
        outside = 0 <= lower < row - column or 0 <= upper < column - row
        return 0 if outside else x[index]

    check("MatrixBandPart", [x, np.int64(lower), np.int64(upper)], tabulate(x, element))


@FEW
@given(arrays(), st.integers(0, 2), st.booleans(), st.booleans())
def test_cumprod(x, axis, exclusive, reverse):
    axis %= x.ndim

    def element(index):
        at = index[axis]
        steps = range(at + exclusive, x.shape[axis]) if reverse else range(at + 1 - exclusive)
        return math.prod(x[moved(index, axis, step)].item() for step in steps)

    flags = {"exclusive": exclusive, "reverse": reverse}
    check("Cumprod", [x, np.int32(axis)], tabulate(x, element), **flags)


def test_edges_of_arithmetic():
    check("AddV2", [np.int8([127, -128]), np.int8([1, -1])], np.int8([-128, 127]))
    check("AddV2", [np.int64([2**62]), np.int64(1)], np.int64([4611686018427387905]))
    check("AddV2", [np.complex64(1 + 2j), np.complex64(3 - 1j)], np.array(4 + 1j, "c8"))
    x, one = np.float32([NAN, -INF, INF, 0.5]), np.float32(1)
    check("ClipByValue", [x, -one, one], np.float32([NAN, -1, 1, 0.5]))
    lows, highs = np.float32([0, 3]), np.float32([1, 4])
    check("ClipByValue", [np.float32([2, 2]), lows, highs], np.float32([1, 3]))
    none = np.int32(0)
    check("MatrixBandPart", [x.reshape(2, 2), none, none], np.float32([[NAN, 0], [0, 0.5]]))


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("MatrixBandPart", [GRID[0], np.int32(0), np.int32(0)], "at least two dimensions"),
        ("MatrixBandPart", [GRID, GRID[0], np.int32(0)], "lower must be a scalar"),
        ("Cumprod", [GRID, GRID[0]], "axis must be a scalar"),
        ("Roll", [GRID, GRID[0], np.int32(0)], "vectors of one length"),
    ],
)
def test_bad_operands(name, inputs, message):
    with pytest.raises(nnpkg.KernelError, match=message):
        check(name, inputs, inputs[0])


def test_someone_s_own_op_of_the_same_name_is_left_alone():
    with pytest.raises(nnpkg.UnresolvedOpError, match="Erf .* is for other nodes"):
        run(chain("Erf", options={"mine": 1}), [X])
    same(run(chain("Erf", options={"T": 0}), [X], registry(Erf=np.negative)), [-X])


def test_the_listing():
    listed = {row["op"]: row["kind"] for row in json.loads(cli("ops", "--json").stdout)["ops"]}
    assert listed["FlexErf"] == "python" and list(listed.values()).count("native") == 16


def test_the_tokenizer_pads_its_rows():
    expected = np.array([[b"a", b"\xff\x1c"], [b"c", b""]], object)
    same(
        opcheck(
            None, "tftext:WhitespaceTokenizer", [np.array([b" a\n\xff\x1c", b"c"])], [expected]
        ),
        [expected],
    )
