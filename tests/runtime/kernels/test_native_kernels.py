import ctypes

import numpy as np
import pytest

import nnpkg

from builder import Model, chain, fill_from
from helpers import (
    FILL_FROM,
    FILLED,
    NATIVE,
    TEN,
    X,
    archive,
    codes,
    registry,
    run,
    same,
    shared_library,
    write,
)

NNFW = NATIVE / "nnfw_kernels.c"


def test_versions_and_option_defaults(native):
    ops = registry(native)
    for node, amount in (({"version": 2}, 1), ({"version": 9}, 2)):
        same(run(chain("AddOne", **node), [X], ops), [X + amount])
    same(run(chain("AddSome"), [X], ops), [X + 0.5])
    same(run(chain("AddSome", options={"amount": 3}), [X], ops), [X + 3])


def test_domains_keep_vendors_apart(native):
    ops = registry(native)
    same(run(chain("acme:Gelu", "zenith:Gelu"), [X], ops), [X + 3])
    same(run(chain("Gelu", options={"domain": "zenith"}), [X], ops), [X + 2])
    with pytest.raises(nnpkg.KernelError, match="could mean acme:Gelu or zenith:Gelu"):
        run(chain("Gelu"), [X], ops)
    ops = nnpkg.Registry()
    ops.load(native, "acme:Gelu")
    same(run(chain("Gelu"), [X], ops), [X + 1])


def test_state_is_created_reset_and_destroyed(native):
    ops = registry(native)
    with nnpkg.Session(chain("Counter", "Counter").save(), ops=ops) as session:
        same(session.run([X]) + session.run([X]), [X + 2, X + 4])
        session.reset()
        same(session.run([X]), [X + 2])
        same(run(chain("Live"), [X], ops), [X + 2])
    with pytest.raises(nnpkg.KernelError, match=r"Counter \(node 0\): refused at 100%"):
        run(chain("Counter", options={"refuse": 1}), [X], ops)
    same(run(chain("Live"), [X], ops), [X])


def test_scratch_dynamic_shapes_and_resizes(native):
    model = chain("Reverse", "Positive", "AddOne", "NEG", "Reverse", shape=(-1,))
    with nnpkg.Session(model.save(), ops=registry(native)) as session:
        for x in (X, -np.abs(X), np.linspace(-1, 1, 9999, dtype="f4"), X):
            same(session.run([x]), [-(x[x > 0] + 1)])


def test_values_that_branch_keep_their_memory(native):
    model = Model()
    early = model.custom("AddOne", [model.input()])
    late = model.custom("AddOne", [model.custom("AddOne", [model.custom("AddOne", [early])])])
    ops = registry(native, Sub=lambda a, b: a - b)
    same(run(model.output(model.custom("Sub", [late, early])), [X], ops), [X * 0 + 3])


def test_rank_above_six_and_strings(native):
    x = np.ones((1, 2, 1, 2, 1, 2, 1, 2), "f4")
    same(run(chain("AddOne", shape=x.shape), [x], registry(native)), [x + 1])
    model = chain("DropFirstByte", "DropFirstByte", shape=(3,), dtype="string")
    assert run(model, [["abcd", "", "xy\0"]], registry(native))[0].tolist() == [b"cd", b"", b"\0"]


def test_what_a_node_knows(native):
    model = Model()
    w = model.const([[1, 2, 3]], "int8", quant=([1, 2, 0.25], [0, 0, 5], 1))
    model.output(model.custom("Facts", [w, -1], [model.tensor((8,))], version=4))
    assert run(model, [], registry(native), threads=2)[0].tolist() == [2, 4, 1, 1, 3, 0.25, 5, 1]


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("FailIfNegative", r"x\[0\] is -1"),
        ("Silent", "an error without a message"),
        ("ReshapesLate", "reshaped output 0 in eval"),
        ("NeverShapes", "belongs in prepare"),
    ],
)
def test_failures(op, message, native):
    with pytest.raises(nnpkg.KernelError, match=rf"{op} \(node 1\): .*{message}"):
        run(chain("NEG", op), [X], registry(native))


def test_a_c_function_pointer():
    library = ctypes.CDLL(str(shared_library(NNFW)))
    with nnpkg.Session(chain("Any").save()) as session:
        session.register_custom_op_info(
            "Any", nnpkg.CustomKernelRegistrationInfo(library.AddOneEval)
        )
        same(session.run([X]), [X + 1])
    null = nnpkg.CustomKernelRegistrationInfo(ctypes.CFUNCTYPE(None)())
    with pytest.raises(nnpkg.KernelError, match="not NULL"):
        nnpkg.Session("model.tflite").register_custom_op_info("Any", null)


