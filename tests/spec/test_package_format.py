"""Packages as other tools and people write them."""

import json
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import nnpkg
from nnpkg.spec.manifest import parse_manifest

from builder import Model, chain, fill_from
from helpers import (
    FILLED,
    HOST,
    NATIVE,
    TEN,
    X,
    archive,
    cli,
    codes,
    data,
    handmade,
    registry,
    run,
    same,
    write,
)

CLEAN = '{\n"major-version": "1",\n"models": ["sub/m.tflite"],\n"model-types": ["tflite"]\n}'


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("{", '// "a" /*\n{ /* , ] */'),
        CLEAN.replace('"]', '",]').replace("\n}", ", // x\n}"),
        CLEAN.replace('"1"', '1, "minor-version": 3.0, "url": "http://a/*b", "configs": [""]'),
        CLEAN.replace(',\n"model-types": ["tflite"]', "") + " junk",
        CLEAN.replace('["tflite"]', '["circle", "tvn"], "pkg-inputs": ["9:9:9"]'),
        CLEAN.replace("sub/", ".\\\\sub\\\\"),
        CLEAN.replace("{", '{"models": ["other"], // last wins\n').replace("\n", "\r"),
        *(CLEAN.replace("\n", "\r\n").encode(e) for e in ("utf-8-sig", "utf-16", "utf-16-be")),
    ],
)
def test_manifests_that_onert_or_an_editor_would_give(text):
    chain("NEG").save("p/sub/m.tflite")
    write("p/metadata/MANIFEST", text if isinstance(text, bytes) else text.encode())
    same(run("p", [X]), [-X])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "MANIFEST:1:1: expecting value, found the end of the file"),
        ("[]", "not a JSON object"),
        (CLEAN.replace('"1",', '"1"'), "MANIFEST:3:1: expecting ',' delimiter"),
        (CLEAN.replace('"', "\u201c"), "straight double quotes"),
        (CLEAN.replace("sub/", "sub\\"), "Write paths with /"),
        (CLEAN.replace("sub/m", "sub\\n"), "in JSON a \\\\ starts an escape"),
        (CLEAN.replace('"1"', '"2"'), "major-version is 2"),
        (CLEAN.replace('["sub/m.tflite"]', '"m"'), 'models is "m". Give an array'),
        (CLEAN.replace('"tflite"]', '"tvn"]'), "type 'tvn'"),
        (CLEAN.replace("sub/m", "gone"), "gone.tflite: there is no such file"),
        (CLEAN.replace("{", '{"nnpkg": {"format": 2},'), "upgrade nnpkg"),
        (
            CLEAN.replace("{", '{"model-connect": [{"from": "0:0", "to": "1"}],'),
            r"connect\[0\].from",
        ),
        (CLEAN.replace("sub", "\xe9").encode("cp1252"), "line 3 is not UTF-8"),
    ],
)
def test_manifests_that_are_refused(text, message):
    chain("NEG").save("p/sub/m.tflite")
    write("p/metadata/MANIFEST", text if isinstance(text, bytes) else text.encode())
    with pytest.raises(nnpkg.PackageError, match=message):
        nnpkg.Session("p")


