"""Circle models, and data that lies past the flatbuffer."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import nnpkg

from builder import Model, chain, fill_from
from helpers import (
    X,
    codes,
    registry,
    run,
    same,
)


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
