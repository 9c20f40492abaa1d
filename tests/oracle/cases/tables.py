import numpy as np

from oracle.calls import call, cases, strings, values

i64 = np.int64
KEYS = {"int32": np.int32([5, -1, 7, 9]), "int64": i64([5, -1, 1 << 40, 9])}
KEYS["string"] = strings(["a", "", b"\xff\0", "d"])


def table(op, keys, items, **rest):
    return call(op, key_dtype=keys, value_dtype=items, **rest)[0]


def write(op, handle, keys, items):
    return call(f"LookupTable{op}V2", table_handle=handle, keys=keys, values=items)


def find(handle, keys, default):
    return call("LookupTableFindV2", table_handle=handle, keys=keys, default_value=default)


def size(handle):
    return call("LookupTableSizeV2", table_handle=handle)


def same_pairs(ours, theirs):
    """A table's order is arbitrary."""
    assert [(x.shape, x.dtype) for x in ours] == [(x.shape, x.dtype) for x in theirs]
    assert sorted(zip(*(x.tolist() for x in ours))) == sorted(zip(*(x.tolist() for x in theirs)))


def export(handle, keys, items):
    made = call("LookupTableExportV2", table_handle=handle, Tkeys=keys, Tvalues=items)
    return made.judged_by(same_pairs)


@cases
def static(rng):
    for key, item in [
        ("string", "int64"), ("int64", "string"), ("string", "string"), ("string", "float32"),
        ("int32", "int32"), ("int64", "float64"), ("string", "bool"),
    ]:  # fmt: skip
        for op in ("HashTableV2", "AnonymousHashTable"):
            handle, keys, default = table(op, key, item), KEYS[key], values(rng, (), item)
            filled = write("Import", handle, keys[:3], values(rng, 3, item))
            yield find(handle, keys.reshape(2, 2), default).after(filled)
            yield size(handle).after(filled)
        yield find(handle, keys[1:2].reshape(()), default).after(filled)
        yield find(handle, keys[:0], default).after(filled)
        yield export(handle, key, item).after(filled)
    keys = KEYS["int64"]
    first, second = (table("HashTableV2", "int64", "int64", shared_name="t") for _ in range(2))
    filled = call("InitializeTableV2", table_handle=first, keys=keys, values=keys + 1)
    yield find(second, keys, i64(0)).after(filled)
    yield size(table("HashTableV2", "int64", "int64", shared_name="t", container="c")).after(filled)
    fresh = table("AnonymousHashTable", "int64", "int64")
    yield size(fresh).after(write("Import", fresh, i64([1, 1]), i64([2, 2])))
    yield size(first).after(write("Import", first, i64([1, 1]), i64([2, 3]))).fails()
    yield size(first).after(write("Import", first, keys, keys[:2])).fails()
    yield size(first).after(filled, write("Import", first, keys[:1], keys[:1])).fails()
    yield size(first).after(write("Insert", first, keys, keys)).fails()
    yield find(first, keys, i64(0)).fails()
    yield find(first, keys, i64([0, 1])).after(filled).fails()
    yield find(first, KEYS["string"], i64(0)).after(filled).fails()
    yield find(first, keys, np.float32(0)).after(filled).fails()


@cases
def mutable(rng):
    for key, item in [("string", "int64"), ("int64", "string"), ("int32", "float32")]:
        for op, shape in [
            ("MutableHashTableV2", ()), ("AnonymousMutableHashTable", ()),
            ("MutableHashTableOfTensorsV2", (3,)), ("AnonymousMutableHashTableOfTensors", (1,)),
        ]:  # fmt: skip
            handle, keys = (
                table(op, key, item, **{"value_shape": shape} if shape else {}),
                KEYS[key],
            )
            put = write("Insert", handle, keys[[0, 1, 2, 0]], values(rng, (4, *shape), item))
            gone = call("LookupTableRemoveV2", table_handle=handle, keys=keys[2:])
            anew = write("Import", handle, keys[3:], values(rng, (1, *shape), item))
            yield find(handle, keys.reshape(2, 2), values(rng, shape, item)).after(put, gone)
            yield find(handle, keys, values(rng, (4, *shape), item)).after(put)
            yield export(handle, key, item).after(put, gone)
            yield export(handle, key, item)
            yield size(handle).after(put, anew)
            yield (
                size(handle).after(write("Insert", handle, keys, values(rng, (4, 2), item))).fails()
            )
    for op in ("MutableHashTableV2", "AnonymousMutableHashTable"):
        handle = table(op, "int64", "int64")
        before = size(handle)  # The second run shows whether the table lasts.
        put = write("Insert", handle, before[0], before[0])
        yield size(handle).after(put)


@cases
def dense(rng):
    for op, keys, item, shape in [
        ("MutableDenseHashTableV2", np.arange(0, 56, 8), "float32", (2,)),
        ("MutableDenseHashTableV2", strings(list("abcdefg")), "int64", ()),
        ("AnonymousMutableDenseHashTable", np.arange(-7, 7).reshape(7, 2), "int64", ()),
    ]:
        key = "string" if keys.dtype == object else "int64"
        marks = {"empty_key": keys[0, ...], "deleted_key": keys[1, ...]}
        options = {"value_dtype": item, "value_shape": shape, "initial_num_buckets": 4}
        handle, other = (call(op, **marks, **options)[0] for _ in range(2))
        default = values(rng, shape, item)
        put = write("Insert", handle, keys[2:6], values(rng, (4, *shape), item))
        gone = call("LookupTableRemoveV2", table_handle=handle, keys=keys[3:4])
        buckets = call("LookupTableExportV2", table_handle=handle, Tkeys=key, Tvalues=item)
        yield find(handle, keys[2:], default).after(put, gone)
        yield size(handle).after(put, gone)
        exported = buckets.after(put)
        yield find(other, keys[2:], default).after(write("Import", other, exported[0], exported[1]))
        yield find(handle, keys, default).fails()
        # The layout depends on the table's history, so this one is new in each run.
        fresh = call("AnonymousMutableDenseHashTable", **marks, **options)[0]
        put = write("Insert", fresh, keys[2:], values(rng, (5, *shape), item))
        yield call("LookupTableExportV2", table_handle=fresh, Tkeys=key, Tvalues=item).after(put)
    yield size(call(op, empty_key=i64(1), deleted_key=i64(1), **options)[0]).fails()
