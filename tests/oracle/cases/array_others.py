"""The array ops that are written with numpy."""

import itertools

import numpy as np

from oracle.calls import FLOATS, INDICES, call, cases, values
from oracle.cases.array_layout import bounds, random_slice

SOME = ("float32", "bfloat16", "int64", "bool", "complex64", "string")
i32, i64, f32 = np.int32, np.int64, np.float32


def known(x):
    """TensorFlow builds some ops only if it knows an input's shape."""
    return call("EnsureShape", input=x, shape=x.shape)[0]


@cases
def shapes(rng):
    for x in (values(rng, (2, 0, 3), "string"), f32(1), values(rng, (2, 3), "complex128")):
        yield call("Shape", input=x, out_type="int64")
        yield call("ShapeN", input=[x, x[None]])
        yield call("Size", input=x)
        yield call("Rank", input=x)
    for before, after in (
        ((2, 3), [-1]),
        ((2, 3), [3, -1, 1]),
        ((1,), []),
        ((0, 6), [-1, 2]),
        ((0, 6), [0, -1, 2]),
        ((2,), 2),
    ):
        yield call("Reshape", tensor=values(rng, before, "string"), shape=i32(after))
    x = values(rng, (1, 3, 1))
    for shape in ([2, -1], [-1, -1], [4], [-3, -1], [0, -1], [[3]]):
        yield call("Reshape", tensor=x, shape=i64(shape)).fails()
    for axis in (0, -1, [3], -4):
        yield call("ExpandDims", input=x, dim=i32(axis))
    yield call("ExpandDims", input=x, dim=i32(4)).fails()
    for axes in ([], [0], [-1, 2]):
        yield call("Squeeze", input=x, squeeze_dims=axes)
    yield call("Squeeze", input=x, squeeze_dims=[1]).fails()
    for s0, s1 in (([2, 1, 3], [4, 1]), ([], []), ([0], [2, 1])):
        yield call("BroadcastArgs", s0=i64(s0), s1=i64(s1))
    yield call("BroadcastArgs", s0=i32([2]), s1=i32([3])).fails()
    yield call("ConcatOffset", concat_dim=i32(-1), shape=list(i32([[2, 3], [2, 0], [2, 5]])))
    yield call("ConcatOffset", concat_dim=i32(0), shape=list(i32([[2, 3], [2, 4]]))).fails()
    for order in (rng.permutation(6), i32([])):
        yield call("InvertPermutation", x=order)
    for order in ([0, 0], [1, 2], [-1, 0]):
        yield call("InvertPermutation", x=i32(order)).fails()
    yield call("UnravelIndex", indices=i32([0, 23, 7]), dims=i32([2, 3, 4]))
    yield call("UnravelIndex", indices=i64(5), dims=i64([2, 3]))
    yield call("UnravelIndex", indices=i32(6), dims=i32([2, 3])).fails()
    yield call("UnravelIndex", indices=i32(0), dims=i32([2, 0])).fails()
    for formats in ({}, {"src_format": "NCDHW", "dst_format": "WDHNC"}):
        rank = 5 if formats else 4
        yield call("DataFormatDimMap", x=i32([[0, 1, 2], [3, -1, -4]]), **formats)
        for shape in ((rank,), (rank, 2), (rank - 2,)):
            yield call("DataFormatVecPermute", x=values(rng, shape, "int32"), **formats)
    yield call("DataFormatVecPermute", x=i32([1, 2, 3])).fails()


@cases
def filling(rng):
    for dtype in SOME:
        x, on, off = values(rng, (2, 1), dtype), values(rng, (), dtype), values(rng, (), dtype)
        yield call("Fill", dims=i32([2, 3]), value=on)
        yield call("ZerosLike", x=x)
        yield call("Tile", input=x, multiples=i64([2, 3]))
        yield call("BroadcastTo", input=x, shape=i32([2, 2, 3]))
        yield call("OneHot", indices=i32([2, -1, 3, 0]), depth=i32(3), on_value=on, off_value=off)
    x = values(rng, (2, 1))
    for dtype in ("float16", "bool", "complex64"):
        yield call("OnesLike", x=values(rng, (2,), dtype))
    for dtype in ("float32", "string"):
        yield call("Empty", shape=i32([2, 1]), dtype=dtype, init=True)
    for dims in ([], [0, 2], 3):
        yield call("Fill", dims=i64(dims), value=f32([2]))
    yield call("Fill", dims=i32([-1]), value=f32(2)).fails()
    yield call("Fill", dims=i32([2]), value=f32([1, 2])).fails()
    yield call("Tile", input=x, multiples=i32([0, 2]))
    yield call("Tile", input=values(rng, (), "string"), multiples=i32([]))
    yield call("Tile", input=x, multiples=i32([2])).fails()
    yield call("Tile", input=x, multiples=i32([-1, 1])).fails()
    yield call("BroadcastTo", input=x, shape=i64([2, 0]))
    yield call("BroadcastTo", input=x, shape=i32([3, 1])).fails()
    yield call("BroadcastTo", input=x, shape=i32([2])).fails()
    hot = {"on_value": f32(5), "off_value": f32(-1)}
    for axis in (0, 1, 2):
        yield call("OneHot", indices=np.uint8([[0, 255], [3, 1]]), depth=i32(300), axis=axis, **hot)
    yield call("OneHot", indices=i64(1), depth=i32(2), **hot)
    yield call("OneHot", indices=i64([1]), depth=i32(0), **hot)
    yield call("OneHot", indices=i64([1]), depth=i32(-1), **hot).fails()
    yield call("OneHot", indices=i64([1]), depth=i32(2), axis=2, **hot).fails()
    for dtype, count in itertools.product((f32, np.float64), (1, 2, 50)):
        yield call("LinSpace", start=dtype(0.3), stop=dtype(-7), num=i32(count))
    yield call("LinSpace", start=f32(0), stop=f32(1), num=i64(0)).fails()


