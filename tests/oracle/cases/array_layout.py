"""The native array ops."""

import numpy as np

from oracle.calls import COMPLEXES, FLOATS, INDICES, INTEGERS, call, cases, values

EVERY = (*FLOATS, *COMPLEXES, *INTEGERS, "bool", "string")
BY_SIZE = ("bool", "float16", "float32", "int64", "complex128", "string")
MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
i32, i64 = np.int32, np.int64


def bounds(begin, end, strides, dtype="int32", **masks):
    given = {"begin": begin, "end": end, "strides": strides}
    return {key: np.array(value, dtype) for key, value in given.items()} | masks


def random_slice(rng, rank):
    """A valid one for sizes of 2 or more. The masks overlap, and have bits beyond the indices."""
    count = rng.integers(rank + 1)
    masks = {name: int(rng.integers(64) & rng.integers(64)) for name in MASKS}
    masks["ellipsis_mask"] = int(1 << rng.integers(count)) if count and rng.random() < 0.4 else 0
    begin, end = rng.integers(-6, 7, (2, count))
    strides = rng.choice([1, 1, 1, 2, 3, -1, -2], count)
    for at in range(count):
        if masks["shrink_axis_mask"] >> at & 1:
            begin[at], strides[at] = rng.integers(-2, 2), 1
        elif (end[at] - begin[at]) * strides[at] <= 0 or begin[at] * end[at] < 0:
            masks[MASKS[rng.integers(2)]] |= 1 << at  # Fewer are empty so.
    return bounds(begin, end, strides, rng.choice(INDICES), **masks)


@cases
def strided_slices(rng):
    for at in range(48):
        shape = rng.integers(2, 6, rng.integers(1, 7))
        x = values(rng, shape, EVERY[at % len(EVERY)])
        yield call("StridedSlice", input=x, **random_slice(rng, len(shape)))
    x, far = values(rng, (3, 4)), 2**62
    yield call("StridedSlice", input=x, **bounds([-far, far], [far, -far], [far, -1], "int64"))
    yield call("StridedSlice", input=x, **bounds([1], [3], [1], "int16"))
    yield call("StridedSlice", input=x[:0], **bounds([0, 1], [5, 3], [-1, 1], begin_mask=1))
    yield call("StridedSlice", input=x[0, 0], **bounds([0], [0], [1], new_axis_mask=1))
    many = bounds([0] * 4, [0] * 4, [1] * 4, new_axis_mask=0b1011, ellipsis_mask=0b100)
    yield call("StridedSlice", input=x, **many)
    for bad in (
        bounds([0], [1], [0]),
        bounds([0, 0], [1], [1]),
        bounds([0] * 3, [1] * 3, [1] * 3),
        bounds([3], [4], [1], shrink_axis_mask=1),
        bounds([-4], [4], [1], shrink_axis_mask=1),
        bounds([1], [0], [-1], shrink_axis_mask=1),
    ):
        yield call("StridedSlice", input=x, **bad).fails()


@cases
def transposes(rng):
    for dtype in BY_SIZE:
        for rank in (2, 4, 7):
            x = values(rng, rng.integers(1, 5, rank), dtype)
            yield call("Transpose", x=x, perm=rng.permutation(rank))
    for shape, perm in (
        ((37, 70), [1, 0]),
        ((2, 9, 5, 3), [0, 3, 1, 2]),
        ((2, 3, 9, 5), [0, 2, 3, 1]),
        ((6, 5, 7), [2, 1, 0]),
        ((6, 5, 7), [1, 0, 2]),
        ((2, 0, 3), [2, 0, 1]),
        ((), []),
    ):
        yield call("Transpose", x=values(rng, shape), perm=i32(perm))
    yield call("Transpose", x=values(rng, (5, 6, 4), "uint8"), perm=i32([1, 0, 2]))
    for perm in ([0, 0], [0, 2], [0], [0, 1, 2], [[0, 1]]):
        yield call("Transpose", x=values(rng, (2, 3)), perm=i32(perm)).fails()


