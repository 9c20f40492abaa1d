"""inspect, run, test and bench."""

import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest

import nnpkg
from nnpkg.tools.cli import main

from builder import Model, chain
from helpers import FILLED, SAMPLES, TEN, X, cli, data, need_module, need_tool, same, sh, write


def test_inspect(package):
    found = json.loads(cli("inspect", package, "--json").stdout)
    (node,) = found["models"][0]["custom_nodes"]
    assert node["options"] == {"idx": 3, "val": pytest.approx(1.1)}
    assert node["supplier"] == "package" and found["libraries"][0]["file"] in node["reason"]
    assert found["trust_digest"] in cli("inspect", package).stdout


def test_inspect_real_models():
    text = cli("inspect", data("models/coco_ssd*")).stdout
    assert "uint8[1, 300, 300, 3]  scale 0.0078125, zero point 128" in text
    assert "CONV_2D x34" in text and "run by: engine" in text
    text = cli("inspect", data("models/audio*")).stdout
    assert "signature serving_default" in text and text.count("run by: library") == 9
    text = cli("inspect", data("models/*edgetpu*")).stdout
    assert "NOBODY (it holds code compiled" in text and len(text) < 2000


def test_names_stay_text():
    name = '\x1b[2J\u202e"><script>&\\"];\n'
    model = chain(name, options={name[:4]: name})
    model.graph.tensors[0].name = name
    path = model.save()
    outputs = [
        cli("inspect", path, "--graph", "g.svg").output,
        cli("inspect", path, "--json", "--graph", "g.dot").output,
        cli("validate", path, status=1).output,
        cli("run", path, status=1).output,
        Path("g.svg").read_text(),
        Path("g.dot").read_text(),
    ]
    assert not {"\x1b", "\u202e"} & set("".join(outputs))
    sh(need_tool("dot"), "-Tsvg", "g.dot", "-o", "dot.svg")
    for picture in ("g.svg", "dot.svg"):
        elements = list(ElementTree.parse(picture).iter())
        assert sum("<script>" in (element.text or "") for element in elements) == 2
        assert any(element.get("fill") == "#ff9c94" for element in elements)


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


def check(*arguments, status=0):
    """In a process of its own, since the command forks."""
    return sh(sys.executable, "-m", "nnpkg", "test", *arguments, "--trust", status=status)


def test_record_and_compare(package):
    np.save("x.npy", TEN)
    assert "--record" in check(package, status=1).stderr
    check(package, "--record", "-i", "x.npy")
    assert "--force" in check(package, "--record", status=1).stderr
    with h5py.File(package / "metadata/tc/expected.h5", "r+") as file:
        same([file["value/0"][()]], [FILLED.astype(">f4")])
        file["value/0"][4:7] = [1.1005, 1.2, 1.11]
    nnpkg.pack(package, "p.zip")
    assert (
        "2 of 10 elements out of tolerance; the worst is [5]: 1.1, expected 1.2"
        in check("p.zip", status=1).stdout
    )
    assert check("p.zip", "--atol", 0.2).stdout.startswith("ok")


@pytest.mark.parametrize(
    ("op", "message"), [("Crashes", "crashed with SIGABRT"), ("Hangs", "did not finish")]
)
def test_a_kernel_that_crashes_or_hangs_is_named(op, message, native):
    np.save("x.npy", X)
    nnpkg.pack(chain(op, "NEG", op).save(), "p", ops={op: native})
    done = check("p", "--record", "-i", "x.npy", "--timeout", 3, status=1)
    assert f"error: {op} (node 2): it {message}" in done.stderr


def test_bench(package):
    result = cli("bench", package, "--trust", "--runs", 20, "--trace", "trace.json", "--json")
    figures = json.loads(result.stdout)
    assert figures["runs"] == 20 and 0 < figures["median_ms"] <= figures["p99_ms"]
    assert {row["node"] for row in figures["profile"]} == {"FillFrom (node 0)", "all else"}
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    outer, inner = events[0], events[20]
    assert len(events) == 40 and outer["ts"] <= inner["ts"] <= outer["ts"] + outer["dur"]
    assert "peak memory" in cli("bench", package, "--trust", "--runs", 1).stdout


@pytest.mark.parametrize("command", main.commands.values(), ids=main.commands)
def test_every_option_has_help_and_is_in_the_manual(command):
    manual = (SAMPLES.parent / "docs/cli.md").read_text()
    for option in command.params:
        if option.param_type_name == "option":
            assert option.help and any(f"`{name}" in manual for name in option.opts), option.opts


def test_the_python_app_sample(package):
    assert (
        sh(sys.executable, SAMPLES / "FillFrom/app.py", package).stdout
        == "1.0 2.0 3.0" + " 1.1" * 7 + "\n"
    )


def test_the_ray_sample(package):
    need_module("ray")
    os.mkdir("in")
    for number in range(4):
        np.save(f"in/{number}.npy", TEN * number if number else X)
    # Ray looks around the network when it starts, so give it one with nothing but loopback.
    isolated = [
        need_tool("unshare"),
        "-rn",
        "sh",
        "-c",
        f'{need_tool("ip")} link set lo up && exec "$@"',
        "-",
    ]
    if subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("network namespaces are not available")
    done = sh(
        *isolated,
        sys.executable,
        SAMPLES / "batch/ray_batch.py",
        package,
        "in",
        "out",
        "--trust",
        "--workers",
        2,
        status=1,
        env=os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"},
    )
    assert "0.npy: Input 0" in done.stdout and "3 of 4 done" in done.stdout
    same([np.load("out/1.npz")["arr_0"]], [FILLED])
