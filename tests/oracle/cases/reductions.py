import itertools

import numpy as np

from oracle.calls import COMPLEXES, FLOATS, INTEGERS, call, cases, values

f32, i32 = np.float32, np.int32
REALS, NUMBERS = FLOATS + INTEGERS, FLOATS + INTEGERS + COMPLEXES
REDUCTIONS = {
    "Sum": NUMBERS, "Prod": NUMBERS, "Mean": NUMBERS, "EuclideanNorm": NUMBERS,
    "Max": REALS, "Min": REALS, "All": ("bool",), "Any": ("bool",),
}  # fmt: skip
NOT_FINITE = f32([[1, np.nan, 2], [np.nan, 1, 2], [np.inf, 0, -np.inf], [-np.inf] * 3])


def reduce(op, x, axes, **attributes):
    return call(op, input=x, reduction_indices=axes, **attributes)


@cases
def along_axes(rng):
    for op, dtypes in REDUCTIONS.items():
        for dtype in dtypes:
            x = values(rng, (5, 3), dtype)
            # A sum of squares must fit its dtype, or TensorFlow takes the root of a negative one.
            yield reduce(op, x // 2 if dtype == "int8" else x, i32(1))
        usual = "float32" if "float32" in dtypes else "bool"
        x = values(rng, (2, 3, 4), usual)
        yield reduce(op, x, np.int64([-1, 0]), keep_dims=True)
        yield reduce(op, x, i32([0, 1, 2]))
        yield reduce(op, x, i32([]))
        yield reduce(op, x[0, 0, 0], i32([]), keep_dims=True)
        yield reduce(op, x[:, :0], i32([1]))
        yield reduce(op, x[:, :0], i32([2]))
        yield reduce(op, x, i32([3])).fails()
        if usual == "float32":
            yield reduce(op, NOT_FINITE, i32(1))
            yield reduce(op, np.zeros((2, 0), i32), i32(1))
    yield reduce("Sum", values(rng, (2, 3)), i32([1, -1])).fails()
    yield reduce("Sum", f32(1), i32(0)).fails()
    for dtype in ("int8", "uint8", "int32"):
        yield reduce("Mean", np.full(300, np.iinfo(dtype).max, dtype), i32(0))
        yield reduce("Sum", np.full(300, np.iinfo(dtype).max, dtype), i32(0))
    for dtype in FLOATS:
        yield call("L2Loss", t=values(rng, (2, 3), dtype))
    yield call("L2Loss", t=f32([]))


@cases
def positions(rng):
    for op in ("ArgMax", "ArgMin"):
        for dtype in (*REALS, "bool"):
            yield call(op, input=values(rng, (3, 20), dtype), dimension=i32(1))
        x = values(rng, (2, 3, 4))
        yield call(op, input=x, dimension=np.int64(-3), output_type="int32")
        yield call(op, input=x[0, 0], dimension=i32(0))
        yield call(op, input=x[:0], dimension=i32(1))
        yield call(op, input=NOT_FINITE, dimension=i32(1))
        yield call(op, input=x[:0], dimension=i32(0)).fails()
        yield call(op, input=x, dimension=i32(3)).fails()
        yield call(op, input=x, dimension=i32([0, 1])).fails()
    for output_type in ("int16", "uint16"):
        yield call("ArgMax", input=x, dimension=i32(1), output_type=output_type)


@cases
def running_totals(rng):
    for op, dtypes in (("Cumsum", NUMBERS), ("Cumprod", NUMBERS), ("CumulativeLogsumexp", FLOATS)):
        for dtype in dtypes:
            yield call(op, x=values(rng, (2, 4), dtype), axis=i32(1))
        x = values(rng, (2, 3, 4))
        for exclusive, reverse in itertools.product((False, True), repeat=2):
            yield call(op, x=x, axis=np.int64(-2), exclusive=exclusive, reverse=reverse)
        for size in (0, 1):
            yield call(op, x=x[:size], axis=i32(0), exclusive=True)
        # No NaN, in place of which TensorFlow's CumulativeLogsumexp takes the total so far.
        yield call(op, x=f32([-np.inf, -np.inf, 1, 100]), axis=i32(0))
        yield call(op, x=x, axis=i32(3)).fails()
        yield call(op, x=x, axis=i32([0, 1])).fails()
        yield call(op, x=f32(1), axis=i32(0)).fails()


@cases
def softmax_and_its_losses(rng):
    def dense(logits, labels):
        return call("SoftmaxCrossEntropyWithLogits", features=logits, labels=labels)

    def sparse(logits, labels):
        return call("SparseSoftmaxCrossEntropyWithLogits", features=logits, labels=labels)

    for dtype in FLOATS:
        logits = values(rng, (3, 5), dtype)
        yield from (call(op, logits=logits) for op in ("Softmax", "LogSoftmax"))
        yield dense(logits, rng.dirichlet([1] * 5, 3).astype(dtype))
        yield sparse(logits, i32([4, 0, 2]))
    far = f32([[1000, 0, -1000], [-np.inf, 1, 2]])
    for op in ("Softmax", "LogSoftmax"):
        yield from (call(op, logits=values(rng, shape)) for shape in ((4,), (2, 3, 4), (2, 0)))
        yield call(op, logits=far)
        yield call(op, logits=NOT_FINITE)
        yield call(op, logits=f32(1)).fails()
    for left, right in (((3, 5), (5,)), ((1, 5), (3, 1)), ((0, 5), (0, 5))):
        yield dense(values(rng, left), values(rng, right))
    yield dense(far, f32([[0, 0, 1], [0, 1, 0]]))
    yield dense(far, f32([1, 0])).fails()
    yield dense(far[0], far[0]).fails()
    yield sparse(far, np.int64([2, 1]))
    yield sparse(far[:0], i32([]))
    for labels in ([0, 3], [-1, 0], [0], [[0], [0]]):
        yield sparse(far, i32(labels)).fails()
    yield sparse(far[:0, :0], i32([])).fails()
