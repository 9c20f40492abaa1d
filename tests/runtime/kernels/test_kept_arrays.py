"""Kernels that hold on to the engine's memory after their call."""

import gc

import numpy as np
import pytest

import nnpkg

from builder import chain
from helpers import X, registry, run, same


@pytest.mark.parametrize("keep", [lambda x: x, lambda x: x[1:], memoryview, lambda x: x.view("u1")])
@pytest.mark.parametrize("raises", [False, True])
def test_an_array_that_a_kernel_keeps_is_an_error_and_stays_intact(keep, raises):
    kept, x = [], np.arange(1, 1 << 18, dtype="f4")

    def kernel(x):
        if not kept:
            kept.append(keep(x))
            assert not raises
        return x + 1

    with nnpkg.Session(chain("NEG", "Op", shape=(-1,)).save(), ops=registry(Op=kernel)) as session:
        with pytest.raises(
            nnpkg.KernelError, match="AssertionError" if raises else r"keep a \.copy"
        ):
            session.run([x])
        for other in (x * 0, np.ones(1 << 20, "f4")):
            same(session.run([other]), [1 - other])
    gc.collect()
    assert bytes(kept[0]) == bytes(keep(-x))


def test_a_kept_view_of_the_caller_s_own_array_stays_valid():
    kept = []
    ops = registry(Op=lambda x: (x[0] and kept.append(x)) or x)
    with nnpkg.Session(chain("Op", shape=(1 << 23,)).save(), ops=ops) as session:
        session.run([np.zeros(1 << 23, "f4")])
        with pytest.raises(nnpkg.KernelError, match="kept an array"):
            session.run([np.ones(1 << 23, "f4")])
    gc.collect()
    assert kept[0].all()


def test_kept_params_are_noticed_and_garbage_is_not():
    kept = []
    with nnpkg.Session(chain("Op").save()) as session:
        info = nnpkg.CustomKernelRegistrationInfo(lambda params, _: kept.append(params))
        session.register_custom_op_info("Op", info)
        with pytest.raises(nnpkg.KernelError, match="kept an array"):
            session.run([X])

    def untidy(x):
        cycle = [x]
        cycle.append(cycle)
        return x + 1

    same(run(chain("Op"), [X], registry(Op=untidy)), [X + 1])