@cases
def cutting(rng):
    for dtype in SOME:
        x = values(rng, (2, 4), dtype)
        yield call("Slice", input=x, begin=i32([1, 1]), size=i32([-1, 2]))
        yield call("Pack", values=[x[0, 0, ...], x[1, 1, ...]])
        yield call("Unpack", value=x[0], num=4)
        yield call("Split", split_dim=i32(-1), value=x, num_split=2)
    x = values(rng, (2, 4))
    yield call("Slice", input=x, begin=i64([2, 0]), size=i64([0, -1]))
    yield call("Slice", input=f32(1), begin=i32([]), size=i32([]))
    for begin, size in (([0, 3], [1, 2]), ([-1, 0], [1, 1]), ([0, 0], [-2, 1]), ([0], [1])):
        yield call("Slice", input=x, begin=i32(begin), size=i32(size)).fails()
    for axis in (0, 1, -1):
        yield call("Pack", values=[x, -x, 2 * x], axis=axis)
        yield call("Unpack", value=x, num=x.shape[axis], axis=axis)
        yield call("Concat", concat_dim=i32(axis), values=[x, -x])
    yield call("Pack", values=[x])
    yield call("ParallelConcat", values=[known(x[1:]), known(x[:1])], shape=x.shape)
    yield call("Unpack", value=x[:1], num=1)
    yield call("Pack", values=[x, x[:1]]).fails()
    yield call("Pack", values=[x, x], axis=3).fails()
    yield call("Unpack", value=x, num=3).fails()
    yield call("Split", split_dim=i32(0), value=x[:0], num_split=3)
    yield call("Split", split_dim=i32(1), value=x, num_split=3).fails()
    for sizes in ([1, 0, 3], [1, -1], [4], [4, -1], [1, 2], [-1, -1], [5, -1], [-2, 6]):
        case = call(
            "SplitV", value=x, size_splits=i64(sizes), split_dim=i32(1), num_split=len(sizes)
        )
        yield case.fails() if sizes in ([1, 2], [-1, -1], [5, -1], [-2, 6]) else case


@cases
def writing_slices(rng):
    for dtype in SOME * 3:
        x = values(rng, rng.integers(2, 5, rng.integers(1, 5)), dtype)
        given = random_slice(rng, x.ndim)
        part = call("StridedSlice", input=x, **given)[0]
        shape = np.array(x.shape, given["begin"].dtype)
        yield call("StridedSliceGrad", shape=shape, dy=part, **given)
        yield call("TensorStridedSliceUpdate", input=values(rng, shape, dtype), value=part, **given)
    x, rows = values(rng, (3, 4)), bounds([0], [2], [1])
    for shape in ((), (4,), (2, 1), (1, 2, 4)):
        yield call("TensorStridedSliceUpdate", input=x, value=values(rng, shape), **rows)
    yield call("TensorStridedSliceUpdate", input=x, value=x, **rows).fails()
    yield call("StridedSliceGrad", shape=i32([3, 4]), dy=x[0], **rows).fails()
    outside = bounds([3], [4], [1], shrink_axis_mask=1)
    yield call("TensorStridedSliceUpdate", input=x, value=x[0], **outside).fails()


