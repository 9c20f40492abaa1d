"""Which nodes the op library takes, and what it says when it cannot."""

import sys

import numpy as np
import pytest

import nnpkg

from builder import Model, chain, flex_bytes
from helpers import X, codes, data, registry, run


def test_a_plain_name_is_served_only_if_the_converter_wrote_it():
    np.testing.assert_allclose(run(chain("Sinh", options={"T": 0}), [X])[0], np.sinh(X), 1e-6)
    for options in (b"", {}, {"gain": 2}, {"T": "mine"}, {"T": 99}, [0]):
        with pytest.raises(nnpkg.UnresolvedOpError, match="lacks the options that TensorFlow"):
            run(chain("Sinh", options=options), [X])


def test_the_apps_kernel_for_a_plain_name_keeps_the_converters_numbers():
    ops = registry(Sinh=lambda x, *, T: x * 0 + T)
    assert run(chain("Sinh", options={"T": 0}), [X], ops)[0].tolist() == [0] * 4


def test_validate_notes_a_name_that_could_be_someones_own():
    report = nnpkg.validate(chain("Sinh", options={"T": 0}).save())
    assert report and "op-assumed" in codes(report, "note")
    assert "op-assumed" not in codes(nnpkg.validate(chain("FlexSinh").save()), "note")


def test_a_missing_library_is_named_with_the_way_out(monkeypatch):
    path = data("converted/hashing.tflite")
    monkeypatch.setitem(sys.modules, "farmhash", None)
    with pytest.raises(nnpkg.KernelError, match=r"HashBucketFast.*farmhash.*\[ops\]"):
        nnpkg.Session(path).prepare()
    assert codes(nnpkg.validate(path)) == {"op-needs-library"}
    with pytest.warns(UserWarning, match="farmhash"):
        nnpkg.pack(path, "package")


@pytest.mark.parametrize(
    ("op", "advice"),
    [
        ("IsotonicRegression", "Or install TensorFlow, and give --provider tensorflow"),
        ("ReadFile", "--provider tensorflow cannot run it"),
        ("PyFuncStateless", "--provider tensorflow cannot run it"),
    ],
)
def test_an_unresolved_flex_op_mentions_the_provider(op, advice):
    with pytest.raises(nnpkg.UnresolvedOpError, match=advice):
        run(chain("Flex" + op, options=flex_bytes(op, b"")), [X])


def test_the_provider_says_when_tensorflow_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with pytest.raises(nnpkg.KernelError, match="pip install tensorflow"):
        run(chain("NEG"), [X], providers=["tensorflow"])


@pytest.mark.parametrize("size", [1 << 30, (1 << 31) - 1])
def test_a_vast_list_costs_nothing_until_it_is_stacked(size):
    model = Model()
    shape = model.const([1000], "int32")
    given = [shape, model.input((), "int32")]
    made = model.custom("FlexTensorListReserve", given, [model.tensor((), "variant")])
    model.output(model.custom("FlexTensorListLength", [made], [model.tensor((), "int32")]))
    assert run(model, [size]) == [size]
    model.output(model.custom("FlexTensorListStack", [made, shape], [model.tensor()]))
    with pytest.raises(nnpkg.KernelError, match="too large for a tensor"):
        run(model, [size])
