import numpy as np

from oracle.calls import INDICES, call, cases, values

i32, i64 = np.int32, np.int64


def ragged(rng, rows, ragged_rank, inner=(), dtype="float32", index="int64"):
    """The splits of each ragged dimension, and the values."""
    nested = []
    for _ in range(ragged_rank):
        nested.append(np.cumsum([0, *rng.integers(0, 4, rows)]).astype(index))
        rows = nested[-1][-1]
    return nested, values(rng, (rows, *inner), dtype)


def row_ids(splits):
    return np.repeat(np.arange(len(splits) - 1), np.diff(splits)).astype(splits.dtype)


def dense(shape, items, default, partitions, types=("ROW_SPLITS",)):
    return call(
        "RaggedTensorToTensor",
        shape=shape,
        values=items,
        default_value=default,
        row_partition_tensors=partitions,
        row_partition_types=list(types),
    )


@cases
def to_tensor(rng):
    dtypes = ("float32", "int64", "string", "bool", "uint8", "float16", "complex128")
    for at in range(56):
        dtype, index, rank = dtypes[at % 7], INDICES[at % 2], 1 + at % 3
        inner = [(), (), (3,), (2, 2), (0,)][at % 5]
        nested, items = ragged(rng, rng.integers(0, 6), rank, inner, dtype, index)
        default = values(rng, [(), inner, inner[1:], (*inner[:-1], 1)[: len(inner)]][at % 4], dtype)
        shape = np.array([*rng.integers(-1, 6, rank + 1), *inner] if at % 8 else -1, index)
        yield dense(shape, items, default, nested, ["ROW_SPLITS"] * rank)
        by_ids = [np.array(len(nested[0]) - 1, index), *map(row_ids, nested)]
        yield dense(shape, items, default, by_ids, ["FIRST_DIM_SIZE"] + ["VALUE_ROWIDS"] * rank)
    x, zero, splits = values(rng, (4, 2)), np.float32(0), i64([0, 1, 4])
    yield dense(i64(-1), x, zero, [i64([0, 2]), i64([0, 0, 1, 1])], ["ROW_SPLITS", "VALUE_ROWIDS"])
    yield dense(i64([2, 2]), x, zero, [splits]).fails()
    yield dense(i64([2, 2, 3]), x, zero, [splits]).fails()
    yield dense(i64([-2, 2, 2]), x, zero, [splits]).fails()
    yield dense(i64(-1), x, values(rng, (3,)), [splits]).fails()
    yield dense(i64(-1), x, x, [splits]).fails()
    yield dense(i64(-1), x, zero, [i64([1, 2, 4])]).fails()
    ids = ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]
    yield dense(i64(-1), x, zero, [i64(2), i64([0, 0, 1, 2])], ids).fails()


@cases
def ranges(rng):
    def ranged(starts, limits, deltas, dtype="int32", **rest):
        bounds = {"starts": starts, "limits": limits, "deltas": deltas}
        return call("RaggedRange", **{k: np.array(v, dtype) for k, v in bounds.items()}, **rest)

    for dtype in ("int32", "int64", "float32", "float64"):
        yield ranged([0, 5, 9, 2, 3], [4, 5, 1, -7, 0], [1, 1, -3, -2, 1], dtype)
        yield ranged(0, [3, 0, 2], 1, dtype, Tsplits="int32")
        yield ranged(2, 9, 3, dtype)
        yield ranged([], 9, 3, dtype)
    yield ranged([0.5, 1], 2.05, [0.3, 0.1], "float32")
    yield ranged(1, 2, 0).fails()
    yield ranged([1], [2, 3], 1).fails()
    yield ranged([[1]], 2, 1).fails()


