import itertools

import numpy as np

from oracle.calls import INDICES, call, cases, values

REALS = ("float32", "float16", "bfloat16", "float64", "int8", "uint16", "int64")
i32, i64, f32 = np.int32, np.int64, np.float32
UPDATES = ("TensorScatterAdd", "TensorScatterSub", "TensorScatterMin", "TensorScatterMax")


@cases
def gathering(rng):
    for dtype, depth in zip(("float32", "string", "bool", "complex64"), (1, 3, 2, 0)):
        x = values(rng, (2, 3, 2), dtype)
        yield call("GatherNd", params=x, indices=rng.integers(0, 2, (2, 3, depth)))
        yield call("GatherNd", params=x, indices=i32(rng.integers(0, 2, depth)))
    x, bad = values(rng, (2, 3)), i32([[0, 3], [1, 1], [-1, 0]])
    yield call("GatherNd", params=x, indices=bad[:0])
    yield call("GatherNd", params=x[:0], indices=bad[:0])
    yield call("GatherNd", params=x, indices=bad, bad_indices_policy="IGNORE")
    for indices in (bad[:1], bad[2:], i32([0, 0, 0]), i32(0)):
        yield call("GatherNd", params=x, indices=indices).fails()
    yield call("GatherNd", params=x[:0], indices=i32([[0]])).fails()


@cases
def scattering(rng):
    for dtype in (*REALS, "complex64", "bool"):
        x, indices = values(rng, (2, 3, 2), dtype), rng.integers(0, 2, (2, 3, rng.integers(1, 4)))
        given = {
            "indices": indices,
            "updates": values(rng, (2, 3, *x.shape[indices.shape[-1] :]), dtype),
        }
        yield call("ScatterNd", shape=i64(x.shape), **given)
        for op in UPDATES[: {"complex64": 2, "bool": 0}.get(dtype)]:
            yield call(op, tensor=x, **given)
    x, bad, three = values(rng, (2, 3)), i32([[0, 3], [1, 1], [-1, 0]]), f32([1, 2, 3])
    yield call("ScatterNdNonAliasingAdd", input=x, indices=i32([[1], [1]]), updates=x)
    for op, first in (("ScatterNd", {"shape": i32([2, 3])}), ("TensorScatterAdd", {"tensor": x})):
        yield call(op, **first, indices=bad[:0], updates=three[:0])
        yield call(op, **first, indices=bad, updates=three, bad_indices_policy="IGNORE")
        yield call(op, **first, indices=bad[:1], updates=three[:1]).fails()
        yield call(op, **first, indices=bad[2:], updates=three[:1]).fails()
        yield call(op, **first, indices=bad[1:2], updates=three).fails()
        yield call(op, **first, indices=i32([1, 0]), updates=x).fails()
    yield call("ScatterNd", shape=i32([0, 3]), indices=bad[:0], updates=three[:0])
    yield call("ScatterNd", shape=i32([0, 3]), indices=bad, updates=three).fails()
    for op in ("InplaceUpdate", "InplaceAdd", "InplaceSub"):
        yield call(op, x=x, i=i32([1, -1, 4]), v=values(rng, (3, 3)))
        yield call(op, x=x, i=i32([1]), v=x).fails()


@cases
def partitions(rng):
    for dtype in ("float32", "string", "int64"):
        x = values(rng, (2, 3, 2), dtype)
        for shape in ((), (2, 3), (2, 3, 2)):
            chosen = np.asarray(rng.integers(0, 3, shape), "int32")
            yield call("DynamicPartition", data=x, partitions=chosen, num_partitions=4)
        indices = [i32([[0, 5, 2], [3, 1, 6]]), i32(4), i32([])]
        for op in ("DynamicStitch", "ParallelDynamicStitch"):
            yield call(op, indices=indices, data=[x, x[0, 0], x[0, :0]])
    x = values(rng, (2, 3))
    yield call("DynamicPartition", data=x[:0], partitions=i32([]), num_partitions=1)
    for chosen in ([0, 2], [0, -1], [0]):
        yield call("DynamicPartition", data=x, partitions=i32(chosen), num_partitions=2).fails()
    yield call("DynamicStitch", indices=[i32([0, 1]), i32([1, 1])], data=[x, -x])
    yield call("DynamicStitch", indices=[i32([])], data=[x[:0]])
    yield call("DynamicStitch", indices=[i32([0, -1])], data=[x]).fails()
    yield call("DynamicStitch", indices=[i32([0])], data=[x]).fails()
    yield call("DynamicStitch", indices=[i32([0, 1]), i32(2)], data=[x, x[0, :2]]).fails()