@cases
def reversing(rng):
    for dtype in SOME:
        x = values(rng, (3, 2, 4), dtype)
        yield call("ConjugateTranspose", x=x, perm=i32([2, 0, 1]))
        yield call("ReverseV2", tensor=x, axis=i32([0, -1]))
        if dtype != "string":
            yield call("ReverseSequence", input=x, seq_lengths=i64([0, 4, 3]), seq_dim=2)
    x = values(rng, (3, 2, 4))
    yield call("Reverse", tensor=x, dims=np.array([True, False, True]))
    yield call("Reverse", tensor=x, dims=np.array([True])).fails()
    yield call("ReverseV2", tensor=x, axis=i64([]))
    yield call("ReverseV2", tensor=x[:0], axis=i64([1]))
    yield call("ReverseV2", tensor=x, axis=i32([0, -3])).fails()
    yield call("ReverseV2", tensor=x, axis=i32([3])).fails()
    yield call("ReverseSequence", input=x, seq_lengths=i32([3, 2]), seq_dim=0, batch_dim=1)
    for lengths in ([1, 1], [1, 1, 3], [1, -1, 1]):
        yield call("ReverseSequence", input=x, seq_lengths=i32(lengths), seq_dim=1).fails()
    for mode, most in (("REFLECT", 1), ("SYMMETRIC", 2)):
        pads = i32([[2, 1], [most, most], [0, 3]])
        for dtype in ("float32", "int32", "string"):
            yield call("MirrorPad", input=values(rng, x.shape, dtype), paddings=pads, mode=mode)
        dy = values(rng, x.shape + pads.sum(1))
        yield call("MirrorPadGrad", input=dy, paddings=pads, mode=mode)
        yield call("MirrorPad", input=x, paddings=pads + 1, mode=mode).fails()
        yield call("MirrorPadGrad", input=x, paddings=pads, mode=mode).fails()


@cases
def moving_blocks(rng):
    for shape, blocks, pads, dtype in (
        ((2, 4, 5, 3), [2, 3], [[0, 0], [1, 0]], "float32"),
        ((1, 5), [4], [[1, 2]], "int64"),
        ((2, 2, 3, 4, 1, 2), [2, 1, 3], [[1, 1], [0, 1], [0, 2]], "float16"),
        ((0, 2, 1), [2], [[0, 0]], "float32"),
    ):
        x, blocks, pads = values(rng, shape, dtype), known(i32(blocks)), i64(pads)
        yield (moved := call("SpaceToBatchND", input=x, block_shape=blocks, paddings=pads))
        yield call("BatchToSpaceND", input=moved[0], block_shape=blocks, crops=pads[:, ::-1].copy())
    x, pads = values(rng, (4, 2, 6, 8)), i32([[1, 1], [0, 2]])
    yield call("SpaceToBatch", input=x, paddings=pads, block_size=2)
    yield call("BatchToSpace", input=x, crops=pads, block_size=2)
    for blocks in ([3, 2], [0, 1], [2]):
        yield call("SpaceToBatchND", input=x, block_shape=known(i32(blocks)), paddings=pads).fails()
        yield call("BatchToSpaceND", input=x, block_shape=known(i32(blocks)), crops=pads).fails()
    yield call("BatchToSpace", input=x, crops=pads * 3, block_size=2).fails()
    for op in ("SpaceToDepth", "DepthToSpace"):
        for dtype in ("float64", "uint8", "string"):
            yield call(op, input=values(rng, x.shape, dtype), block_size=2)
        yield call(op, input=x, block_size=3).fails()
        yield call(op, input=x[0], block_size=2).fails()


@cases
def diagonals(rng):
    for shape, dtype in (((3,), "float32"), ((2, 3), "complex64"), ((0,), "int32")):
        yield call("Diag", diagonal=values(rng, shape, dtype))
        yield call("DiagPart", input=values(rng, shape * 2, dtype))
        yield call("MatrixDiag", diagonal=values(rng, shape, dtype))
        x = values(rng, (*shape, 4), dtype)
        yield call("MatrixDiagPart", input=x)
        yield call("MatrixSetDiag", input=x, diagonal=values(rng, shape, dtype))
    yield call("Diag", diagonal=f32(1)).fails()
    yield call("DiagPart", input=values(rng, (2, 3))).fails()
    aligns = (None, "LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT")
    bands = (((3, 4), [-2, 3]), ((2, 5, 3), [-4, -1]), ((3, 5), [1, 4]), ((2, 3, 3), -1))
    for align, (shape, k) in itertools.product(aligns, bands):
        dtype = rng.choice(["float32", "float64", "int32", "bool", "complex64"])
        version, given = ("V3", {"align": align}) if align else ("V2", {})
        given["k"], padding = i32(k), {"padding_value": values(rng, (), dtype)}
        part = call("MatrixDiagPart" + version, input=values(rng, shape, dtype), **padding, **given)
        yield part
        yield call(
            "MatrixSetDiag" + version, input=values(rng, shape, dtype), diagonal=part[0], **given
        )
        rows, columns = i32(shape[-2:]) * i32(drop := rng.integers(0, 2, 2)) + i32(drop - 1)
        sizes = {"num_rows": rows, "num_cols": columns}
        yield call("MatrixDiag" + version, diagonal=part[0], **sizes, **padding, **given)
    x, padding = values(rng, (2, 3)), {"padding_value": f32(9)}
    for k in (3, -2, [1, 0], [0, 1, 2]):
        yield call("MatrixDiagPartV3", input=x, k=i32(k), **padding).fails()
    yield call("MatrixSetDiagV3", input=x, diagonal=x[0], k=i32(0)).fails()
    for k, rows, columns, fits in ((1, 6, 4, 1), (0, 2, 3, 0), (0, 4, 4, 0), ([0, 2], -1, -1, 0)):
        sizes = {"num_rows": i32(rows), "num_cols": i32(columns)}
        case = call("MatrixDiagV3", diagonal=x, k=i32(k), **sizes, **padding)
        yield case if fits else case.fails()


