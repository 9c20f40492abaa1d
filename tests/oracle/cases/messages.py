"""Serialized examples and tensors. They are written here by hand, so that no code is shared."""

import numpy as np

from oracle.calls import COMPLEXES, FLOATS, INTEGERS, call, cases, strings, values

f32, i64, NO_NAMES = np.float32, np.int64, strings([])


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, *parts):
    data = b"".join(parts)
    return varint(number << 3 | 2) + varint(len(data)) + data


def feature(items):
    if items is None:
        return b""
    if items.dtype == object:
        return field(1, *(field(1, item) for item in items))
    if items.dtype == f32:
        return field(2, field(1, items.tobytes()) if items.size else b"")
    return field(3, field(1, *map(varint, items.tolist())) if items.size else b"")


def entries(number, mapping):
    return field(number, *(field(1, field(1, k.encode()), field(2, v)) for k, v in mapping.items()))


def example(**features):
    return entries(1, {key: feature(items) for key, items in features.items()})


def lists(**steps):
    written = {key: b"".join(field(1, feature(x)) for x in items) for key, items in steps.items()}
    return entries(2, written)


EXAMPLES = strings(
    [
        example(f=f32([1.5, 2]), i=i64([1, -2, 3, 2**40]), s=strings(["a", b"\xff\0"])),
        example(i=i64([]), s=None, other=f32([1])),
        example(f=f32([0, 0]), s=strings([""])) + example(f=f32([3, 4]), i=i64([5, 6])),
        b"",
    ]
)
TYPES = {"f": "float32", "i": "int64", "s": "string"}
DENSE = {"f": ([2, 1], f32([[8], [9]])), "i": ([None, 2], i64(7)), "s": ([None], strings("pad"))}


def parse_v2(serialized, sparse="", dense=None, ragged="", types=TYPES):
    dense = dense or {}
    return call(
        "ParseExampleV2", serialized=serialized, names=NO_NAMES, num_sparse=len(sparse),
        sparse_keys=strings(list(sparse)), sparse_types=[types[key] for key in sparse],
        dense_keys=strings(list(dense)), dense_shapes=[shape for shape, _ in dense.values()],
        dense_defaults=[default for _, default in dense.values()],
        ragged_keys=strings(list(ragged)), ragged_value_types=[types[key] for key in ragged],
        ragged_split_types=["int32", "int64", "int64"][: len(ragged)],
    )  # fmt: skip


@cases
def examples(rng):
    for serialized in (EXAMPLES, EXAMPLES[:0], *map(strings, EXAMPLES)):
        yield parse_v2(serialized, sparse="fis")
        yield parse_v2(serialized, dense=DENSE)
        yield parse_v2(serialized, ragged="fis")
        yield parse_v2(serialized, "s", {"f": DENSE["f"]}, "i")
    yield parse_v2(EXAMPLES[::2], dense={"f": ([2], f32([]))})
    yield parse_v2(EXAMPLES, dense={"f": ([2], f32([]))}).fails()
    yield parse_v2(EXAMPLES, dense={"f": ([], f32(0))}).fails()
    yield parse_v2(EXAMPLES, dense={"f": ([2], f32([1, 2, 3]))}).fails()
    yield parse_v2(EXAMPLES[1:2], dense={"i": ([], i64(0))}).fails()
    yield parse_v2(EXAMPLES, dense={"i": ([None, 3], i64(0))}).fails()
    yield parse_v2(EXAMPLES, "f", types={"f": "int64"}).fails()
    yield parse_v2(strings([EXAMPLES[0][:-1]]), "f").fails()
    yield parse_v2(EXAMPLES.reshape(2, 2), "f").fails()

    shared = {
        "sparse_types": ["string"],
        "dense_shapes": [DENSE[key][0] for key in "fi"],
        "dense_defaults": [DENSE[key][1] for key in "fi"],
    }
    yield call(
        "ParseExample", serialized=EXAMPLES, names=NO_NAMES, sparse_keys=[strings("s")],
        dense_keys=[strings("f"), strings("i")], **shared,
    )  # fmt: skip
    for serialized in map(strings, EXAMPLES):
        yield call(
            "ParseSingleExample", serialized=serialized, num_sparse=1, sparse_keys=["s"],
            dense_keys=["f", "i"], **shared,
        )  # fmt: skip