@cases
def segments(rng):
    for name in ("Sum", "Prod", "Min", "Max", "Mean"):
        op = "Segment" + name
        for dtype in (*REALS, *["complex64"] * (name not in ("Min", "Max"))):
            x = values(rng, (6, 2), dtype)
            yield call(op, data=x, segment_ids=np.array([1, 1, 1, 2, 4, 4], rng.choice(INDICES)))
            if name != "Mean":
                ids = rng.integers(-1, 3, x.shape[: rng.integers(3)])
                yield call(
                    "Unsorted" + op, data=x, segment_ids=np.asarray(ids), num_segments=i32(4)
                )
        for dtype in ("float32", "int32") * (name != "Mean"):
            x, ids = values(rng, (4, 2), dtype), i32([0, 0, 2, 2])
            yield call(op + "V2", data=x, segment_ids=ids, num_segments=i32(4))
        # A NaN comes last. TensorFlow's minimum and maximum lose one that a number follows.
        x = f32([1, np.nan, 3, 2, np.inf, -np.inf])
        yield call(op, data=x, segment_ids=i32([0, 0, 1, 1, 2, 3]))
        yield call(op, data=x[:0], segment_ids=i32([]))
        if name != "Mean":
            yield call(
                "Unsorted" + op, data=x, segment_ids=i32([0, 0, 1, 1, 2, 3]), num_segments=i32(4)
            )
    x = values(rng, (3, 2))
    yield call("SegmentSum", data=x[:, :0], segment_ids=i32([0, 0, 2]))
    for ids in ([0, 2, 1], [-1, 0, 0], [0, 1], [[0, 0, 0]]):
        yield call("SegmentSum", data=x, segment_ids=i32(ids)).fails()
    yield call("UnsortedSegmentMax", data=x[:0], segment_ids=i32([]), num_segments=i64(2))
    for ids, count in (([0, 2, 1], 2), ([0, 1], 2), ([-1, -1, -1], -1)):
        yield call(
            "UnsortedSegmentSum", data=x, segment_ids=i32(ids), num_segments=i32(count)
        ).fails()


@cases
def sparse_segments(rng):
    picks = {"indices": i32([3, 0, 3, 1, 3]), "segment_ids": i64([1, 1, 1, 3, 3])}
    none = {"indices": i64([]), "segment_ids": i32([])}
    for name in ("Sum", "Mean", "SqrtN"):
        op = "SparseSegment" + name
        for dtype, given in (("float32", picks), ("bfloat16", picks), ("float64", none)):
            x = values(rng, (4, 2), dtype)
            yield call(op, data=x, **given)
            yield call(op + "WithNumSegments", data=x, **given, num_segments=i32(6))
            if given is picks:  # With no indices, TensorFlow leaves this output uninitialised.
                yield call(op + "Grad", grad=x, **given, output_dim0=i32(5))
            yield call(op + "GradV2", grad=x, **given, dense_output_dim0=i32(5))
    yield call("SparseSegmentSum", data=values(rng, (4,), "int32"), **picks)
    yield call("SparseSegmentSumWithNumSegments", data=x, **picks, num_segments=i32(3)).fails()
    yield call("SparseSegmentMeanGrad", grad=x, **picks, output_dim0=i32(3)).fails()
    yield call("SparseSegmentMeanGrad", grad=x[:3], **picks, output_dim0=i32(5)).fails()
    for indices, ids in (([4], [0]), ([-1], [0]), ([0, 0], [1, 0]), ([0], [-1]), ([0], [0, 0])):
        yield call("SparseSegmentMean", data=x, indices=i32(indices), segment_ids=i32(ids)).fails()


@cases
def bins(rng):
    for dtype, shape in zip(("float32", "float64", "int32", "int64"), ((9,), (3, 5), (0,), (2, 4))):
        x = i32(rng.integers(0, 6, shape))
        for weights in (values(rng, shape, dtype), np.zeros(0, dtype)):
            yield call("Bincount", arr=x, size=i32(4), weights=weights)
            yield call("DenseBincount", input=i64(x), size=i64(4), weights=weights)
        yield call("DenseBincount", input=x, size=i32(7), weights=weights, binary_output=True)
    yield call("Bincount", arr=x, size=i32(0), weights=f32([]))
    for x, size, weights in (([1, -1], 2, []), ([1], -1, []), ([1, 1], 2, [1, 2, 3])):
        yield call("Bincount", arr=i32(x), size=i32(size), weights=f32(weights)).fails()
        yield call("DenseBincount", input=i32(x), size=i32(size), weights=f32(weights)).fails()

    def histogram(x, span, count, **rest):
        span = np.array(span, x.dtype)
        return call("HistogramFixedWidth", values=x, value_range=span, nbins=i32(count), **rest)

    edges = np.arange(-300, 300) / 100
    for dtype, (span, count) in itertools.product(
        ("float32", "float64"), (([-1.1, 2.3], 34), ([0.1, 0.7], 6))
    ):
        yield histogram(edges.astype(dtype), span, count)
    yield histogram(values(rng, (5, 9), "int32"), [-5, 7], 5, dtype="int64")
    yield histogram(f32([np.inf, -np.inf]), [0, 1], 3)
    yield histogram(f32([]), [0, 1], 3)
    yield histogram(f32([np.nan]), [0, 1], 3).fails()
    yield histogram(f32([0]), [1, 1], 3).fails()
    yield histogram(f32([0]), [0, 1], 0).fails()
