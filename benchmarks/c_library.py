"""libnnpkg and a deployed folder, beside onert and LiteRT's own C API."""

import ctypes
import struct
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np

import nnpkg
from nnpkg.tools.deploy.engine import installed_engine

from builder import chain, fill_from
from c_api import LIBRARY, Session
from converted import converted
from harness import HERE, Row, real_model, rounds, row
from helpers import FILL_FROM, TEN, onert_folder, shared_library
from processes import STOCK, command


@cache
def repeaters():
    return ctypes.CDLL(shared_library(HERE / "c_calls.c", "-O2"))


def aligned(shape):
    """As LiteRT's API needs a buffer: on 64 bytes, with some to spare."""
    raw = np.empty(int(np.prod(shape)) + 32, np.float32)
    start = -raw.ctypes.data % 64 // 4
    return np.random.default_rng(0).random(
        dtype="f", out=raw[start:][: raw.size - 32].reshape(shape)
    )


def ends(path):
    with nnpkg.Session(path) as session:
        return aligned(session.inputs[0].shape), aligned(session.outputs[0].shape)


def through_nnfw(library, path, count=1, kernels=None):
    """An action that makes `count` runs, and returns the output."""
    session, (x, y) = Session(path, on=library, kernels=kernels).call("prepare"), ends(path)
    session.bind("input", 0, x).bind("output", 0, y)

    def action(kept=x):
        assert not repeaters().repeat_nnfw(session.library.nnfw_run, session.handle, count)
        return y

    return action


def through_litert(path):
    library = ctypes.CDLL(str(installed_engine()))

    def make(name, *arguments):
        made = ctypes.c_void_p()
        assert not library[f"LiteRtCreate{name}"](*arguments, ctypes.byref(made)), name
        return made

    def buffer(array):
        kind = struct.pack("<iI8i32x", 1, array.ndim, *array.shape, *[0] * (8 - array.ndim))
        place = ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)
        return ctypes.byref(make("TensorBufferFromHostMemory", kind, *place, None))

    environment = make("Environment", 2, struct.pack("<" + "i4xi4xq" * 2, 25, 2, 4, 24, 2, 1))
    library.LiteRtSetOptionsHardwareAccelerators(options := make("Options"), 1)
    model = make(
        "CompiledModel", environment, make("ModelFromFile", environment, bytes(path)), options
    )
    x, y = ends(path)
    buffers = buffer(x), buffer(y)

    def action(kept=x):
        assert not repeaters().repeat_litert(library.LiteRtRunCompiledModel, model, *buffers, 1)
        return y

    return action


def c_call():
    kernels = {"FillFrom": ctypes.CDLL(shared_library(FILL_FROM, "-O2")).FillFromEval}
    for op, model in (("ABS", chain("ABS", shape=(10,))), ("FillFrom", fill_from())):
        package, count = nnpkg.pack(model.save(), op, allow_missing=True), 1000
        sides = [
            through_nnfw(on, package, count, kernels)
            for on in (LIBRARY, onert_folder() / "libonert.so")
        ]
        np.testing.assert_array_equal(*(side() for side in sides))
        pairs = [[seconds / count for seconds in pair] for pair in rounds(*sides)]
        yield row(f"C: `nnfw_run` on a one-op model, {op}", "onert", pairs, at_most=0.5)


def c_models():
    for name, pattern in (("MobileNet", "mobile*"), ("DeepLab", "deeplab*")):
        path, pairs = real_model(pattern), []
        for _ in range(8):  # Where memory happens to lie is worth about 1%.
            ours, theirs = through_nnfw(LIBRARY, path), through_litert(path)
            np.testing.assert_array_equal(ours(), theirs())
            pairs += rounds(ours, theirs, seconds=0.8)
        yield row(f"C: {name}", "LiteRT's C API", pairs, at_most=1)
        pairs = rounds(ours, through_nnfw(onert_folder() / "libonert.so", path))
        yield row(f"C: {name}", "onert", pairs, faster=True, at_least=5)


def deployed():
    package = nnpkg.pack(fill_from().save(), "FillFrom", ops=[FILL_FROM])
    np.save("x.npy", TEN)
    ours = command(nnpkg.deploy(package, "d", trust=True) / "run", "-i", "x.npy", "-o", "out")
    theirs = command(sys.executable, "-c", STOCK, chain("ABS", shape=(10,)).save("plain.tflite"))
    pairs = rounds(ours, theirs, least=20)
    yield row(
        "whole process, a deployed `run` on FillFrom", "Interpreter script", pairs, at_most=0.15
    )
    folder = nnpkg.deploy(converted("lstm")[0], "lstm")
    files = [folder / "lib/libnnpkg.so", *folder.glob("ops/*/*.so")]
    subprocess.run(["strip", *files], check=True)
    size = sum(Path(file).stat().st_size for file in files) / 1e6
    yield Row("a deployed LSTM's libraries, without the engine", "", "", size, " MB", at_most=2)


BENCHMARKS = (c_call, c_models, deployed)