@cases
def ranking(rng):
    for dtype in (*FLOATS, "int8", "uint8", "int64"):
        x = rng.integers(0, 5, (2, 2, 9)).astype(dtype)
        yield call("TopKV2", input=x, k=i32(rng.integers(1, 10)))
        yield call("NthElement", input=x, n=i32(2), reverse=bool(rng.integers(2)))
        for op in ("LowerBound", "UpperBound"):
            yield call(op, sorted_inputs=np.sort(x[0]), values=x[1])
    x = values(rng, (3, 5))
    yield call("TopKV2", input=x, k=i64(5), index_type="int64")
    yield call("TopKV2", input=x, k=i32(0))
    yield call("TopKV2", input=f32([[-np.inf, np.inf, 0, -np.inf]]), k=i32(3))
    yield call("TopK", input=x, k=3)
    yield call("TopK", input=x, k=999).fails()
    yield call("ApproxTopK", input=known(x), k=2)
    yield call("TopKV2", input=x[:0], k=i32(2))
    for k in (-1, 6):
        yield call("TopKV2", input=x, k=i32(k)).fails()
        yield call("NthElement", input=x, n=i32(k)).fails()
    yield call("UpperBound", sorted_inputs=x[:, :0], values=x, out_type="int64")
    yield call("LowerBound", sorted_inputs=x[:1], values=x).fails()
    scores = f32([[1, 2, 2, 0]] * 6 + [[9, np.nan, 0, 0], [9, -np.inf, 0, 0]])
    for k, dtype in zip((0, 1, 3), INDICES * 2):
        targets = np.array([0, 1, 2, 3, 4, -1, 0, 0], dtype)
        yield call("InTopK", predictions=scores, targets=targets, k=k)
        yield call("InTopKV2", predictions=scores, targets=targets, k=np.array(k, dtype))
    yield call("InTopK", predictions=scores, targets=i32([0]), k=1).fails()


@cases
def finding(rng):
    for x in (values(rng, (3, 2, 2), "bool"), f32([0, -0.0, np.nan, 2])):
        yield call("Where", input=x)
    yield call("Where", input=np.True_).fails()
    yield call("Where", input=np.complex64([[0, 1j], [1, 0]]))
    yield call("Where", input=np.zeros((2, 0), "int8"))
    odd = f32([np.nan, -0.0, 1, np.nan, 0, 1])
    vectors = [values(rng, (20,), dtype) for dtype in ("int8", "int64", "string")]
    # TensorFlow's hash tells -0 from 0 in bfloat16 alone.
    for x in (*vectors, odd, abs(odd).astype("bfloat16"), odd[:0]):
        yield call("Unique", x=x)
        yield call("UniqueWithCounts", x=x, out_idx="int64")
        yield call("ListDiff", x=x, y=x[:2])
    yield call("UniqueV2", x=odd, axis=i32([]))
    for dtype, axis in (("bool", 0), ("int32", 1), ("float32", -1)):
        x = rng.integers(0, 2, np.roll((9, 2, 1), axis)).astype(dtype)
        yield call("UniqueV2", x=x, axis=i64([axis]))
        yield call("UniqueWithCountsV2", x=x, axis=i32([axis]))
    yield call("UniqueV2", x=values(rng, (30, 2), "string"), axis=i32([0]))
    yield call("UniqueV2", x=x[:0], axis=i32([0]))
    yield call("UniqueV2", x=x[:0], axis=i32([2]))
    yield call("Unique", x=x).fails()
    yield call("UniqueV2", x=x, axis=i32([0, 1])).fails()
    yield call("ListDiff", x=x, y=odd).fails()
