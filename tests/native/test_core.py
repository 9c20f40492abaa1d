"""The core stands without Python."""

import re

import pytest

import nnpkg

from helpers import NATIVE, ROOT, STRICT, sh

pytestmark = pytest.mark.python_independent

CORE = ROOT / "native/core"
FLAGS = [*STRICT, f"-I{CORE}", f"-I{nnpkg.get_include()}"]


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("core")
    sh("c++", "-std=c++17", *FLAGS, "-c", *CORE.glob("*.cc"), cwd=folder)
    return sorted(folder.glob("*.o"))


def test_a_c_program_sees_its_kernels_created_and_destroyed(objects):
    sh("cc", "-std=c99", "-pedantic", *FLAGS, "-c", NATIVE / "use_core.c")
    sh("cc", "use_core.o", *objects, "-lstdc++", "-lm", "-ldl", "-o", "program")
    assert sh("./program").stdout.splitlines() == [
        "create first",
        "create second",
        "step 1: no version 7",
        "release",
        "destroy first",
        "destroy second",
    ]


def test_no_object_has_a_symbol_of_python_s(objects):
    symbols = sh("nm", "--demangle", *objects).stdout
    assert "nnpkg_add_step" in symbols
    assert re.findall(r"\b_?(?:Py|npy_)\w+", symbols) == []


def test_no_source_mentions_python():
    mention = re.compile(r"(?i:python|numpy)|\b_?Py[A-Z_]|\bGIL\b")
    found = {path.name: mention.findall(path.read_text()) for path in CORE.iterdir()}
    assert "core.h" in found
    assert {name: words for name, words in found.items() if words} == {}
