"""Plain Python values become arrays only if no value is wrapped, cut or overflows."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, strategies

import nnpkg
from nnpkg.spec.conversion import conform

from builder import Model
from helpers import run, same

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        ([np.array([300, -1])], "uint8"),
        ([[np.int64(128)]], "int8"),
        ((np.int8(-1),), "uint64"),
        ([np.uint64(2**63)], "int64"),
        ([np.uint8(200)], "int8"),
        (2**31, "int32"),
        ([1e39], "float32"),
        ([70000], "float16"),
        ([np.array([1e300])], "complex64"),
        ([1e39j], "complex64"),
        ([1e39], ml_dtypes.bfloat16),
        ([1000.0], ml_dtypes.float8_e4m3fn),
        ([np.inf], ml_dtypes.float8_e4m3fn),
        ([1e6], ml_dtypes.float8_e5m2),
        ([8], ml_dtypes.int4),
        ([-1], ml_dtypes.uint4),
        ([1.5], ml_dtypes.int4),
        ([np.nan], ml_dtypes.int4),
    ],
)
def test_a_value_that_does_not_fit_is_refused(value, dtype):
    with pytest.raises(TypeError, match=f"does not fit {np.dtype(dtype).name}"):
        conform(value, np.dtype(dtype))


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        ([np.array([255, 0])], "uint8"),
        ([2**64 - 1], "uint64"),
        ([True, False], "int8"),
        ([0.1, np.inf, -np.inf, np.nan, 1e-60], "float32"),
        (3, "float16"),
        ([-8, 7], ml_dtypes.int4),
        ([2.0], ml_dtypes.uint4),
        ([1, 2j], "complex64"),
        ([[], []], "int32"),
    ],
)
def test_a_value_that_fits_is_kept(value, dtype):
    same([conform(value, np.dtype(dtype))], [np.array(value, dtype)])


@pytest.mark.parametrize("target", INTEGERS)
@given(strategies.sampled_from(INTEGERS), strategies.data())
def test_integers_fit_exactly_within_the_range(target, source, data):
    number = data.draw(strategies.integers(int(np.iinfo(source).min), int(np.iinfo(source).max)))
    value = [np.array([number], source)]
    if np.iinfo(target).min <= number <= np.iinfo(target).max:
        assert conform(value, np.dtype(target)).tolist() == [[number]]
    else:
        with pytest.raises(TypeError, match=str(number)):
            conform(value, np.dtype(target))


@pytest.mark.parametrize(
    ("dtype", "value", "message"),
    [
        ("uint8", [np.array([300, -1])], "'x'.* 300 does not fit uint8.* 0 to 255"),
        ("string", [["a", "\ud800"]], "'x'.*surrogates"),
    ],
)
def test_a_run_names_the_input(dtype, value, message):
    model = Model()
    with pytest.raises(nnpkg.InputError, match=message):
        run(model.output(model.input((1, 2), dtype, "x")), [value])
