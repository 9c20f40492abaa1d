"""Each side works in a folder of its own. test_checkpoints.py passes files between the two."""

import numpy as np

from oracle.calls import COMPLEXES, call, cases, strings, values
from oracle.cases.tables import export, table

i32 = np.int32
DTYPES = ("float16", "float32", "float64", "int8", "uint8", "int16", "uint16", "int32", "int64")
DTYPES += (*COMPLEXES, "bool", "string")


def save(op, path, names, tensors, slices=None):
    path, names, slices = strings(path), strings(names), strings(slices or [""] * len(names))
    if op == "SaveV2":
        return call(op, prefix=path, tensor_names=names, shape_and_slices=slices, tensors=tensors)
    sliced = {"shapes_and_slices": slices} if op == "SaveSlices" else {}
    return call(op, filename=path, tensor_names=names, data=tensors, **sliced)


def restore(path, name, dtype="float32", part=None):
    given = {"file_pattern": strings(path), "tensor_name": strings(name), "dt": dtype}
    if part is None:
        return call("Restore", **given)
    return call("RestoreSlice", **given, shape_and_slice=strings(part))


def restore_v2(path, names, dtypes, slices=None):
    given = {
        "tensor_names": strings(names),
        "shape_and_slices": strings(slices or [""] * len(names)),
    }
    return call("RestoreV2", prefix=strings(path), dtypes=list(dtypes), **given)


def read(path):
    return call("ReadFile", filename=strings(path))


def write(path, contents):
    return call("WriteFile", filename=strings(path), contents=strings(contents))


@cases
def saving_and_restoring(rng):
    x = values(rng, (4, 6))
    halves = {"names": ["x", "x"], "tensors": [x[:1], x[1:]], "slices": ["4 6 0,1:-", "4 6 1,3:-"]}
    for op in ("Save", "SaveSlices", "SaveV2"):
        for shape in ((), (2, 3), (0, 2)):
            saved = save(op, op, DTYPES, [values(rng, shape, dtype) for dtype in DTYPES])
            yield restore_v2(op, DTYPES, DTYPES).after(saved)
        yield restore_v2(op, ["absent"], ["float32"]).after(saved).fails()
        yield restore_v2(op, ["int32"], ["float32"]).after(saved).fails()
        yield restore_v2(op, ["int32"], ["int32"]).after(save(op, op, ["a", "b"], [x])).fails()
        if op != "Save":
            saved = save(op, op, **halves)
            yield restore_v2(
                op, ["x"] * 3, ["float32"] * 3, ["", "4 6 0,2:1,4", "4 6 2,1:-"]
            ).after(saved)
            yield restore_v2(op, ["x"], ["float32"], ["4 7 -:-"]).after(saved).fails()
            yield restore_v2(op, ["x"], ["float32"], ["4 6 3,2:-"]).after(saved).fails()
            half = save(op, op, ["x"], [x[:1]], ["4 6 0,1:-"])
            yield restore_v2(op, ["x"], ["float32"]).after(half).fails()
            yield save(op, op, ["x"], [x], ["4 6 0,1:-"]).fails()
            yield save(op, op, ["x"], [x], ["4 6 all"]).fails()
    parts = [
        save("SaveSlices", f"part{at}", *([each[at]] for each in halves.values())) for at in (0, 1)
    ]
    yield restore("part?", "x").after(*parts)
    yield restore("part1", "x", part="4 6 2,2:0,5").after(parts[1])
    yield restore("absent", "x").fails()
    yield restore("text", "x").after(write("text", "no checkpoint" * 9)).fails()
    yield save("Save", "absent/file", ["x"], [x]).fails()
    shards = [
        save("SaveV2", f"new/{at}", *([each[at]] for each in halves.values())) for at in (0, 1)
    ]
    prefixes = {"checkpoint_prefixes": strings(["new/0", "new/1"])}
    merged = call("MergeV2Checkpoints", **prefixes, destination_prefix=strings("merged"))
    yield restore_v2("merged", ["x"], ["float32"]).after(*shards, merged)
    yield restore_v2("new/0", ["x"], ["float32"], ["4 6 0,1:-"]).after(*shards, merged).fails()


@cases
def names_and_whole_files(rng):
    yield call("ShardedFilename", basename=strings("a/b"), shard=i32(3), num_shards=i32(12))
    yield call("ShardedFilespec", basename=strings("a/b"), num_shards=i32(12))
    for contents in (b"", b"\0text\xff\0"):
        yield read("folder/file").after(write("folder/file", contents))
    yield read("absent").fails()


@cases
def vocabularies(rng):
    def filled(text, keys, items, key_index, value_index, **options):
        handle = table("HashTableV2", keys, items)
        loaded = call(
            "InitializeTableFromTextFileV2",
            table_handle=handle,
            filename=strings("words"),
            key_index=key_index,
            value_index=value_index,
            **options,
        )
        return export(handle, keys, items).after(write("words", text), loaded)

    yield filled("a\nb c\r\ngr\u00fcn", "string", "int64", -2, -1)
    yield filled("a\nb\nc\n", "int64", "string", -1, -2, offset=5, vocab_size=2)
    yield filled("7\n-3\n", "int64", "int64", -2, -1)
    for items in ("int32", "int64", "float32", "float64", "string"):
        yield filled("1,x,a\n 20,,b\n", "string", items, 2, 0, delimiter=",", offset=2)
    yield filled("a\n\nb\n", "string", "int64", -2, -1).fails()
    yield filled("", "string", "int64", -2, -1).fails()
    yield filled("a\na\n", "string", "int64", -2, -1).fails()
    yield filled("a\n", "string", "int64", -2, -1, vocab_size=2).fails()
    yield filled("a\n", "string", "int32", -2, -1).fails()
    yield filled("a\n", "string", "int64", 0, 1).fails()
    yield filled("a\tb\n", "string", "int64", 0, 1).fails()
