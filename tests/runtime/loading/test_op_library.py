"""Which nodes the op library takes, and what it says when it cannot."""

import sys

import numpy as np
import pytest

import nnpkg

from builder import Model, chain, flex_bytes, schema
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


@pytest.mark.parametrize("op", ["FlexRaggedCross", "FlexSparseCross"])
def test_only_a_hashed_cross_needs_farmhash(monkeypatch, op):
    monkeypatch.setitem(sys.modules, "farmhash", None)
    for dtype, found in (("string", set()), ("int64", {"op-needs-library"})):
        model = Model()
        dtypes = ["int64"] * (op == "FlexSparseCross") + [dtype, "int64"]
        outputs = [model.tensor([-1], each) for each in dtypes]
        options = {"N": 0, "input_order": "D", "out_type": dtype, "num_buckets": 0, "hash_key": 0}
        model.output(*model.custom(op, [model.input((1, 1), "string")], outputs, options))
        assert codes(nnpkg.validate(model.save())) == found


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize(
    ("begin", "masks", "wanted"),
    [
        (0, {}, X[:0]),
        (2, {}, X[2:0]),
        (2, {"endMask": 1}, X[2:]),
        (-1, {"shrinkAxisMask": 1}, X[-1]),
    ],
)
def test_a_slice_that_ends_at_zero(dtype, begin, masks, wanted):
    model, quant = Model(), ([1.0], [0]) if dtype == "int8" else None
    given = [model.input(X.shape, dtype, quant=quant)]
    given += [model.const([value], "int32") for value in (begin, 0, 1)]
    result = model.tensor(wanted.shape, dtype, quant=quant)
    model.output(model.builtin("STRIDED_SLICE", given, [result], "StridedSliceOptions", **masks))
    (got,) = run(model, [X.astype(dtype)])
    np.testing.assert_array_equal(got, wanted.astype(dtype), strict=True)


def reading_variants(op, declared):
    """A builtin gets the rows of X, as a vector of variants."""
    model = Model()
    rows = model.tensor(declared, "variant")
    model.custom("FlexRaggedTensorToVariant", [model.input()], [rows], {"batched_input": True})
    return model.output(model.builtin(op, [rows], [model.tensor((1,), "int32")]))


@pytest.mark.parametrize("declared", [(-1,), ()])
def test_a_builtin_gets_a_vector_of_variants_right_or_is_refused(declared):
    assert run(reading_variants("SHAPE", declared), [X])[0].tolist() == [4]
    with pytest.raises(nnpkg.Error, match=r"RANK \(node 1\): it reads a variant tensor"):
        run(reading_variants("RANK", declared), [X])


def test_a_switch_is_not_offered_a_kernel():
    model = chain("StatelessCase", options={})
    model.subgraph("branch")
    model.output(model.input())
    with pytest.raises(nnpkg.UnresolvedOpError, match=r"nested tf\.cond"):
        run(model, [X])


def test_an_empty_table_is_put_down_to_its_vocabulary_file():
    model = Model()
    table = model.tensor((1,), "resource")
    types = {"keyDtype": schema.TensorType.STRING, "valueDtype": schema.TensorType.INT64}
    model.builtin("HASHTABLE", [], [table], "HashtableOptions", **types)
    given = [table, model.input((1,), "string"), model.const(0, "int64")]
    model.output(model.builtin("HASHTABLE_FIND", given, [model.tensor((1,), "int64")]))
    with pytest.raises(nnpkg.KernelError, match="Give the words as a list"):
        run(model, [["cat"]])


def test_an_input_of_unknown_rank_takes_any_shape_and_a_scalar_does_not():
    model = chain("FlexSinh", shape=())
    with pytest.raises(nnpkg.InputError):  # No tensor has the field, as in an old file.
        run(model, [X])
    model.graph.tensors[model.const(1)].hasRank = True
    np.testing.assert_allclose(run(model, [X])[0], np.sinh(X), 1e-6)
    model.graph.tensors[0].hasRank = True
    with pytest.raises(nnpkg.InputError):
        run(model, [X])
