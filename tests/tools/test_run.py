"""`nnpkg run`."""

import h5py
import numpy as np
import pytest

from builder import Model, chain
from helpers import X, cli, need_module, same, write


def difference():
    model = Model()
    result = model.builtin("SUB", [model.input(name="a"), model.input(name="b=c")])
    model.graph.tensors[result].name = "file/y:0"
    return model.output(result).save()


@pytest.mark.parametrize(
    "arguments",
    [
        ["a.npy", "b.bin"],
        ["b=c=b.bin", "a.npy"],
        ["1=b.bin", "a=named.npz"],
        ["named.npz"],
        ["plain.npz"],
        ["in.h5"],
    ],
)
def test_run_reads_inputs(arguments):
    np.save("a.npy", X * 3)
    X.tofile("b.bin")
    np.savez("named.npz", **{"b=c": X, "a": X * 3})
    np.savez("plain.npz", X * 3, X)
    with h5py.File("in.h5", "w") as file:
        file["value/0"], file["value/1"] = (X * 3).astype(">f4"), X
    result = cli("run", difference(), *(f"-i{name}" for name in arguments), "-o", "out.npz")
    assert result.stdout == "file/y:0: float32[4]  2 -4 6 -8\n"
    same([np.load("out.npz")["file/y:0"]], [X * 2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.npy"], "No file was given for 'b=c'"),
        (["a.npy"] * 3, "no input left"),
        (["z=a.npy"], "no free input is 'z'"),
        (["a.npy", "gone.npy"], "gone.npy: No such file"),
        (["a.npy", "short.bin"], "it has 3 bytes"),
        (["a.npy", "wide.npy"], "must be float32[4], got float64"),
        (["short.h5"], "/value/0"),
    ],
)
def test_run_explains_bad_inputs(arguments, message):
    np.save("a.npy", X)
    np.save("wide.npy", X.astype("f8"))
    write("short.bin", b"abc"), write("short.h5", b"abc")
    assert (
        message in cli("run", difference(), *(f"-i{name}" for name in arguments), status=1).stderr
    )


def test_random_inputs_are_seeded_and_announced():
    first, again, other = (cli("run", difference(), "--seed", seed) for seed in (0, 0, 1))
    assert "random (seed 0)" in first.stderr and first.stdout == again.stdout != other.stdout


def test_images():
    need_module("PIL.Image").new("RGB", (30, 20), (255, 0, 51)).save("photo.png")
    model = chain("NEG", shape=(1, 2, 2, 3)).save()
    result = cli("run", model, "-i", "photo.png", "--image-range", "-1,1", "-o", "y.npy")
    assert "resized to 2x2, values from -1 to 1" in result.stderr
    np.testing.assert_allclose(np.load("y.npy")[0, 1, 1], [-1, 1, 0.6], atol=1e-6)


def test_onert_run_options():
    model = Model()
    model.output(
        model.builtin("NEG", [model.input()]),
        model.builtin("LOGICAL_NOT", [model.input((2,), "bool")]),
    )
    with h5py.File("in.h5", "w") as file:
        file["value/0"], file["value/1"] = X, np.uint8([0, 1])
    options = ["--load", "in.h5", "--dump", "out.h5", "--num_runs", 3, "--warmup_runs", 1]
    assert "3 runs" in cli("run", "--nnpackage", model.save(), *options).stderr
    with h5py.File("out.h5") as file:
        same([file["value/0"][()], file["value/1"][()]], [(-X).astype(">f4"), np.uint8([1, 0])])


def test_a_python_failure_shows_its_line_and_no_traceback():
    kernel = write("k.py", "import nnpkg\nops = nnpkg.Registry()\nops.op('Op')(lambda x: 1 / 0)")
    error = cli("run", chain("Op").save(), "--op", kernel, status=1).stderr
    assert error.endswith("error: Op (node 0): ZeroDivisionError: division by zero\n  at k.py:3\n")
    assert "Give one PKG" in cli("run", status=2).stderr
