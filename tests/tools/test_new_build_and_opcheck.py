"""new, build and opcheck."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nnpkg
from nnpkg.testing import opcheck

from builder import Model, chain, fill_from
from helpers import (
    FILL_FROM,
    HOST,
    NATIVE,
    STRICT,
    X,
    cli,
    codes,
    data,
    need_module,
    need_tool,
    registry,
    run,
    same,
    sh,
    shared_library,
    write,
)

BODIES = {
    "python": ('raise NotImplementedError("not implemented")', "return x + np.float32(idx)"),
    "c": (
        'return nnpkg_fail(node, "not implemented");',
        "for (size_t i = 0; i < node->outputs[0]->count; ++i) y[i] = x[i] + options->idx_;\n"
        "return NNPKG_OK;",
    ),
}


@pytest.mark.parametrize("language", BODIES)
def test_new_then_an_edit_then_run(language):
    kernel = Path(
        cli("new", fill_from(shape=(-1,)).save(), "-o", "k", "--lang", language).stdout.strip()
    )
    assert "not implemented" in cli("run", "model.tflite", "--op", kernel, status=1).stderr
    assert "not implemented" in sh(sys.executable, "-m", "pytest", "k", status=1).stdout
    kernel.write_text(kernel.read_text().replace(*BODIES[language]))
    same(run("model.tflite", [X], registry(kernel)), [X + 3])
    readme = re.findall(r"^    (.*)", Path("k/README.md").read_text(), re.MULTILINE)
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    sh("sh", "-ec", "\n".join(readme), cwd="k", env=os.environ | {"PATH": path})
    assert "not empty" in cli("new", "model.tflite", "-o", "k", status=1).stderr


@pytest.mark.parametrize("language", BODIES)
@pytest.mark.parametrize("op", ['a*/ "\n#error x??/', "'''\"\"\"\\\nimport os {0}", "../../é", "1"])
def test_new_with_awkward_names_and_operands(op, language):
    model = Model()
    options = {
        op.replace("é", ""): op,
        "class": 1,
        "x0": 2,
        "int": 3,
        "sizes": [1, 2],
        "label": "*/",
        "node": 1.5,
    }
    a = model.input(name=op, dtype="uint8", quant=([0.5], [3]))
    strings = model.input((2,), "string")
    first = model.custom(op, [a, -1, strings], [model.tensor(), model.tensor((), "int64")], options)
    second = model.custom(
        op, [model.const(X), a, strings], [model.tensor(), model.tensor()], options
    )
    kernel = cli(
        "new", model.output(*first, *second).save(), "-o", "k", "--lang", language
    ).stdout.strip()
    assert Path(kernel).parent == Path("k")
    if language == "c":
        shared_library(kernel, "-std=c99")
    assert "not implemented" in cli("run", "model.tflite", "--op", kernel, status=1).stderr
    (test,) = Path("k").glob("test_*.py")
    assert "not implemented" in sh(sys.executable, test, status=1).stderr


def test_new_when_no_kernel_is_needed_or_can_help():
    assert "has a kernel already" in cli("new", chain("NEG").save(), "-o", "k").stderr
    assert "Edge TPU" in cli("new", data("models/*edgetpu*"), "-o", "k", status=1).stderr
    assert not os.path.exists("k")


@pytest.fixture(scope="module")
def everywhere(tmp_path_factory):
    need_module("ziglang")
    folder = tmp_path_factory.mktemp("everywhere")
    targets = ["amd64", "arm64-linux", "armv7a-linux", "riscv64"]
    model = fill_from().save(folder / "model.tflite")
    return nnpkg.pack(model, folder / "p", ops=[FILL_FROM], targets=targets, cflags=STRICT)


@pytest.mark.parametrize("arch", ["x86_64", "aarch64", "armv7l", "riscv64"])
def test_one_package_holds_every_target(arch, everywhere):
    report = nnpkg.validate(everywhere, target=arch, strict=True)
    assert (
        report
        and report.coverage[0].suppliers[f"{arch}-linux"] == f"libFillFrom.{arch}-linux-release.a"
    )


@pytest.mark.parametrize(
    ("arch", "triplet", "qemu"),
    [
        ("aarch64", "aarch64-linux-gnu", "qemu-aarch64"),
        ("armv7l", "arm-linux-gnueabihf", "qemu-arm"),
    ],
)
def test_cross_built_archives_really_run(arch, triplet, qemu, everywhere):
    """zig compiled them; the board's own GCC links them."""
    library = everywhere / f"custom_op/libFillFrom.{arch}-linux-release.a"
    sh(
        need_tool(f"{triplet}-gcc"),
        *STRICT,
        "-static",
        f"-I{nnpkg.get_include()}",
        NATIVE / "call_fill_from.c",
        library,
        "-lstdc++",
        "-o",
        "app",
    )
    for idx, output in ((3, "1 2 3" + " 1.1" * 7), (10, "idx is out of range")):
        options = fill_from(idx).graph.operators[0].customOptions
        done = subprocess.run([need_tool(qemu), "./app"], input=options, capture_output=True)
        assert output.encode() in done.stdout + done.stderr


def test_linking_ahead_for_a_board_without_a_linker(monkeypatch):
    need_module("ziglang")
    compiler = need_tool("aarch64-linux-gnu-gcc")
    targets = [
        "--target",
        "aarch64",
        "--target",
        "armv7l",
        "--target",
        HOST,
        "--cc",
        f"arm64={compiler}",
    ]
    cli(
        "pack",
        chain("AddOne").save(),
        "--op",
        NATIVE / "nnfw_kernels.c",
        *targets,
        "--shared",
        "-o",
        "p",
    )
    for target in ("aarch64", "armv7l"):
        assert (
            "needs-linker" not in codes(report := nnpkg.validate("p", target=target), "note")
            and report
        )
    monkeypatch.setenv("CC", "no-such-compiler")
    same(run("p", [X], trust=True), [X + 1])


def test_build_names_and_compilers(monkeypatch):
    source = NATIVE / "kernels.c"
    result = cli("build", source, "-o", "out", "--name", "All", "--build-type", "debug", "--shared")
    assert result.stdout == f"out/libAll.{HOST}-debug.so\n"
    same(run(chain("AddOne"), [X], registry(result.stdout.strip())), [X + 1])
    assert cli("build", source, "-o", "out").stdout == f"out/libkernels.{HOST}-release.a\n"
    riscv = ["build", source, "-o", "out", "--target", "riscv64"]
    assert "not riscv64" in cli(*riscv, "--cc", "cc", status=1).stderr
    monkeypatch.setitem(sys.modules, "ziglang", None)
    assert re.search("--cc.*pip install ziglang", cli(*riscv, status=1).stderr)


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
