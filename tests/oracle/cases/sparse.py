import numpy as np

from oracle.calls import call, cases, strings, values

i32, i64, SEVEN = np.int32, np.int64, np.float32(7)
ANY = ("float32", "int64", "string", "bool", "complex64")
NUMBERS = ("float32", "float64", "int32", "complex64")
FORMS = (((5, 4), 0.4), ((3, 2, 4), 0.5), ((7,), 0.5), ((3, 4), 0))


def sparse(rng, shape, share=0.5, dtype="float32", shuffled=False):
    indices = np.argwhere(rng.random(shape) < share)
    indices = rng.permutation(indices) if shuffled else indices
    return indices, values(rng, len(indices), dtype), i64(shape)


def named(tensor, prefix="", shape="shape"):
    return dict(zip((f"{prefix}indices", f"{prefix}values", prefix + shape), tensor))


def to_dense(indices, entries, shape, default=SEVEN, **attributes):
    return call(
        "SparseToDense", sparse_indices=indices, output_shape=shape, sparse_values=entries,
        default_value=default, **attributes,
    )  # fmt: skip


@cases
def densifying(rng):
    for dtype in ANY:
        for form in FORMS:
            default = values(rng, (), dtype)
            yield to_dense(*sparse(rng, *form, dtype), default)
            mixed = named(sparse(rng, *form, dtype, shuffled=True), shape="dense_shape")
            yield call("SparseFillEmptyRows", **mixed, default_value=default)
    one, two = np.float32(1), np.float32([1, 2])
    yield to_dense(i32(2), one, i32([4]))
    yield to_dense(i32([0, 3]), one, i32([4]))
    yield to_dense(i64([[1, 0], [0, 1]]), two, i64([2, 2]), validate_indices=False)
    yield to_dense(i64([1, 1]), two, i64([2]), validate_indices=False)
    yield to_dense(i64([0, 1]), strings(b"a\0"), i64([3]), strings(b"\0"))
    for indices in (
        [[1, 0], [0, 1]],
        [[1, 0], [1, 0]],
        [[0, 0], [0, 2]],
        [[-1, 0], [0, 1]],
        [0, 1],
    ):
        yield to_dense(i64(indices), two, i64([2, 2])).fails()
    yield to_dense(i64([0]), two, i64([2])).fails()
    outside = {"indices": i64([[0, 0], [2, 0]]), "values": two, "default_value": one}
    yield call("SparseFillEmptyRows", **outside, dense_shape=i64([2, 2])).fails()
    yield call("SparseFillEmptyRows", **outside, dense_shape=i64([4, 1 << 60]))
    for moved in ([3, 0], [], [0, 1, 2, 3]):
        yield call(
            "SparseFillEmptyRowsGrad", reverse_index_map=i64(moved), grad_values=values(rng, 4)
        )
    yield call("SparseFillEmptyRowsGrad", reverse_index_map=i64([2]), grad_values=two).fails()


@cases
def moving(rng):
    for dtype in ANY[:3]:
        for shape, share in FORMS:
            yield call("SparseReorder", **named(sparse(rng, shape, share, dtype, True), "input_"))
            x = named(sparse(rng, shape, share, dtype))
            start, size = rng.integers(0, 3, len(shape)), rng.integers(1, 6, len(shape))
            yield call("SparseSlice", **x, start=start, size=size)
            for axis, count in ((0, 2), (-1, 3)):
                yield call("SparseSplit", split_dim=i64(axis), **x, num_split=count)
                parts = list(
                    map(list, zip(*(sparse(rng, shape, 0.4, dtype) for _ in range(count))))
                )
                yield call("SparseConcat", **named(parts, shape="shapes"), concat_dim=axis)
    yield call("SparseSlice", **x, start=i64([9, 0]), size=i64([1, 0]))
    yield call("SparseSlice", **x, start=i64([0]), size=i64([1])).fails()
    yield call("SparseSplit", split_dim=i64(0), **x, num_split=4).fails()
    yield call("SparseSplit", split_dim=i64(2), **x, num_split=1).fails()
    parts = named(map(list, zip(sparse(rng, (2, 3)), sparse(rng, (4, 3)))), shape="shapes")
    yield call("SparseConcat", **parts, concat_dim=0)
    yield call("SparseConcat", **parts, concat_dim=1).fails()
    indices, _, shape = sparse(rng, (4, 6))
    kept = indices[(indices >= (1, 2)).all(1)] - (1, 2)
    yield call(
        "SparseSliceGrad", backprop_val_grad=values(rng, len(kept)), input_indices=indices,
        input_start=i64([1, 2]), output_indices=kept,
    )  # fmt: skip

    def reshape(new, indices=indices, shape=shape):
        inputs = {"input_indices": indices, "input_shape": i64(shape), "new_shape": i64(new)}
        return call("SparseReshape", **inputs)

    yield from map(reshape, ([24], [-1], [2, -1, 3], [1, 4, 6]))
    yield from (reshape(new).fails() for new in ([25], [-1, -1], [5, -1], [0, -1], [-2, -12]))
    yield reshape([-1, 1 << 20], shape=[4, 1 << 50])
    yield reshape([3, -1], indices[:0], [0, 6])


