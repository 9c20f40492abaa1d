import ctypes
import hashlib
import json
import random
import struct
import subprocess

import numpy as np
import pytest
from flatbuffers import flexbuffers

import nnpkg

from builder import Model, chain, fill_from
from helpers import (
    FILL_FROM,
    FILLED,
    NATIVE,
    ROOT,
    STRICT,
    TEN,
    X,
    archive,
    codes,
    python,
    registry,
    run,
    same,
    sh,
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


def test_the_frozen_header_still_works():
    frozen = (NATIVE / "level1/nnpkg_kernel.h").read_bytes()
    assert (
        hashlib.sha256(frozen).hexdigest()
        == "de072fed160f5439cd4d6ae53550e0ffc7e441766c494469f2f732dcfd1c6305"
    )
    model = Model()
    x = model.input((1, 3), "int8", quant=([0.5], [1]))
    outputs = [model.tensor(()), model.tensor((), "string")]
    model.output(*model.custom("old:Frozen", [x], outputs, b"\0\7", version=3))
    package = nnpkg.pack(model.save(), "p", ops=[archive(NATIVE / "level1/kernel.c", "-fPIC")])
    with nnpkg.Session(package, trust=True, threads=2) as session:
        session.run([[[0, 0, 0]]])
        session.reset()
        numbers, text = session.run([[[0, 5, 0]]])
    assert numbers.tolist() == [1, 2, 3, 6, 9, 1, 3, 2, 1, 2] and text.item() == b"level 1"


def newer_library(level=1, hook="NULL"):
    """Built against a header whose ops have one more function."""
    header = (NATIVE / "level1/nnpkg_kernel.h").read_text()
    header = header.replace("} nnpkg_op;", "nnpkg_status (*later)(nnpkg_node *);} nnpkg_op;")
    write("newer.h", header.replace("reset, destroy}", f"reset, destroy, {hook}}}"))
    source = write(
        "k.c",
        """
        #include "newer.h"
        static nnpkg_status eval(nnpkg_node *n) { *(float *)n->outputs[0]->data = 5; return 0; }
        NNPKG_LIBRARY(NNPKG_OP("A", "", 1, 0, "", NULL, NULL, eval, NULL, NULL),
                      NNPKG_OP("Op", "", 1, 0, "", NULL, NULL, eval, NULL, NULL));""",
    )
    return shared_library(source, f"-DNNPKG_LEVEL={level}")


def test_a_library_from_a_newer_header():
    assert run(chain("Op", shape=(1,)), [[0]], registry(newer_library()))[0] == 5
    with pytest.raises(nnpkg.PackageError, match="fields that this nnpkg does not know"):
        registry(newer_library(hook="eval"))
    with pytest.raises(nnpkg.PackageError, match="needs level 2 .* Upgrade nnpkg"):
        registry(newer_library(level=2))


def test_a_packed_schema_is_checked_without_loading(native):
    package = nnpkg.pack(chain("AddOne").save(), "p", ops={"AddOne": native})
    chain("AddOne", dtype="uint8").save(package / "model.tflite")
    report = nnpkg.validate(package)
    assert "kernel-unfit" in codes(report)
    assert "input 0 is uint8, this kernel takes float32" in str(report)


@pytest.mark.parametrize("flags", [["-x", "c", "-std=c99"], ["-x", "c++", "-std=c++11"]])
def test_the_headers_are_plain_c_and_cxx(flags):
    names = ("nnpkg_kernel", "nnpkg_options", "nnfw_dev")
    sizes = "sizeof(nnfw_operand) == 40 && sizeof(nnfw_custom_kernel_params) == 32"
    write("h", "".join(f"#include <{n}.h>\n" for n in names) + f"char ok[{sizes} ? 1 : -1];\n")
    done = sh("cc", *flags, *STRICT, "-pedantic", "-fsyntax-only", f"-I{nnpkg.get_include()}", "h")
    assert not done.stderr


@pytest.mark.unsanitized
def test_the_options_reader_agrees_with_flatbuffers_and_stays_in_bounds():
    def built(method, value):
        builder = flexbuffers.Builder()
        with builder.Map():
            builder.Key("key")
            getattr(builder, method)(value)
        return bytes(builder.Finish())

    plain = [0, -1, 200, -40_000, 2**40, True, 1.5, 1.1, None, [1, 2.5, [3]], []]
    cases = [(bytes(flexbuffers.Dumps({"a": 1, "key": v, "keys": 2})), v) for v in plain]
    cases += [(built("IndirectInt", -7), -7), (built("IndirectFloat", 0.25), 0.25)]
    cases += [(built("UInt", 2**32 - 1), 2**32 - 1), (built("Blob", b"\0\xff"), "00ff")]
    cases += [
        (built("String", "é" * 200), "c3a9" * 200),
        (bytes(flexbuffers.Dumps({"k": 1})), None),
    ]
    for vector in ([1, -300, 3], [0.5, 2.0], [True, False]):
        cases.append((built("TypedVectorFromElements", vector), vector))
    cases += [(built("FixedTypedVectorFromElements", v), v) for v in ([1, 2], [0.5] * 4)]
    chance, damaged = random.Random(0), []
    for raw, _ in cases * 400:
        changed = bytearray(raw[chance.choice((0, 0, 1, 5)) :])
        for _ in range(chance.randint(1, 3)):
            changed[-chance.randint(1, min(len(changed), 40))] = chance.randrange(256)
        damaged.append(bytes(changed))
    sh(
        "cc",
        *STRICT,
        "-fsanitize=address,undefined",
        "-fno-sanitize-recover=all",
        f"-I{nnpkg.get_include()}",
        NATIVE / "print_options.c",
        "-o",
        "print",
    )
    stream = b"".join(struct.pack("<I", len(b)) + b for b in [raw for raw, _ in cases] + damaged)
    lines = subprocess.run("./print", input=stream, stdout=-1, check=True).stdout.splitlines()
    assert list(map(json.loads, lines[: len(cases)])) == [value for _, value in cases]
    assert len(lines) == len(cases) + len(damaged)


@pytest.mark.parametrize("field", ["size_t num_tensors;", "int type;", "IntArray *inputs,"])
@pytest.mark.unsanitized
def test_another_struct_layout_is_an_error(field, tmp_path, monkeypatch):
    """The bridge is built with a field too many, and meets the real engine."""
    sources = ROOT / "native/core"
    for path in sources.iterdir():
        text = path.read_text().replace("static_assert(", "static_assert(true || ")
        write(f"other/{path.name}", text.replace(f"  {field}", f"  void *extra; {field}"))
    first, *rest = (f"other/{p.name}" for p in sources.glob("*.cc") if p.stem != "guard")
    shared_library(first, "-std=c++17", "-w", *rest, name="other/libbridge.so")
    monkeypatch.setenv("_NNPKG_NATIVE", str(tmp_path / "other"))
    chain("Op").save()
    done = python("""
        ops = nnpkg.Registry()
        ops.op("Op")(abs)
        try:
            nnpkg.Session("model.tflite", ops=ops).prepare()
        except nnpkg.Error as error:
            print(error)""")
    assert "struct layout differs" in done.stdout
