"""libnnpkg beside onert, whose API it has."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import nnpkg

from builder import Model, chain
from c_api import ERROR, LIBRARY, OK, Session, buffer
from helpers import ROOT, SAMPLES, STRICT, cli, onert_folder, python, sh

pytestmark = pytest.mark.python_independent


def test_every_declared_call_is_exported_and_nothing_else():
    headers = [Path(nnpkg.get_include(), f"{n}.h") for n in ("nnfw", "nnfw_experimental", "nnpkg")]
    text = "".join(header.read_text() for header in headers)
    declared = re.findall(r"^(?:NNFW_STATUS |const char \*)(\w+)\(", text, re.MULTILINE)
    exported = re.findall(r" [TW] (\w+)", sh("nm", "-D", "--defined-only", LIBRARY).stdout)
    assert sorted(exported) == sorted(declared)
    assert "python" not in sh("readelf", "-d", "--dyn-syms", LIBRARY).stdout.lower()


@pytest.mark.unsanitized
def test_sequences_of_calls_give_onerts_statuses_and_results():
    nnpkg.pack(chain("ABS", shape=(2, 4)).save("m.tflite"), "package")
    script, environment = Path(__file__).with_name("onert_calls.py"), {"PYTHONPATH": ROOT / "tests"}
    ours, theirs = (
        sh(sys.executable, script, library, env=os.environ | environment).stdout.splitlines()
        for library in (LIBRARY, onert_folder() / "libonert.so")
    )
    assert len(ours) == len(theirs) > 350
    for got, wanted in zip(ours, theirs):
        assert json.loads(got) == json.loads(wanted)


@pytest.mark.unsanitized
def test_the_app_for_onert_relinks_unchanged(package):
    flags = shlex.split(cli("config", "--cflags", "--libs").stdout)
    sources = [SAMPLES / "FillFrom/onert_app.c", *package.glob("custom_op/*.a")]
    sh("cc", *STRICT, *sources, *flags, "-lstdc++", "-o", "app")
    for path in (package, "model.tflite"):
        assert sh("./app", path, env={}).stdout == "1 2 3" + " 1.1" * 7 + "\n"


@pytest.mark.unsanitized
def test_floats_for_a_quantized_model():
    model, dtype, quant = Model(), "uint8", ([0.5], [3])
    x, y = model.input((8,), dtype, quant=quant), model.tensor((8,), dtype, quant=quant)
    model.output(model.builtin("RESHAPE", [x, model.const([8], "int32")], [y])).save()
    code = """
        from c_api import Session
        x, y = np.float32([0, 0.25, 0.75, -0.25, -1.3, 7.1, 1e3, -1e3]), np.zeros(8, "f")
        session = Session("model.tflite", on=sys.argv[1]).call("prepare")
        session.bind("input", 0, x).bind("output", 0, y).call("run")
        print(y.tolist())"""
    ours, theirs = (python(code, on).stdout for on in (LIBRARY, onert_folder() / "libonert.so"))
    assert ours == theirs and json.loads(ours)[:3] == [0, 0.5, 1]


def test_where_onert_would_crash_or_misread_there_is_an_error():
    session, x = Session(chain("ABS").save()).call("prepare"), np.ones(4, "f")
    assert session.status("set_input", 0, 1, *buffer(x)) == ERROR
    assert "'x' is float32, and the buffer has the type 1" in session.error
    assert session.status("run_async") == OK and session.status("await") == ERROR
    session.bind("input", 0, x).bind("output", 0, (y := np.zeros(4, "f"))[:3])
    assert session.status("run") == 5 and "needs 16 bytes" in session.error and not y.any()
    assert session.results()[0].tolist() == [1] * 4
    session.call("run_async")
    del session  # It waits for the run.