@pytest.mark.parametrize(
    ("name", "models", "edges"),
    [
        ("FillFrom", 1, 0),
        ("one_op_in_tflite", 1, 0),
        ("while_dynamic", 1, 0),
        ("two_tflites", 2, 1),
        ("draft_part_add_sqrt_v1.2", 3, 0),
        ("draft_part_add_sqrt_v1.3", 3, 2),
    ],
)
def test_the_manifests_of_one(name, models, edges):
    manifest = parse_manifest(data(f"manifests/{name}.MANIFEST").read_bytes(), name, [])
    assert (len(manifest.models), len(manifest.wiring.edges if manifest.wiring else ())) == (
        models,
        edges,
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_config_file(encoding):
    handmade("p", {"m.tflite": chain("NEG")}, configs=["c.cfg"])
    lines = [
        "NUM_THREADS=9",
        "# A=1",
        " NUM_THREADS\t= 2 # two",
        "BACKENDS=cpu;a=b",
        "EXECUTOR=",
        "stray",
    ]
    write("p/metadata/c.cfg", "\r\n".join(lines).encode(encoding))
    config = json.loads(cli("inspect", "p", "--json").stdout)["config"]
    assert config == {"NUM_THREADS": "2", "BACKENDS": "cpu;a=b"}
    report = nnpkg.validate("p")
    assert codes(report, "warning") == {"config-line"} and "does not use BACKENDS" in str(report)
    write("p/metadata/c.cfg", "num_threads=2")
    assert "Keys are case-sensitive" in cli("run", "p").stderr
    write("p/metadata/c.cfg", 'NUM_THREADS="2"')
    assert codes(nnpkg.validate("p")) == {"config-value"}


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("top", ["", "./", "wrapper/", "wrapper\\"])
def test_zips(package, method, top):
    with zipfile.ZipFile("p.zip", "w", method) as zipped:
        for path in package.rglob("*"):
            name = top + str(path.relative_to(package))
            zipped.writestr(name + "/" * path.is_dir(), path.read_bytes() if path.is_file() else "")
        for litter in (
            "__MACOSX/metadata/MANIFEST",
            top + "custom_op/.DS_Store",
            top + "custom_op/._k.py",
        ):
            zipped.writestr(litter, "litter")
    assert nnpkg.validate("p.zip", strict=True)
    same(run("p.zip", [TEN], trust=True), [FILLED])


@pytest.mark.parametrize(
    "form", ["{arch}-linux.release", "{arch}-linux-debug", "{alias}-linux.unknown"]
)
def test_a_library_that_another_tool_named(form):
    arch = HOST.split("-")[0]
    middle = form.format(arch=arch, alias={"x86_64": "amd64", "aarch64": "arm64"}[arch])
    handmade("p", {"m.tflite": chain("AddOne")})
    archive(
        NATIVE / "nnfw_kernels.c", name=f"p/custom_op/libAddOne.{middle}.a"
    )  # gcc's default: PIE.
    same(run("p", [X], trust=True), [X + 1])


def test_a_package_of_format_1_opens():
    """As the first release wrote it. It must never be edited."""
    shutil.copytree(NATIVE.parent / "released/format1", "p")
    assert nnpkg.validate("p", strict=True)
    same(run("p", [TEN], trust=True), [FILLED])


def stage(op, inputs, output, **tensor):
    model = Model()
    sources = [model.input(name=name, **tensor) for name in inputs]
    result = model.builtin(op, sources) if op.isupper() else model.custom(op, sources)
    model.graph.tensors[result].name = output
    return model.output(result)


def diamond():
    """Listed against its execution order."""
    return {
        "join.tflite": stage("SUB", ["b", "a"], "y", shape=(-1,)),
        "side.tflite": stage("Triple", ["a"], "b", shape=(-1,)),
        "head.tflite": stage("NEG", ["x"], "a", shape=(-1,)),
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

    paths.append(stage("ABS", ["z"], "a", shape=(-1,)).save("rival.tflite"))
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


@pytest.mark.parametrize(("identifier", "offset"), [(b"TFL3", 5 << 30), (b"CIR0", 4096)])
def test_weights_and_options_past_the_flatbuffer(identifier, offset):
    model = Model()
    weights = model.const(X)
    model.output(model.custom("Op", [model.builtin("ADD", [model.input(), weights])], options=None))
    buffer, node = model.model.buffers[-1], model.graph.operators[-1]
    buffer.data, buffer.offset, buffer.size = None, offset, 16
    node.largeCustomOptionsOffset, node.largeCustomOptionsSize = offset + 16, 1
    with open(model.save(identifier=identifier), "r+b") as file:  # Sparse, so it costs no space.
        file.seek(offset)
        file.write((X * 2).tobytes() + b"\x0a")
    same(
        run("model.tflite", [X], registry(Op=lambda x, *, node: x * node.raw_options[0])), [X * 30]
    )
    os.truncate("model.tflite", offset + 8)
    assert codes(nnpkg.validate("model.tflite")) == {"model-malformed"}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda m: vars(m.model.operatorCodes[0]).update(builtinCode=-2), "the op INSTANCE_NORM"),
        (
            lambda m: vars(m.model.operatorCodes[0]).update(
                builtinCode=0, deprecatedBuiltinCode=-4
            ),
            "BCQ_GATHER",
        ),
        (lambda m: vars(m.graph.tensors[0]).update(type=-2), "the tensor type GGML_Q4_0"),
        (lambda m: vars(m.graph).update(debugMetadataIndex=1), "channels-first"),
    ],
)
def test_what_only_circle_has_is_named(change, named):
    change(model := fill_from())
    with pytest.raises(nnpkg.PackageError, match=named):
        nnpkg.Session(model.save("m.circle", b"CIR0"))


def test_a_circle_model_with_fields_that_tflite_reads_otherwise():
    model = chain("NEG", "Op")
    model.model.version, model.graph.debugMetadataIndex = (
        0,
        256,
    )  # A first byte of 0: channels-last.
    model.graph.tensors[0].externalBuffer = 256
    nnpkg.pack(model.save("m.circle", b"CIR0"), "p", allow_missing=True)
    assert json.loads(Path("p/metadata/MANIFEST").read_text())["model-types"] == ["circle"]
    assert codes(nnpkg.validate("p")) == {"op-unresolved"}
    same(run("p", [X], registry(Op=np.square)), [X * X])
