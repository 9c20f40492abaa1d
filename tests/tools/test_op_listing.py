"""`nnpkg ops`."""

import json

from helpers import cli


def listed(*words):
    return json.loads(cli("ops", *words, "--json").stdout)["ops"]


def test_each_kernel_has_a_row():
    rows = {row["op"]: row for row in listed()}
    assert rows["FlexTensorListStack"]["kind"] == "native"
    assert rows["tftext:WhitespaceTokenizer"]["kind"] == "python"
    assert rows["TransformLandmarks"]["versions"] == "2"


def test_a_word_finds_names_and_families_in_any_case():
    assert [row["op"] for row in listed("LISTpopback")] == ["FlexTensorListPopBack"]
    assert {"FlexAddN", "FlexEmptyTensorList"} < {row["op"] for row in listed("lists")}
    assert listed("nothing like it") == []
    assert "No op or family has 'nothing'" in cli("ops", "nothing").stdout


def test_sets_of_dtypes_get_short_names():
    text = cli("ops", "FlexErf").stdout
    assert "(FLOAT x)" in text and "FLOAT is float16|bfloat16|float32|float64" in text