def test_the_nnfw_contract():
    ops, model = registry(NNFW), Model()
    types = ["float32", "int32", "uint8", "bool", "int64", "int8", "int16"]
    inputs = [model.const([1], dtype) for dtype in types] + [-1]
    model.output(model.custom("Types", inputs, [model.tensor((8,))]))
    assert run(model, [], ops)[0].tolist() == [0, 1, 2, 3, 5, 6, 7, -1]
    with nnpkg.Session(chain("my:tally?", options=b"\x07").save(), ops=ops) as session:
        assert [session.run([X])[0][0] for _ in range(2)] == [8, 9]
    for model, message in (
        (chain("AddOne", dtype="float64"), "input 0 is float64, which the nnfw interface lacks"),
        (chain("AddOne", shape=(1,) * 7), "stops at 6"),
    ):
        with pytest.raises(nnpkg.KernelError, match=message):
            nnpkg.Session(model.save(), ops=ops).prepare()


@pytest.mark.parametrize("marked", [True, False])
def test_an_nnfw_kernel_never_runs_on_stale_dims(marked):
    model, ops = Model(), registry(NNFW)
    x = model.input((-1,))
    model.output(model.custom("AddOne", [x], [model.tensor((-1,) if marked else (1,))]))
    with nnpkg.Session(model.save(), ops=ops) as session:
        with pytest.raises(nnpkg.KernelError, match=r"is now \[4\].* attach a shape function"):
            session.run([X])
        same(session.run([X[:1]]), [X[:1] + 1])
    ops["AddOne"].shape(lambda x: x)
    same(run(model, [X], ops), [X + 1])


def test_an_output_that_cannot_change_needs_no_shape_function():
    model = Model()
    model.output(model.custom("Sum", [model.input((-1,))], [model.tensor(())]))
    assert run(model, [TEN], registry(NNFW))[0] == 55


@pytest.mark.parametrize("form", ["source", "shared", "archive"])
def test_a_cxx_exception_leaves_the_session_usable(form):
    source = write(
        "k.cc",
        """
        #include <nnfw_experimental.h>
        #include <stdexcept>
        #include <string>
        extern "C" void OpEval(nnfw_custom_kernel_params *p, char *, size_t) {
          float x = *(float *)p->inputs[0].allocation;
          if (x == 1) throw std::runtime_error("bad " + std::to_string(int(x)));
          if (x == 2) throw 7;
          *(float *)p->outputs[0].allocation = x;
        }""",
    )
    file = (
        {"shared": shared_library, "archive": archive}[form](source, "-fPIC")
        if form != "source"
        else source
    )
    with nnpkg.Session(chain("Op", shape=(1,)).save(), ops=registry(file)) as session:
        for value, message in ((1, "bad 1"), (2, "other than a std::exception")):
            with pytest.raises(nnpkg.KernelError, match=rf"Op \(node 0\): .*{message}"):
                session.run([[value]])
        assert session.run([[3]])[0] == 3


def test_fill_from_checks_its_index():
    ops = registry(FILL_FROM)
    same(run(fill_from(), [TEN], ops), [FILLED])
    for idx in (-1, 10):
        with pytest.raises(nnpkg.KernelError, match="idx is out of range"):
            run(fill_from(idx), [TEN], ops)


@pytest.mark.parametrize("shared", [False, True])
def test_two_packages_with_the_same_symbols(shared):
    source = write(
        "k.cc",
        """
        #include <nnfw_experimental.h>
        inline float &amount() { static float value = AMOUNT; return value; }
        extern "C" float step(float x) { return x + amount(); }  // glibc has a `step` too.
        extern "C" void OpEval(nnfw_custom_kernel_params *p, char *, size_t) {
          *(float *)p->outputs[0].allocation = step(*(float *)p->inputs[0].allocation);
        }""",
    )
    model = chain("Op", shape=(1,)).save()
    sessions = [
        nnpkg.Session(
            nnpkg.pack(model, f"p{n}", ops=[source], cflags=[f"-DAMOUNT={n}"], shared=shared),
            trust=True,
        )
        for n in (1, 2)
    ]
    assert [session.run([[0]])[0] for session in sessions * 2] == [1, 2, 1, 2]


def test_a_rebuilt_library_is_loaded_anew():
    for amount in (5, 6):
        ops = registry(shared_library(NNFW, f"-DAMOUNT={amount}"))
        same(run(chain("AddOne"), [X], ops), [X + amount])


def test_a_packed_schema_is_checked_without_loading(native):
    package = nnpkg.pack(chain("AddOne").save(), "p", ops={"AddOne": native})
    chain("AddOne", dtype="uint8").save(package / "model.tflite")
    report = nnpkg.validate(package)
    assert "kernel-unfit" in codes(report)
    assert "input 0 is uint8, this kernel takes float32" in str(report)