SEQUENCES = strings(
    [
        EXAMPLES[0]
        + lists(a=[f32([1, 2]), f32([3, 4])], b=[strings(["x"]), None, strings(["y", "z"])]),
        example(i=i64([4])) + lists(a=[f32([5, 6])], c=[i64([1, 2]), i64([]), i64([3])]),
        lists(b=[strings(["w"])]),
    ]
)


def sequence_options(shape=(2,)):
    return {
        "context_sparse_types": ["string"], "context_dense_shapes": [[2]],
        "context_dense_defaults": [f32([8, 9])], "feature_list_sparse_types": ["string"],
        "feature_list_dense_types": ["float32"], "feature_list_dense_shapes": [list(shape)],
    }  # fmt: skip


def parse_sequence_v2(serialized, may_lack=True, shape=(2,)):
    return call(
        "ParseSequenceExampleV2", serialized=serialized, debug_name=NO_NAMES,
        context_sparse_keys=strings(["s"]), context_dense_keys=strings(["f"]),
        context_ragged_keys=strings(["i"]), feature_list_sparse_keys=strings(["b"]),
        feature_list_dense_keys=strings(["a"]), feature_list_ragged_keys=strings(["c"]),
        feature_list_dense_missing_assumed_empty=np.array([may_lack]),
        Ncontext_sparse=1, Nfeature_list_sparse=1, Nfeature_list_dense=1,
        context_ragged_value_types=["int64"], context_ragged_split_types=["int32"],
        feature_list_ragged_value_types=["int64"], feature_list_ragged_split_types=["int64"],
        **sequence_options(shape),
    )  # fmt: skip


@cases
def sequence_examples(rng):
    def agree_but_for_batch_splits(ours, theirs):
        # Without a batch axis, TensorFlow leaves those two uninitialised.
        for at, (got, wanted) in enumerate(zip(ours, theirs, strict=True)):
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
            assert at in (5, 12) or np.array_equal(got, wanted)

    yield parse_sequence_v2(SEQUENCES)
    yield parse_sequence_v2(SEQUENCES[:0])
    for serialized in map(strings, SEQUENCES):
        yield parse_sequence_v2(serialized).judged_by(agree_but_for_batch_splits)
    yield parse_sequence_v2(SEQUENCES[:2], may_lack=False, shape=(1, 2))
    yield parse_sequence_v2(SEQUENCES, may_lack=False).fails()
    yield parse_sequence_v2(SEQUENCES, shape=(3,)).fails()

    groups = ("context_sparse", "context_dense", "feature_list_sparse", "feature_list_dense")
    keys = dict(zip(groups, "sfba"))
    yield call(
        "ParseSequenceExample", serialized=SEQUENCES, debug_name=NO_NAMES,
        feature_list_dense_missing_assumed_empty=["a"], **sequence_options(),
        **{f"{group}_keys": [key] for group, key in keys.items()},
        **{f"N{group}": 1 for group in groups},
    )  # fmt: skip
    for serialized in map(strings, SEQUENCES):
        yield call(
            "ParseSingleSequenceExample", serialized=serialized, debug_name=strings(""),
            feature_list_dense_missing_assumed_empty=strings(["a"]), **sequence_options(),
            **{f"{group}_keys": [strings(key)] for group, key in keys.items()},
        )  # fmt: skip


@cases
def tensors(rng):
    for dtype in (*FLOATS, *INTEGERS, *COMPLEXES, "bool", "string"):
        for shape in ((2, 3), (), (0, 2)) if dtype in ("float32", "string") else ((3,),):
            yield (serialized := call("SerializeTensor", tensor=values(rng, shape, dtype)))
            yield call("ParseTensor", serialized=serialized[0], out_type=dtype)

    def parse(dtype, number, content):
        three = field(2, field(2, b"\x08\x03"))
        serialized = strings(b"\x08" + varint(number) + three + content)
        return call("ParseTensor", serialized=serialized, out_type=dtype)

    yield parse("float32", 1, field(5, f32([1, 2]).tobytes()))
    yield parse("float32", 1, b"")
    yield parse("int8", 6, field(7, varint(-3)))
    yield parse("float16", 19, field(13, varint(0x3C00)))
    yield parse("complex64", 8, field(9, f32([1, 2]).tobytes()))
    yield parse("string", 7, field(8, b"ab"))
    yield parse("int32", 1, b"").fails()
    yield parse("float32", 1, field(4, b"1234")).fails()
    yield parse("float32", 1, b"\xff").fails()