@cases
def joins(rng):
    def concat(shapes, axis, dtype="float32"):
        return call("ConcatV2", values=[values(rng, s, dtype) for s in shapes], axis=axis)

    for dtype in BY_SIZE:
        yield concat([(2, 1, 3), (2, 0, 3), (2, 4, 3)], i32(1), dtype)
        yield concat([(3, 1), (3, 2)], i64(-1), dtype)
    yield concat([(2, 3), (1, 3)], i32(0))
    yield concat([(0, 3), (0, 1)], i32(1))
    yield concat([(), ()], i32(0)).fails()
    yield concat([(2, 3), (2, 3)], i32(2)).fails()
    yield concat([(2, 3), (3, 3)], i32(1)).fails()
    yield concat([(2, 3), (2,)], i32(0)).fails()


@cases
def pads(rng):
    for dtype in BY_SIZE:
        x, paddings = values(rng, (2, 3, 2), dtype), rng.integers(0, 3, (3, 2))
        yield call("Pad", input=x, paddings=i32(paddings))
        yield call("PadV2", input=x, paddings=paddings, constant_values=values(rng, (), dtype))
    x = values(rng, (2, 3))
    yield call("PadV2", input=x, paddings=i32([[70, 9], [1, 150]]), constant_values=x[0, 0])
    yield call("Pad", input=x[:0], paddings=i32([[1, 1], [0, 2]]))
    yield call("Pad", input=x[0, 0], paddings=np.zeros((0, 2), "int32"))
    for paddings in ([[1, -1], [0, 0]], [[1, 1]], [1, 1, 1, 1]):
        yield call("Pad", input=x, paddings=i32(paddings)).fails()
    yield call("PadV2", input=x, paddings=i32([[1, 1]] * 2), constant_values=x[0]).fails()


@cases
def rolls_and_bands(rng):
    for dtype in BY_SIZE:
        x = values(rng, (2, 4, 5), dtype)
        yield call("Roll", input=x, shift=rng.integers(-9, 9, 4), axis=i32(rng.integers(-3, 3, 4)))
        if dtype != "string":
            yield call("MatrixBandPart", input=x, num_lower=i64(1), num_upper=i64(2))
    x = values(rng, (5, 3))
    yield call("Roll", input=x, shift=i32(-7), axis=i64(0))
    yield call("Roll", input=x[:0], shift=i32(1), axis=i32(0))
    yield call("Roll", input=x, shift=i32([]), axis=i32([]))
    yield call("Roll", input=x, shift=i32(1), axis=i32(2)).fails()
    yield call("Roll", input=x, shift=i32([1, 1]), axis=i32([0])).fails()
    yield call("Roll", input=x[0, 0], shift=i32(1), axis=i32(0)).fails()
    for lower, upper in ((-1, 0), (0, -1), (0, 0), (-2, -1), (5, 3)):
        yield call("MatrixBandPart", input=x, num_lower=i32(lower), num_upper=i32(upper))
    yield call("MatrixBandPart", input=x[:0], num_lower=i32(0), num_upper=i32(1))
    yield call("MatrixBandPart", input=x, num_lower=i32(6), num_upper=i32(0)).fails()
    yield call("MatrixBandPart", input=x, num_lower=i32(0), num_upper=i32(4)).fails()
    yield call("MatrixBandPart", input=x[0], num_lower=i32(0), num_upper=i32(0)).fails()


@cases
def gathers(rng):
    def gather(x, indices, axis, **rest):
        return call("GatherV2", params=x, indices=indices, axis=i32(axis), **rest)

    for dtype in BY_SIZE:
        x = values(rng, (2, 3, 4), dtype)
        yield gather(x, rng.integers(0, 4, (2, 2)), -1)
        yield gather(x, i32(rng.integers(0, 3, (2, 5))), 1, batch_dims=1)
    x = values(rng, (2, 3, 4, 2))
    yield call("Gather", params=x, indices=i32([[1], [0]]))
    yield gather(x, np.int16([2, 0]), 1)
    yield gather(x, i32(1), 0)
    yield gather(x, i32([]), 2)
    yield gather(x[:, :0], i32([3]), 2)
    yield gather(x, rng.integers(0, 4, (2, 5)), 2, batch_dims=1)
    yield gather(x, rng.integers(0, 4, (2, 3)), 2, batch_dims=2)
    yield gather(x, rng.integers(0, 2, (2, 3, 2)), 3, batch_dims=-1)
    yield gather(x, i32([-1]), 0).fails()
    yield gather(x, i32([2]), 0).fails()
    yield gather(x[:0], i32([0]), 0).fails()
    yield gather(x, i32([0]), 4).fails()
    yield gather(x, i32([[0]]), 1, batch_dims=1).fails()
    yield gather(x, i32([[0], [0]]), 0, batch_dims=1).fails()
    yield gather(x[0, 0, 0, 0], i32(0), 0).fails()


