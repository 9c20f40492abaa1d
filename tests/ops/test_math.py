"""What the cases in tests/oracle cannot show: exact answers, large tensors and hostile sizes."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import nnpkg

from builder import Model, chain
from helpers import X, need_module, registry, run, same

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
    0, 1e-30, 1e-7, 1e-4, 0.01, 0.3, 0.9, 0.999, 1, 1.001, 1.57, 2, 5, 11, 30, 89, 710, 6e4,
]  # fmt: skip
# Floats of every exponent and both signs, and many more where the functions bend.
SWEEP = np.concatenate([
    np.arange(0, 0x7F800000, 21001, np.uint32).view("f4"), np.linspace(0, 5, 100_000, dtype="f4"),
])  # fmt: skip
SWEEP = np.concatenate([SWEEP, -SWEEP])


def apply(name, *inputs, dtype=None, threads=1):
    model = Model()
    tensors = [model.input([-1] * x.ndim, x.dtype.name) for x in inputs]
    result = model.tensor((), np.dtype(dtype or inputs[0].dtype).name)
    model.custom("Flex" + name, tensors, [result])
    with nnpkg.Session(model.output(result).save(), threads=threads) as session:
        return session.run(list(inputs))[0]


def assert_near(got, expected, ulps):
    limits = np.finfo(got.dtype)
    rtol, atol = ulps * float(limits.eps), ulps * float(limits.smallest_subnormal)
    np.testing.assert_allclose(got, expected, rtol, atol)


def worst_ulps(got, exact):
    return (np.abs(got - exact) / np.spacing(np.abs(exact).astype("f4"))).max()


@pytest.mark.parametrize("name", LIMITS)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_functions_agree_with_mpmath(name, dtype):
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
    assert_near(apply(name, x), expected, ulps=1 if dtype == "f2" else 4)


@pytest.mark.parametrize("name", ["Erf", "Softplus", "Selu"])
def test_float32_approximations_hold_everywhere(name):
    """Against the float64 kernel, which calls the C library."""
    x = SWEEP[SWEEP < 3e38]
    assert worst_ulps(apply(name, x), apply(name, x.astype("f8"))) <= 4


def test_erf_reaches_one_and_never_passes_it():
    size = np.abs(apply("Erf", SWEEP))
    assert size.max() == 1 and (size[np.abs(SWEEP) >= 4] == 1).all()


def test_angle_and_magnitude_hold_everywhere():
    random, x = np.random.default_rng(0), SWEEP[np.abs(SWEEP) < 1e37]
    for y in (random.permutation(x), x * random.uniform(-3, 3, x.size).astype("f4")):
        z = np.stack([x, y], 1).view("c8")
        assert worst_ulps(apply("Angle", z, dtype="f4"), np.angle(z.astype("c16"))) <= 4
        assert worst_ulps(apply("ComplexAbs", z, dtype="f4"), np.abs(z.astype("c16"))) <= 4


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_kinds_of_number(dtype):
    x = np.array([-INF, -6e4, 0, 1e-7, INF, NAN], dtype)
    same([apply("IsNan", x, dtype=bool)], [np.bool_([0, 0, 0, 0, 0, 1])])
    same([apply("IsInf", x, dtype=bool)], [np.bool_([1, 0, 0, 0, 1, 0])])
    same([apply("IsFinite", x, dtype=bool)], [np.bool_([0, 1, 1, 1, 0, 0])])


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_casts_of_every_16_bit_float(half):
    every = np.arange(1 << 16, dtype=np.uint16).view(half)
    with np.errstate(all="ignore"):
        exact = every.astype("f4")
        np.testing.assert_array_equal(apply("Cast", every, dtype="f4"), exact)
        ties = exact[:-1] / 2 + exact[1:] / 2
        x = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, INF), SWEEP])
        rounded = x.astype(half).astype("f4")
        np.testing.assert_array_equal(apply("Cast", x, dtype=half).astype("f4"), rounded)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_floats_out_of_an_integer_s_range_cast_alike_everywhere(dtype):
    x = np.array([NAN, INF, -1e30, 300, -1], dtype)
    assert apply("Cast", x, dtype="i4").tolist() == [-(2**31)] * 3 + [300, -1]
    assert apply("Cast", x, dtype="i8").tolist() == [-(2**63)] * 3 + [300, -1]
    assert apply("Cast", x, dtype="u1").tolist() == [0, 0, 0, 44, 255]


@settings(max_examples=40)
@given(mutually_broadcastable_shapes(num_shapes=2, max_dims=7, min_side=1, max_side=5))
def test_broadcasting_of_any_rank(shapes):
    random = np.random.default_rng(0)
    x, y = (np.asarray(random.integers(-99, 99, shape), "i2") for shape in shapes.input_shapes)
    same([apply("Sub", x, y)], [np.asarray(x - y)])


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "i8", "c16"])
def test_broadcasting_across_blocks_and_threads(dtype):
    random = np.random.default_rng(0)
    for shapes in itertools.combinations([(37, 3, 701), (37, 1, 1), (3, 1), (701,), ()], 2):
        x, y = (np.asarray(random.integers(0, 99, shape), dtype) for shape in shapes)
        same([apply("Sub", x, y, threads=2)], [np.asarray(x - y)])


TALL, NONE = np.zeros((70_000, 1), "f4"), np.zeros((70_000, 0, 70_000), "f4")


@pytest.mark.parametrize(
    ("name", "inputs", "dtype", "message"),
    [
        ("Mul", [TALL, TALL.T], None, "too large"),
        ("Maximum", [TALL, TALL.T], None, "too large"),
        ("Sum", [NONE, np.int32([1])], None, "too large"),
        ("Cumprod", [X, np.int64([2**62])], None, "has no axis"),
        ("Mul", [X, X.astype("f8")], None, "dtypes must agree"),
        ("Erf", [X], "i1", "dtype must fit"),
        ("Complex", [X, X], "f4", "dtype must fit"),
    ],
)
def test_hostile_operands_are_refused(name, inputs, dtype, message):
    with pytest.raises(nnpkg.KernelError, match=message):
        apply(name, *inputs, dtype=dtype)


def test_rounding_leaves_integers_alone():
    same([apply("Round", np.int64([-3, 2**62 + 1]))], [np.int64([-3, 2**62 + 1])])


def test_someone_s_own_op_of_the_same_name_is_left_alone():
    with pytest.raises(nnpkg.UnresolvedOpError, match="Erf .* lacks the options"):
        run(chain("Erf", options={"mine": 1}), [X])
    same(run(chain("Erf", options={"T": 0}), [X], registry(Erf=np.negative)), [-X])
