"""The OpenCL provider where the CPU engine departs from IEEE arithmetic only for some nodes."""

import itertools
import os

import numpy as np
import pytest

import nnpkg
from nnpkg.providers import OpenCL

from builder import Model, chain
from helpers import need_module, run

NAN, INF = np.nan, np.inf


@pytest.fixture
def opencl():
    need_module("pyopencl")
    try:
        return OpenCL()
    except nnpkg.KernelError as error:
        pytest.skip(str(error))


def test_pow_with_one_exponent_for_all_elements(opencl):
    model, bases = Model(), np.float32([NAN, INF, -INF, 0, 1, -1, 2, -2.5, 0.5, 1e30, -1e30])
    path = model.output(model.builtin("POW", [model.input(bases.shape), model.input(())])).save()
    whole = [-2, 0, 1, 2, 3, 200, 2**31 - 128, 2**31, 1e30]
    nearly_whole = [1 + 5e-6, 1 - 5e-6, 3 + 5e-6, 2 - 5e-6, 2 + 5e-5, 5e-6]
    with nnpkg.Session(path) as engine, nnpkg.Session(path, providers=[opencl]) as session:
        for exponent in np.float32([NAN, INF, -INF, 0.5, *whole, *nearly_whole]):
            (got,), (expected,) = session.run([bases, exponent]), engine.run([bases, exponent])
            np.testing.assert_allclose(got, expected, rtol=1e-4, err_msg=f"exponent {exponent}")


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="XNNPACK's answer is that of x86_64")
def test_average_pool_on_nan_for_every_stride_and_filter(opencl):
    model, image = Model(), np.arange(48, dtype=np.float32).reshape(1, 4, 4, 3)
    image[0, 0, 0, 0] = image[0, 3, 2, 1] = NAN
    x = model.input(image.shape)
    names = [
        "filterHeight",
        "filterWidth",
        "strideH",
        "strideW",
        "padding",
        "fusedActivationFunction",
    ]
    for values in itertools.product(*[(1, 2, 3)] * 4, (0, 1), (0, 1)):
        options = dict(zip(names, values))
        model.output(model.builtin("AVERAGE_POOL_2D", [x], None, "Pool2DOptions", **options))
    for got, expected in zip(run(model, [image], providers=[opencl]), run(model, [image])):
        np.testing.assert_allclose(got, expected, rtol=1e-5)


@pytest.mark.parametrize(("op", "function"), [("SIN", np.sin), ("COS", np.cos)])
def test_sin_and_cos_stay_right_for_huge_angles(op, function, opencl):
    angles = np.float32([1e6, -3e9, 1e16, 1e30, 3e38])
    (got,) = run(chain(op, shape=angles.shape), [angles], providers=[opencl])
    np.testing.assert_allclose(got, function(angles.astype(np.float64)), atol=1e-6)