@cases
def passing_on(rng):
    for op in ("Identity", "Snapshot", "StopGradient", "PreventGradient", "GuaranteeConst"):
        yield call(op, input=values(rng, (2, 3), "float64"))
    yield call("DeepCopy", x=values(rng, (2,)))
    yield call("PlaceholderWithDefault", input=values(rng, (2,)), shape=[None])
    x = values(rng, (2, 3))
    yield call("IdentityN", input=[x, x[:0], values(rng, (2,), "string"), i64(3)])
    made = call("TensorListFromTensor", tensor=x, element_shape=i32(-1))[0]
    for passed in (call("Identity", input=made)[0], call("IdentityN", input=[x, made])[1]):
        yield call("TensorListLength", input_handle=passed)
    for shape in ([2, 3], [None, 3], None):
        yield call("EnsureShape", input=values(rng, (2, 3), "string"), shape=shape)
    yield call("EnsureShape", input=x[0, 0], shape=[])
    for shape in ([2, 4], [None], []):
        yield call("EnsureShape", input=x, shape=shape).fails()


@cases
def counting(rng):
    def steps(dtype, *given):
        return call("Range", **dict(zip(("start", "limit", "delta"), np.array(given, dtype))))

    for dtype in (*INDICES, *FLOATS):
        for given in ((0, 5, 1), (3, 19, 4), (7, -8, -3), (2, 2, -1)):
            yield steps(dtype, *given)
        for given in ((0, 5, 0), (5, 0, 1), (0, 5, -1)):
            yield steps(dtype, *given).fails()
    for dtype in ("float32", "float64"):
        yield steps(dtype, 0.1, 100, 0.01)
        yield steps(dtype, 0, 0.6, 0.2)
        yield steps(dtype, 1, 1.3, 0.1)
    yield steps("float16", 0.1, 10, 0.1)
    yield steps("int64", 2**60, 2**60 + 7, 3)
    for s0, s1 in (
        ([2, 3], [2, 3]),
        ([1, 3], [1, 3]),
        ([2, 1, 3], [4, 1]),
        ([1, 1, 3], [1, 3]),
        ([], [2, 1]),
        ([1], []),
        ([0, 1], [1, 2]),
    ):
        yield call("BroadcastGradientArgs", s0=i32(s0), s1=i32(s1))
    yield call("BroadcastGradientArgs", s0=i64([5, 1]), s1=i64([3]))
    yield call("BroadcastGradientArgs", s0=i32([2]), s1=i32([3])).fails()


@cases
def scattered_updates(rng):
    def update(x, indices, shape, dtype="float32", **rest):
        updates = values(rng, shape, dtype)
        return call("TensorScatterUpdate", tensor=x, indices=indices, updates=updates, **rest)

    for dtype in BY_SIZE:
        x = values(rng, (3, 4, 2), dtype)
        yield update(x, i32([[2], [0], [2]]), (3, 4, 2), dtype)
        yield update(x, rng.integers(0, 2, (2, 2, 3)), (2, 2), dtype)
    x = values(rng, (3, 4))
    yield update(x, np.zeros((0, 1), "int32"), (0, 4))
    yield update(x[:0], np.zeros((0, 2), "int32"), (0,))
    yield update(x, i32([[0, 4], [1, 1], [-1, 0]]), (3,), bad_indices_policy="IGNORE")
    yield update(x, i32([[0, 4]]), (1,)).fails()
    yield update(x, i32([[-1]]), (1, 4)).fails()
    yield update(x, i32([[0]]), (1, 3)).fails()
    yield update(x, i32([[0, 0, 0]]), (1,)).fails()
    yield update(x, i32([1]), (4,)).fails()
    yield update(x, i32([1, 0]), (2, 4)).fails()
    yield update(x, i32([[]]), (1, 3, 4)).fails()
    yield update(x[:, :0], i32([[0]]), (1, 0)).fails()