@cases
def gathering(rng):
    def gather(nested, items, indices):
        return call(
            "RaggedGather",
            params_nested_splits=nested,
            params_dense_values=items,
            indices=indices,
            OUTPUT_RAGGED_RANK=len(nested) + indices.ndim - 1,
        )

    for at, shape in enumerate([(3,), (0,), (2, 3), (2, 0), (2, 1, 2), ()] * 2):
        dtype, index = ("float32", "string", "int64")[at % 3], INDICES[at % 2]
        nested, items = ragged(rng, 4, 1 + at // 5, (2,) * (at % 2), dtype, index)
        yield gather(nested, items, np.asarray(rng.integers(0, 4, shape), INDICES[at // 6]))
        yield call("RaggedTensorToSparse", rt_nested_splits=nested, rt_dense_values=items)
    x = values(rng, (3,))
    yield call("RaggedTensorToSparse", rt_nested_splits=[i64([0])], rt_dense_values=x[:0])
    yield call("RaggedTensorToSparse", rt_nested_splits=[i64([0, 2])], rt_dense_values=x).fails()
    yield gather([i64([0, 1, 3])], x, i32([2])).fails()
    yield gather([i64([0, 1, 3])], x, i32([-1])).fails()
    yield gather([i64([0, 1, 4])], x, i32([0])).fails()
    yield gather([i64([0, 3, 1])], x, i32([0])).fails()


@cases
def counting_and_filling(rng):
    def count(splits, items, size, weights, **rest):
        return call(
            "RaggedBincount", splits=splits, values=items, size=size, weights=weights, **rest
        )

    def fill(rows, items, nrows, default):
        return call(
            "RaggedFillEmptyRows",
            value_rowids=i64(rows),
            values=items,
            nrows=i64(nrows),
            default_value=default,
        )

    splits, items = i64([0, 3, 3, 7]), i32([1, 1, 4, 0, 2, 2, 9])
    for dtype in ("int32", "int64", "float32", "float64"):
        yield count(splits, items, i32(5), values(rng, (7,), dtype))
        yield count(splits, i64(items), i64(3), values(rng, (0,), dtype))
        yield count(splits, items, i32(5), values(rng, (0,), dtype), binary_output=True)
    yield count(splits, -items, i32(5), i32([])).fails()
    yield count(splits, items, i32(-1), i32([])).fails()
    yield count(splits[:3], items, i32(5), i32([])).fails()
    for dtype in ("float32", "string"):
        for rows in ([], [0, 1, 2, 3], [1, 1, 3], [3, 0, 3]):
            yield fill(rows, values(rng, len(rows), dtype), 4, values(rng, (), dtype))
    yield fill([4], i32([1]), 4, i32(0)).fails()


def decoded(variant, inner, outer, dtype="float32", **rest):
    ranks = {"input_ragged_rank": inner, "output_ragged_rank": outer}
    return call("RaggedTensorFromVariant", encoded_ragged=variant, Tvalues=dtype, **ranks, **rest)


def encoded(nested, items, batched):
    arguments = {"rt_nested_splits": nested, "rt_dense_values": items, "batched_input": batched}
    return call("RaggedTensorToVariant", **arguments)[0]


@cases
def variants(rng):
    scalars = {"element_shape": i32([]), "element_dtype": "variant"}
    for at in range(9):
        dtype, rank, index = ("float32", "string", "int64")[at // 3], at % 3, INDICES[at % 2]
        nested, items = ragged(rng, 4, rank, (2,) * (at % 2), dtype, index)
        single, rows = encoded(nested, items, False), encoded(nested, items, True)
        yield decoded(single, rank, rank, dtype, Tsplits=index if rank else "int64")
        yield decoded(rows, max(rank - 1, -1), rank, dtype, Tsplits=index if rank else "int64")
        yield call("Shape", input=rows, out_type=index)
        yield call("Shape", input=single)
        listed = call("TensorListFromTensor", tensor=rows, element_shape=i32([]))[0]
        if rank and index == "int64":
            row = call("TensorListGetItem", input_handle=listed, index=i32(2), **scalars)[0]
            yield decoded(row, rank - 1, rank - 1, dtype)
            for picks, inner in [(i32(3), rank - 1), (i64([3, 0, 3]), rank)]:
                picked = call("GatherV2", params=rows, indices=picks, axis=i32(0))[0]
                yield decoded(picked, rank - 1, inner, dtype)
            longer = call("TensorListPushBack", input_handle=listed, tensor=row)[0]
            yield decoded(
                call("TensorListStack", input_handle=longer, **scalars)[0], -1, rank, dtype
            )
    x = values(rng, (3,))
    yield decoded(encoded([i64([0])], x[:0], True), 0, 1)
    yield decoded(encoded([i64([0, 1, 3])], x, True), 0, 1, "int32").fails()
    yield decoded(encoded([i64([0, 1, 3])], x, False), 2, 2).fails()
    yield decoded(encoded([i64([0, 1, 4])], x, True), 0, 1).fails()


@cases
def crossing(rng):
    def cross(order, dtypes, out, rows=3, **hashing):
        index = INDICES[len(order) % 2]  # TensorFlow crashes on splits of different dtypes.
        kinds = {kind: [t for k, t in zip(order, dtypes) if k == kind] for kind in "RSD"}
        lists = [ragged(rng, rows, 1, (), dtype, index) for dtype in kinds["R"]]
        return call(
            "RaggedCross",
            ragged_values=[items for _, items in lists],
            ragged_row_splits=[splits for (splits,), _ in lists],
            sparse_indices=[i64([[0, 0], [0, 3], [2, 1]]) for _ in kinds["S"]],
            sparse_values=[values(rng, 3, dtype) for dtype in kinds["S"]],
            sparse_shape=[i64([3, 4]) for _ in kinds["S"]],
            dense_inputs=[values(rng, (3, 2), dtype) for dtype in kinds["D"]],
            input_order=order,
            hashed_output=out == "int64",
            out_values_type=out,
            out_row_splits_type=index,
            **{"num_buckets": 0, "hash_key": 0xDECAFCAFFE} | hashing,
        )

    for order in ("R", "RR", "DRS", "SDRD"):
        for dtypes in (["string", "int64"] * 2, ["int64", "string"] * 2):
            yield cross(order, dtypes, "string")
            yield cross(order, dtypes, "int64")
            yield cross(order, dtypes, "int64", num_buckets=100, hash_key=-5)
    yield cross("RD", ["int64"] * 2, "int64", rows=2).fails()
