"""validate has a note exactly when onert itself fails, or passes our kernel by."""

import subprocess

import pytest

import nnpkg

from builder import Model, chain
from helpers import NATIVE, STRICT, handmade, onert_folder, sh


@pytest.fixture(scope="module")
def onert(tmp_path_factory):
    folder, program = onert_folder(), tmp_path_factory.mktemp("onert") / "try_onert"
    flags = (f"-I{nnpkg.get_include()}", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lonert")
    sh("cc", *STRICT, NATIVE / "try_onert.c", *flags, "-o", program)
    return program


def check(onert, note, op="Op"):
    done = subprocess.run([onert, "p", op], capture_output=True, timeout=60)
    notes = [f.message for f in nnpkg.validate("p").findings if f.code == "onert-differs"]
    assert (b"kernel called" in done.stdout) == (note is None), done
    assert any(note in message for message in notes) if note else not notes


def with_operand(make, op="Op"):
    model = Model()
    return model.output(model.custom(op, [model.input(), *make(model)]))


def builtin_on(dtype):
    model = chain("Op")
    model.input(dtype=dtype)
    return model


MODELS = [
    *((chain("Op", dtype=dtype), None) for dtype in ("float32", "int32", "uint8", "bool")),
    *((chain("Op", dtype=dtype), dtype) for dtype in ("int64", "int8", "int16", "float16")),
    (with_operand(lambda m: [m.const([1], "int64")]), "int64"),
    (with_operand(lambda m: [-1]), "omitted"),
    (builtin_on("float64"), "float64 tensor"),
    (builtin_on("string"), "string tensor"),
]


@pytest.mark.parametrize(("model", "note"), MODELS)
def test_operands(onert, model, note):
    handmade("p", {"m.tflite": model})
    check(onert, note)


@pytest.mark.parametrize(
    ("op", "inputs"), [("Erf", 1), ("StatelessRandomUniform", 2), ("FusedBatchNormV3", 5)]
)
def test_names_that_onert_serves(onert, op, inputs):
    model = Model()
    options = {"is_training": True, "epsilon": 0.1, "data_format": "NHWC"}
    model.output(model.custom(op, [model.input() for _ in range(inputs)], options=options))
    handmade("p", {"m.tflite": model})
    check(onert, f"its own {op}", op)


WIRING = {
    "pkg_inputs": ["0:0:0"],
    "pkg_outputs": ["1:0:0"],
    "model_connect": [{"from": "0:0:0", "to": ["1:0:0"]}],
}
BACKWARDS = {
    "pkg_inputs": ["1:0:0"],
    "pkg_outputs": ["0:0:0"],
    "model_connect": [{"from": "1:0:0", "to": ["0:0:0"]}],
}


def two_outputs():
    model = chain("NEG")
    return model.output(model.builtin("ABS", [0]))


@pytest.mark.parametrize(
    ("others", "wiring", "note"),
    [
        ([chain("NEG")], WIRING, None),
        ([chain("NEG")], {}, "no wiring"),
        ([chain("NEG")], BACKWARDS, "execution order"),
        ([chain("NEG")], WIRING | {"pkg_outputs": ["1:0:0", "0:0:0"]}, "output 0:0:0 feeds"),
        ([two_outputs()], WIRING, "nothing uses output 1:0:1"),
        ([chain("NEG"), chain("ABS")], WIRING, "2.tflite is not wired"),
    ],
)
def test_wiring(onert, others, wiring, note):
    models = {f"{at}.tflite": model for at, model in enumerate([chain("Op"), *others])}
    handmade("p", models, **wiring)
    check(onert, note)
