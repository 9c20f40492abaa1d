"""`nnpkg inspect`."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from builder import chain
from helpers import cli, data, need_tool, sh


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


def test_an_unknown_rank_is_told_from_a_scalar():
    model = chain("ABS", shape=())
    model.graph.tensors[1].hasRank = True
    lines = cli("inspect", model.save()).stdout.splitlines()
    assert next(line for line in lines if "input 0" in line).endswith("float32 of any rank")
    assert next(line for line in lines if "output 0" in line).endswith("float32[]")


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
