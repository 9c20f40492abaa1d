"""Against Samsung's own runtime."""

import numpy as np
import pytest

import nnpkg

from builder import Model, chain
from helpers import SAMPLES, STRICT, X, cli, on_onert, onert_folder, run, sh


def test_a_c_app_runs_our_package_and_archive(package):
    folder = onert_folder()
    sh(
        "cc",
        *STRICT,
        f"-I{nnpkg.get_include()}",
        SAMPLES / "FillFrom/onert_app.c",
        *package.glob("custom_op/*.a"),
        f"-L{folder}",
        f"-Wl,-rpath,{folder}",
        "-lonert",
        "-lstdc++",
        "-o",
        "app",
    )
    assert sh("./app", package).stdout == "1 2 3" + " 1.1" * 7 + "\n"


def test_wired_models_and_a_config():
    head, tail = chain("ABS"), chain("NEG")
    head.graph.tensors[1].name = tail.graph.tensors[0].name = "middle"
    with open("c.cfg", "wb") as config:
        config.write(b"BACKENDS=cpu\r\n")
    cli("pack", tail.save("tail.tflite"), head.save("head.tflite"), "-c", "c.cfg", "-o", "p")
    assert on_onert("p", X).tolist() == (-abs(X)).tolist()


def test_a_circle_model():
    random, model = np.random.default_rng(0), Model()
    inputs = [
        model.input((1, 5, 5, 2)),
        *(model.const(random.normal(size=s)) for s in ((3, 3, 3, 2), 3)),
    ]
    window = {"padding": 1, "strideW": 1, "strideH": 1, "fusedActivationFunction": 1}
    image = model.builtin(
        "CONV_2D", inputs, [model.tensor((1, 3, 3, 3))], "Conv2DOptions", **window
    )
    inputs = [image, *(model.const(random.normal(size=s) / 9) for s in ((4, 27), 4))]
    logits = model.builtin(
        "FULLY_CONNECTED", inputs, [model.tensor((1, 4))], "FullyConnectedOptions"
    )
    model.output(model.builtin("SOFTMAX", [logits], table="SoftmaxOptions", beta=1.0))
    model.model.version = 0
    package = nnpkg.pack(model.save("m.circle", b"CIR0"), "p")
    x = random.random((1, 5, 5, 2), "f4")
    assert run(package, [x])[0] == pytest.approx(on_onert(package, x).reshape(1, 4), abs=1e-6)
