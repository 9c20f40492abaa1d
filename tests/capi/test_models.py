"""Real and unusual models in libnnpkg."""

import ctypes
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from builtin_samples import SAMPLES, sample

import nnpkg

from builder import Model, chain
from c_api import TOO_SMALL, Info, Refused, Session, encoded, run_in_c
from helpers import X, close, data, handmade, recorded, run, same, stock, write

pytestmark = pytest.mark.python_independent

NEED_A_PLAN = """
    argmaxpool bilstm_mask combined_nms conv3d_pool convlstm crop_resize ctc custom_crop einsum fnet
    gru_dyn istft keras_export_lstm lstm_batch lstm_custom_tl lstm_dyn map_fn mfcc mha
    patches scatter
"""


def recorded_with_objects(name):
    sides = recorded(name)
    return [[x.astype(object) if x.dtype.kind == "S" else x for x in side] for side in sides]


def all_close(got, expected):
    for ours, wanted in zip(got, expected, strict=True):
        close(ours, wanted, rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize("name", ["composite", "scalar_string", "while_swaps"])
def test_a_converted_model_as_it_is(name):
    inputs, expected = recorded_with_objects(name)
    all_close(run_in_c(data(f"converted/{name}.tflite"), inputs), expected)


@pytest.mark.parametrize("name", NEED_A_PLAN.split())
def test_a_converted_model_with_its_plan(name):
    inputs, expected = recorded_with_objects(name)
    session = Session(nnpkg.deploy(data(f"converted/{name}.tflite"), "d") / "package")
    session.call("prepare")
    for _ in range(2):
        all_close(session.run(inputs), expected)


@pytest.mark.parametrize(
    "name", ["face_landmark*", "selfie*", "posenet*", "audio*", "coco*", "mobile*"]
)
def test_a_real_model_gives_pythons_outputs(name):
    path, random = data(f"models/{name}"), np.random.default_rng(0)
    session = Session(path).call("prepare")
    with nnpkg.Session(path) as python:
        for _ in range(3):  # From the second run on, large buffers are used in place.
            inputs = [random.uniform(0, 200, s.shape).astype(s.dtype) for s in python.inputs]
            expected = python.run(inputs)
            outputs = list(map(np.zeros_like, expected))
            for at, output in enumerate(outputs):
                session.bind("output", at, output)
            same(session.run(inputs), expected)
            same(outputs, expected)


@pytest.mark.parametrize("op", SAMPLES)
def test_each_builtin_gives_the_stock_engines_answer(op):
    model = sample(op)
    with nnpkg.Session(model.save()) as session:
        inputs = [np.ones(spec.shape, spec.dtype) for spec in session.inputs]
    same(run_in_c(model, inputs), stock("model.tflite", inputs))


@pytest.mark.parametrize("with_strings", [False, True])
def test_variable_tensors_last_between_runs(with_strings):
    model = sample("UNIDIRECTIONAL_SEQUENCE_LSTM")
    inputs = [np.ones(model.graph.tensors[index].shape, "f") for index in model.graph.inputs]
    if with_strings:  # With such an input, the engine would prepare again for each run.
        model.output(model.input((1,), "string"))
        inputs.append(np.array([b"a"], object))
    session = Session(model.save()).call("prepare")
    with nnpkg.Session("model.tflite") as python:
        expected = [python.run(inputs) for _ in range(3)]
    assert (expected[0][0] != expected[1][0]).any()
    for wanted in expected:
        same(session.run(inputs), wanted)


def test_an_output_whose_size_depends_on_the_data():
    model = Model()
    model.output(model.builtin("WHERE", [model.input()], [model.tensor((-1, 1), "int64")]))
    session, found = Session(model.save()).call("prepare"), np.zeros((2, 1), np.int64)
    assert session.shape("output") == [-1, 1]
    session.bind("output", 0, found).bind("input", 0, x := np.float32([0, 1, 0, 1])).call("run")
    assert found.tolist() == [[1], [3]] and session.shape("output") == [2, 1]
    x[:] = 1
    assert session.status("run") == TOO_SMALL and session.shape("output") == [4, 1]
    x[:] = 0
    assert session.call("run").shape("output") == [0, 1]


def test_outputs_that_are_inputs_constants_or_listed_twice():
    model = chain("NEG", shape=(50_000,))
    model.output(0, 1, model.const(X)).graph.tensors[model.input()].name = "x"
    x, session = np.arange(50_000, dtype="f"), Session(model.save()).call("prepare")
    for _ in range(2):
        same(session.run([x, X]), [-x, x, -x, X])


def test_one_buffer_for_input_and_output():
    model = Model()
    x = model.input((50_000,))
    model.output(model.builtin("REVERSE_V2", [x, model.const([0], "int32")]))
    both = np.arange(50_100, dtype="f")[:50_000]
    session = Session(model.save()).call("prepare").bind("input", 0, both).bind("output", 0, both)
    for _ in range(3):
        session.call("run")
    assert both.tolist() == list(range(50_000))[::-1]


def test_each_run_treats_subnormal_numbers_alike():
    model, tiny = Model(), np.float32([1e-40] * 4)
    model.output(
        model.builtin("CUMSUM", [model.input(), model.const(0, "int32")], table="CumsumOptions")
    )
    session = Session(model.save()).call("prepare")
    same(session.run([tiny]) + session.run([tiny]), 2 * run(model, [tiny]))
    assert tiny.sum() > tiny[0]  # The caller's own arithmetic is as it was.


def test_free_sizes_must_be_given():
    session = Session(chain("NEG", shape=(-1, 4)).save()).call("prepare")
    assert session.shape("input") == [-1, 4] and session.describe("input").count == 0
    with pytest.raises(Refused, match=r"'x' is \[-1, 4\]. Give its sizes"):
        session.bind("input", 0, X).call("run")
    same(session.run([np.stack([X, X])]), [-np.stack([X, X])])


def test_a_shape_that_the_model_cannot_take():
    model = Model()
    model.output(model.builtin("ADD", [model.input((-1,)), model.const(X)]))
    session = Session(model.save()).call("prepare")
    with pytest.raises(Refused, match=r"cannot prepare it for inputs of shape \[3\]"):
        session.run([X[:3]])
    with pytest.raises(Refused, match="cannot become"):
        session.call("set_input_tensorinfo", 0, ctypes.byref(Info.of([2**31 - 1] * 3)))
    same(session.run([X]), [2 * X])


def test_unsound_strings():
    model = Model()
    session = Session(model.output(model.input((2,), "string")).save()).call("prepare")
    with pytest.raises(Refused, match="is string.*Use nnpkg_describe_input"):
        session.shape("input")
    good = encoded(words := np.array([b"a\0", b""], object))
    same(session.run([words]), [words])
    for bad in (good[:-1], good[:3], encoded(words[:1]), np.int32([2, 16, 15, 16]).view("u1")):
        with pytest.raises(Refused, match="does not hold 2 strings"):
            session.call(
                "set_input", 0, 4, ctypes.c_void_p(bad.ctypes.data), ctypes.c_size_t(bad.size)
            ).call("run")


def test_names_and_quantization():
    model = Model()
    model.output(model.input((2, 2), "int8", name="raw", quant=([0.5, 2], [1], 1)))
    model.signature("main", {"alias": 0}, {"result": 0})
    session, index = Session(model.save()), ctypes.c_uint(9)
    assert not session.status("output_tensorindex", b"result", ctypes.byref(index)) + index.value
    with pytest.raises(Refused, match="no input 'result'. There are: 'raw'"):
        session.call("input_tensorindex", b"result", ctypes.byref(index))
    found = session.describe("input")
    assert (found.scales[:2], found.zero_points[:2], found.quantized_axis) == ([0.5, 2], [1, 1], 1)


def test_an_object_at_the_edge_is_refused_by_name():
    model = Model()
    with pytest.raises(Refused, match="'list' is a variant tensor"):
        Session(model.output(model.input((), "variant", name="list")).save())


def test_a_circle_model():
    model = chain("NEG")
    model.model.version = 0
    same(run_in_c(model.save("m.circle", b"CIR0"), [X]), [-X])
    model.model.operatorCodes[0].builtinCode = -2
    with pytest.raises(Refused, match="the op -2, which TFLite lacks"):
        Session(model.save("m.circle", b"CIR0"))


def test_a_large_model_with_its_weights_after_the_flatbuffer():
    model, weights = Model(), np.arange(5 << 20, dtype="f")
    model.output(
        model.builtin(
            "ADD", [model.input((1,)), model.const(weights)], [model.tensor(weights.shape)]
        )
    )
    vars(model.model.buffers[1]).update(data=None, offset=4096, size=weights.nbytes)
    write("big.tflite", model.bytes().ljust(4096, b"\0") + weights.tobytes())
    same(run_in_c("big.tflite", [X[:1]]), [weights + 1])
    assert struct.pack("<Q", 4096) in Path("big.tflite").read_bytes()[:4096]


def test_wired_models_in_any_order_and_across_types():
    tail, quant = Model(), ([0.5], [3])
    tail.output(
        tail.builtin("DEQUANTIZE", [tail.input((-1,), "int8", quant=quant)], [tail.tensor((-1,))])
    )
    package = handmade(
        "p",
        {"tail.tflite": tail, "head.tflite": chain("NEG", shape=(-1,))},
        pkg_inputs=["1:0:0"],
        pkg_outputs=["0:0:0", "1:0:0"],
        model_connect=[{"from": "1:0:0", "to": ["0:0:0"]}],
    )
    x = np.float32([0.25, -0.3, 1e4, np.nan, 2])
    same(run_in_c(package, [x]), [np.float32([-0.5, 0.5, -65.5, 0, -2]), -x])
    same(run_in_c(package, [x]), run(package, [x]))


def test_sessions_on_several_threads():
    package = nnpkg.pack(data("models/selfie*"), "p", config=write("c.cfg", "NUM_THREADS=2"))
    x = np.random.default_rng(0).random((1, 256, 256, 3), np.float32)
    with ThreadPoolExecutor(4) as pool:
        for got in pool.map(lambda _: run_in_c(package, [x]), range(8)):
            same(got, run(package, [x]))
