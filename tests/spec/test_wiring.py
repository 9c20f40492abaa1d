"""Packages with several models, and the edges between them."""

import json
from pathlib import Path

import pytest

import nnpkg

from builder import Model, chain
from helpers import (
    TEN,
    X,
    cli,
    codes,
    handmade,
    registry,
    run,
    same,
)


def one_op_model(op, inputs, output, **tensor):
    model = Model()
    sources = [model.input(name=name, **tensor) for name in inputs]
    result = model.builtin(op, sources) if op.isupper() else model.custom(op, sources)
    model.graph.tensors[result].name = output
    return model.output(result)


def diamond():
    """Listed against its execution order."""
    return {
        "join.tflite": one_op_model("SUB", ["b", "a"], "y", shape=(-1,)),
        "side.tflite": one_op_model("Triple", ["a"], "b", shape=(-1,)),
        "head.tflite": one_op_model("NEG", ["x"], "a", shape=(-1,)),
    }


EDGES = [{"from": "2:0:0", "to": ["0:0:1", "1:0:0"]}, {"from": "1:0:0", "to": ["0:0:0"]}]
TRIPLE = registry(Triple=lambda x: x * 3)


def test_several_models_in_any_order():
    handmade(
        "p", diamond(), pkg_inputs=["2:0:0"], pkg_outputs=["0:0:0", "2:0:0"], model_connect=EDGES
    )
    with nnpkg.Session("p", ops=TRIPLE) as session:
        assert [spec.name for spec in session.inputs + session.outputs] == ["x", "y", "a"]
        results = [session.run({"x": x}) for x in (X, X * 2, TEN)]
    same(
        [array for pair in results for array in pair],
        [k * x for x in (X, X * 2, TEN) for k in (-2, -1)],
    )
    same(run("p", [X], model="head"), [-X])


def test_without_wiring_the_first_model_is_the_default():
    handmade("p", {"a.tflite": chain("NEG"), "b.tflite": chain("ABS")})
    same(
        run("p", [X]) + run("p", [X], model=1) + run("p", [X], model="b.tflite"),
        [-X, abs(X), abs(X)],
    )
    with pytest.raises(nnpkg.PackageError, match="Choose one of a.tflite, b.tflite"):
        nnpkg.Session("p", model="c")


def test_pack_derives_the_wiring_and_sorts_the_models():
    paths = [model.save(name) for name, model in diamond().items()]
    cli("pack", *paths, "-o", "p", "--allow-missing")
    manifest = json.loads(Path("p/metadata/MANIFEST").read_text())
    assert manifest["models"] == paths[::-1] and manifest["minor-version"] == "3"
    same(run("p", [X], TRIPLE), [-2 * X])

    paths.append(one_op_model("ABS", ["z"], "a", shape=(-1,)).save("rival.tflite"))
    assert "could come from 2:0:0 or 3:0:0" in cli("pack", *paths, "-o", "q", status=1).stderr
    edges = ["--connect", "3:0:0=0:0:1,1:0:0", "--connect", "1:0:0=0:0:0"]
    cli("pack", *paths, *edges, "--pkg-output", "0:0:0", "-o", "q", "--allow-missing")
    same(run("q", {"x": X, "z": X}, TRIPLE), [2 * abs(X)])


@pytest.mark.parametrize(
    ("second", "edges", "code"),
    [
        ({"dtype": "int32"}, {"0:0:0": "1:0:0"}, "wiring-mismatch"),
        ({"shape": (5,)}, {"0:0:0": "1:0:0"}, "wiring-mismatch"),
        ({}, {"0:0:0": "1:0:0", "1:0:0": "0:0:0"}, "wiring-cycle"),
        ({}, {"0:0:7": "1:0:0"}, "wiring-port"),
        ({}, {"5:0:0": "1:0:0"}, "wiring-port"),
        ({}, {}, "wiring-input"),
    ],
)
def test_bad_wiring(second, edges, code):
    connect = [{"from": source, "to": [sink]} for source, sink in edges.items()]
    models = {"a.tflite": chain("NEG"), "b.tflite": chain("NEG", **second)}
    handmade("p", models, pkg_inputs=["0:0:0"], pkg_outputs=["1:0:0"], model_connect=connect)
    assert code in codes(nnpkg.validate("p"))
    with pytest.raises(nnpkg.PackageError):
        nnpkg.Session("p")