@cases
def products(rng):
    def multiply(a, b, **attributes):
        return call("SparseTensorDenseMatMul", **named(a, "a_"), b=b, **attributes)

    for dtype in (*NUMBERS, "float16"):
        for flip_a, flip_b in np.ndindex(2, 2):
            a = sparse(rng, (5, 4) if flip_a else (4, 5), 0.4, dtype, shuffled=True)
            b = values(rng, (3, 5) if flip_b else (5, 3), dtype)
            yield multiply(a, b, adjoint_a=bool(flip_a), adjoint_b=bool(flip_b))
    b, (indices, entries, shape) = values(rng, (3, 2)), sparse(rng, (2, 3), 1)
    yield multiply(sparse(rng, (2, 3), 0), b)
    yield multiply((i32(indices) // 2, entries, shape), b)
    yield multiply((indices, entries, shape), b[:, :0])
    yield multiply((indices + 1, entries, shape), b).fails()
    yield multiply((indices, entries, shape), b.T).fails()


@cases
def arithmetic(rng):
    for dtype in NUMBERS:
        for shape, share in FORMS:
            a, b = sparse(rng, shape, share, dtype), sparse(rng, shape, 0.6, dtype)
            both = named(a, "a_") | named(b, "b_")
            yield call("SparseAdd", **both, thresh=abs(np.ones((), dtype)))
            yield call("SparseTensorDenseAdd", **named(a, "a_"), b=values(rng, shape, dtype))
            if dtype == "complex64":
                continue
            yield from (call(f"SparseSparse{name}", **both) for name in ("Maximum", "Minimum"))
            for name, sizes in (("Add", shape), ("Mul", (*shape[:-1], 1)), ("Div", shape[1:])):
                dense = values(rng, sizes, dtype)
                dense[dense == 0] = 2
                yield call(f"SparseDenseCwise{name}", **named(a, "sp_"), dense=dense)
    a, b, other = sparse(rng, (4, 3)), sparse(rng, (4, 3)), sparse(rng, (3, 4))
    sums = np.unique(np.concatenate([a[0], b[0]]), axis=0)[1:]
    yield call(
        "SparseAddGrad", backprop_val_grad=values(rng, len(sums)), a_indices=a[0], b_indices=b[0],
        sum_indices=sums,
    )  # fmt: skip
    yield call("SparseAdd", **named(a, "a_"), **named(other, "b_"), thresh=np.float32(0)).fails()
    yield call("SparseTensorDenseAdd", **named(a, "a_"), b=values(rng, (3,))).fails()
    for sizes in ((2,), (2, 4, 3)):
        yield call("SparseDenseCwiseMul", **named(a, "sp_"), dense=values(rng, sizes)).fails()


@cases
def reductions(rng):
    for name in ("Sum", "Max", "SumSparse", "MaxSparse"):
        op = f"SparseReduce{name}"
        for dtype, share in (("float32", 0.4), ("int32", 0.7), ("float64", 0)):
            x = named(sparse(rng, (3, 4, 2), share, dtype, shuffled=True), "input_")
            for axes, keep in ((1, False), ([-1, 0], True), ([0, 1, 2], False), ([], False)):
                yield call(op, **x, reduction_axes=i32(axes), keep_dims=keep)
        yield call(op, **x, reduction_axes=i32([3])).fails()
    for dtype in ("float32", "float64"):
        for form in (*FORMS[:2], FORMS[3]):
            yield call("SparseSoftmax", **named(sparse(rng, *form, dtype, True), "sp_"))
    yield call("SparseSoftmax", **named(sparse(rng, (4,)), "sp_")).fails()


@cases
def sets(rng):
    for dtype in ("int32", "uint8", "string"):
        for shape, share in (((3, 5), 0.7), ((2, 2, 6), 0.5), ((2, 3), 0)):
            a, b = sparse(rng, shape, share, dtype), sparse(rng, (*shape[:-1], 8), 0.6, dtype)
            x, y = values(rng, shape, dtype), values(rng, (*shape[:-1], 7), dtype)
            yield call("SetSize", **named(a, "set_"))
            for operation in ("a-b", "b-a", "intersection", "union"):
                second = named(b, "set2_") | {"set_operation": operation}
                yield call("DenseToDenseSetOperation", set1=x, set2=y, set_operation=operation)
                yield call("DenseToSparseSetOperation", set1=x, **second)
                yield call("SparseToSparseSetOperation", **named(a, "set1_"), **second)
    for first, second in ((x[0], y[0]), (x[:1], y)):
        yield call("DenseToDenseSetOperation", set1=first, set2=second, set_operation="a-b").fails()
    yield call("SetSize", **named((b[0][::-1], *b[1:]), "set_")).fails()


@cases
def counting(rng):
    options = ({}, {"minlength": 12}, {"maxlength": 4}, {"maxlength": 20}, {"binary_output": True})
    for shape in ((12,), (3, 6)):
        for dtype, weighted in (("float32", True), ("int64", False)):
            indices, entries, size = sparse(rng, shape, 0.7, "int64")
            x = named((indices, abs(entries), size), shape="dense_shape")
            x["weights"] = values(rng, len(entries) * weighted, dtype)
            for binary in {False, not weighted}:
                yield call("SparseBincount", **x, size=i64(6), binary_output=binary)
            for chosen in options:
                chosen = {"binary_output": False} | chosen
                yield call("SparseCountSparseOutput", **x, **chosen)
                dense = i32(rng.integers(0, 8, shape))
                weights = values(rng, shape if weighted else 0, dtype)
                yield call("DenseCountSparseOutput", values=dense, weights=weights, **chosen)
                yield call(
                    "RaggedCountSparseOutput", splits=i64([0, 5, 5, dense.size]),
                    values=dense.ravel(), weights=weights.ravel(), **chosen,
                )  # fmt: skip
    yield call("DenseCountSparseOutput", values=dense[:, :0], weights=weights, **chosen)
    yield call("DenseCountSparseOutput", values=-dense, weights=weights, **chosen).fails()
    yield call("SparseBincount", **x, size=i64(-1)).fails()


@cases
def crosses(rng):
    def columns(sparse_dtypes, dense_dtypes, share=0.6):
        parts = [sparse(rng, (4, 3), share, dtype) for dtype in sparse_dtypes]
        lists = [[part[at] for part in parts] for at in range(3)]
        dense = [values(rng, (4, 2), dtype) for dtype in dense_dtypes]
        return named(lists, shape="shapes") | {"dense_inputs": dense}

    text = {"hashed_output": False, "out_type": "string", "internal_type": "string"}
    text |= {"num_buckets": 0, "hash_key": 0}
    hashed = {"hashed_output": True, "out_type": "int64", "internal_type": "int64"}
    for x in (
        columns(["string", "int64"], []),
        columns(["int64"], ["string"]),
        columns([], ["string", "int64", "string"]),
        columns(["string"], ["string"], 0),
    ):
        if all(each.dtype == object for each in x["values"] + x["dense_inputs"]):
            yield call("SparseCross", **x, **text)
        yield call("SparseCrossV2", **x, sep=strings("-"))
        for buckets in (0, 100):
            yield call("SparseCross", **x, **hashed, num_buckets=buckets, hash_key=0xDECAFCAFFE)
            # The strong hash of a dense number crashes TensorFlow.
            for strong in {False, all(dense.dtype == object for dense in x["dense_inputs"])}:
                salted = {"strong_hash": np.bool_(strong), "salt": i64([137, -5])}
                yield call("SparseCrossHashed", **x, num_buckets=i64(buckets), **salted)
    yield call(
        "SparseCross", **x | {"dense_inputs": [values(rng, (3, 1), "string")]}, **text
    ).fails()
