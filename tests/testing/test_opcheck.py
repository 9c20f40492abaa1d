"""opcheck passes sound kernels, and catches broken ones."""

import numpy as np
import pytest

import nnpkg
from nnpkg.testing import opcheck

from helpers import (
    X,
    registry,
    same,
    write,
)


def test_opcheck_passes_sound_kernels(native):
    ops = registry(native)
    same(opcheck(ops, "Reverse", [X], reference=lambda x: x[::-1]), [X[::-1]])
    same(opcheck(ops, "Positive", [X], reference=lambda x: x[x > 0]), [X[X > 0]])
    same(opcheck(ops, "Counter", [X], reference=registry(Counter=lambda x: x + 1)), [X + 1])
    opcheck(ops, "AddSome", [X], options={"amount": 2}, reference=lambda x, amount: x + amount)
    assert opcheck(ops, "DropFirstByte", [np.array(["ab"])])[0].tolist() == [b"b"]


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("TooLong", r"shape function.* the shape \[5\], expected \[4\]"),
        ("ChangesInput", "it changed input 0"),
        ("SkipsLast", r"left 1 of the 4 elements of output 0 unwritten, the first at \[3\]"),
        ("Overruns", "out of bounds of output 0"),
        ("OverrunsDynamic", "out of bounds of output 0"),
        ("OverrunsScratch", "out of bounds of its scratch"),
        ("Overreads", "reads out of bounds"),
        ("Drifts", "not deterministic"),
        ("AddOne", r"differs from the reference.* the worst is \["),
    ],
)
def test_opcheck_catches_broken_native_kernels(op, message, native):
    with pytest.raises(nnpkg.KernelError, match=message):
        opcheck(registry(native), op, [X], reference=lambda x: x)


@pytest.mark.parametrize(
    ("kernel", "shape", "message"),
    [
        (lambda x: x, lambda x: (3,), r"returned float32\[4\] for output 0, a float32\[3\]"),
        (lambda x: np.negative(x, out=x), None, "it changed an input"),
        (lambda x, *, out: out[:2].fill(0), None, "left 2 of the 4"),
        (lambda x: np.random.default_rng().random(4, "f4"), None, "not deterministic"),
    ],
)
def test_opcheck_catches_broken_python_kernels(kernel, shape, message):
    ops = registry(Op=kernel)
    ops["Op"].shape(shape)
    with pytest.raises(nnpkg.KernelError, match=message):
        opcheck(ops, "Op", [X])


def test_a_kernel_file_without_ops():
    with pytest.raises(nnpkg.PackageError, match=r"registers no op.*nnpkg\.Registry"):
        registry(write("k.py", "def f(x): return x"))
