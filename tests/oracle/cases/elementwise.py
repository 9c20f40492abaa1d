"""TensorFlow's kernels take fewer dtypes than its ops' definitions do, so each row lists them."""

import itertools

import numpy as np

from oracle.calls import COMPLEXES, FLOATS, INDICES, INTEGERS, call, cases, strings, values

f32 = np.float32
WIDE = ("float32", "float64")
SIGNED = INTEGERS[:4]
INEXACT, REALS, NUMBERS = FLOATS + COMPLEXES, FLOATS + INTEGERS, FLOATS + COMPLEXES + INTEGERS
EDGES = f32([0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 6, 30, -30, np.inf, -np.inf, np.nan])
BROADCASTS = [
    ((), ()), ((), (3,)), ((2, 3), ()), ((2, 1), (3,)), ((2, 1, 3, 1), (4, 1, 2)), ((1,), (1, 1)),
    ((0, 3), (3,)), ((2, 1), (0,)), ((3, 1, 700), (2, 1)), ((300, 5), (5,)), ((2, 900), (900,)),
]  # fmt: skip

UNARY = {
    "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Exp Expm1 Inv Log Log1p Reciprocal Rsqrt Sigmoid "
    "Sin Sinh Sqrt Tan Tanh": INEXACT,
    "Ceil Floor Erf Erfc IsFinite IsInf IsNan": FLOATS,
    "Rint": WIDE,
    "Round": FLOATS,  # For integers TensorFlow's kernel gives zeros, and tf.round avoids it.
    "Abs": FLOATS + SIGNED,
    "Neg Sign": INEXACT + SIGNED,
    "Square": NUMBERS,
    "Invert PopulationCount": INTEGERS,
    "LogicalNot": ("bool",),
}
ACTIVATIONS = {"Relu Relu6": REALS, "Elu LeakyRelu Selu Softplus Softsign": FLOATS}
BINARY = {
    "AddV2 Sub Mul": NUMBERS,
    "Add": (*INEXACT, *SIGNED, "uint8", "string"),
    "RealDiv DivNoNan MulNoNan Xdivy Xlogy Xlog1py": INEXACT,
    "SquaredDifference": INEXACT + INDICES,
    "Maximum Minimum Less LessEqual Greater GreaterEqual": REALS,
    "Equal NotEqual": (*NUMBERS, "bool", "string"),
    "Atan2": FLOATS,
    "BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift": INTEGERS,
    "LogicalAnd LogicalOr": ("bool",),
}
DIVISIONS = {
    "Div": NUMBERS,
    "FloorDiv FloorMod TruncateDiv": REALS,
    "Mod TruncateMod": WIDE + INDICES,
}
# By the names of the inputs.
GRADIENTS = {
    ("gradients", "features"): {
        "ReluGrad Relu6Grad": REALS,
        "LeakyReluGrad SoftplusGrad SoftsignGrad": FLOATS,
    },
    ("gradients", "outputs"): {"EluGrad SeluGrad": FLOATS},
    ("y", "dy"): {"SigmoidGrad TanhGrad SqrtGrad RsqrtGrad InvGrad ReciprocalGrad": INEXACT},
}


def rows(table):
    return [(op, dtypes) for ops, dtypes in table.items() for op in ops.split()]


def every_pair(x):
    return np.repeat(x, len(x)), np.tile(x, len(x))


@cases
def one_input(rng):
    for name, table in (("x", UNARY), ("features", ACTIVATIONS)):
        for op, dtypes in rows(table):
            for dtype in dtypes:
                yield call(op, **{name: values(rng, (3, 7), dtype)})
            if "float32" in dtypes:
                yield call(op, **{name: EDGES})
    for op, shape in itertools.product(("Erf", "Sign", "Round", "IsNan"), ((), (2, 0))):
        yield call(op, x=values(rng, shape))
    for shape in ((), (2, 0)):
        yield call("PopulationCount", x=values(rng, shape, "int16"))
    yield call("Sign", x=np.complex64([0, 2j]))
    yield call("LeakyRelu", features=EDGES, alpha=1.5)
    for op in ("CheckNumerics", "CheckNumericsV2"):
        for dtype in FLOATS:
            yield call(op, tensor=values(rng, (2, 2), dtype), message="x")
        yield call(op, tensor=f32([1, np.inf]), message="x").fails()
        yield call(op, tensor=f32(np.nan), message="x").fails()


@cases
def two_inputs(rng):
    for op, dtypes in rows(BINARY):
        for dtype in dtypes:
            yield call(op, x=values(rng, (3, 1, 6), dtype), y=values(rng, (2, 1), dtype))
        if "float32" in dtypes:
            x, y = every_pair(EDGES)
            yield call(op, x=x, y=y)
    for op, (left, right) in itertools.product(("Sub", "Less"), BROADCASTS):
        yield call(op, x=values(rng, left), y=values(rng, right))
    for op in ("AddV2", "Maximum", "Equal"):
        yield call(op, x=values(rng, (2, 3)), y=values(rng, (2,))).fails()
    for op, size in itertools.product(("Equal", "NotEqual"), (2, 3)):
        yield call(op, x=f32([1, 2]), y=np.ones(size, f32), incompatible_shape_error=False)
    yield call("Equal", x=strings(b"a\0"), y=strings([b"a", b"a\0"]))
    yield call("Add", x=strings(b"a\0"), y=strings(b"\0"))
    for dtype in WIDE:
        x, y = every_pair(EDGES[2:].astype(dtype))
        yield call("NextAfter", x1=x, x2=y).within(0)


@cases
def integers_wrap_around(rng):
    for dtype in INTEGERS:
        limits = np.iinfo(dtype)
        x, y = every_pair(np.array([limits.min, limits.max, limits.max // 3, 1, 7], dtype))
        for op in ("AddV2", "Sub", "Mul", "LeftShift", "RightShift"):
            yield call(op, x=x, y=y)


@cases
def divisions_and_powers(rng):
    for op, dtypes in rows(DIVISIONS):
        for dtype in dtypes:
            y = values(rng, (9,), dtype)
            yield call(op, x=values(rng, (4, 1), dtype), y=y + (y == 0).astype(dtype))
        yield call(op, x=f32([[1], [-1], [0], [6]]), y=f32([0, 0.1, -3, 2]))
        yield call(op, x=np.int32([1, 2]), y=np.int32([1, 0])).fails()
        yield call(op, x=np.int32([]), y=np.int32(0))
    for op in ("Div", "FloorDiv", "FloorMod"):
        yield call(op, x=np.int64([-(2**63), 2**63 - 1]), y=np.int64([[-1], [3]]))
    for dtype in INEXACT:
        yield call("Pow", x=values(rng, (4, 1), dtype), y=values(rng, (5,), dtype))
    for dtype in SIGNED:
        yield call("Pow", x=values(rng, (4, 1), dtype), y=np.array([0, 1, 2, 5], dtype))
    x, y = every_pair(EDGES)
    yield call("Pow", x=x, y=y)
    yield call("Pow", x=np.int32(2), y=np.int32([1, -1])).fails()


@cases
def gradients(rng):
    for names, table in GRADIENTS.items():
        for op, dtypes in rows(table):
            for dtype in dtypes:
                yield call(op, **{name: values(rng, (3, 7), dtype) for name in names})
            yield call(op, **dict(zip(names, every_pair(f32([0, 1, -1, 6, 7, np.inf])))))
            yield call(op, **dict(zip(names, (f32([1, 2]), f32([1]))))).fails()
    yield call("LeakyReluGrad", gradients=EDGES + 1, features=EDGES, alpha=1.5)
    yield call("ReluGrad", gradients=f32([]), features=f32([]))


@cases
def complex_numbers(rng):
    for part, whole in zip(WIDE, COMPLEXES):
        real, imag = every_pair(EDGES[:-1].astype(part))
        edges = np.stack([real, imag], 1).view(whole)
        for z in (values(rng, (3, 7), whole), values(rng, (), whole), edges[:0], edges):
            yield from (call(op, input=z, Tout=part) for op in ("Real", "Imag", "Angle"))
            yield call("Conj", input=z)
            yield call("ComplexAbs", x=z, Tout=part)
        for left, right in (((3, 7), (3, 7)), ((2, 1), (3,)), ((0,), ())):
            real, imag = values(rng, left, part), values(rng, right, part)
            yield call("Complex", real=real, imag=imag, Tout=whole)
        for op in ("DivNoNan", "MulNoNan", "Xdivy", "Xlogy"):
            yield call(op, x=np.array([0, 0, 1j], whole), y=np.array([0, 1j, 2], whole))
    yield call("Complex", real=f32([1, 2]), imag=f32([1, 2, 3])).fails()


@cases
def casts(rng):
    for source, target in itertools.product((*NUMBERS, "bool"), repeat=2):
        if source in INTEGERS:
            limits = np.iinfo(source)
            x = np.array([limits.min, limits.max, limits.max // 3, 0, 1, 100], source)
        elif target in INTEGERS:
            # TensorFlow leaves it open what a float gives that is out of the integer's range.
            x = np.array([0, 0.9, 1.5, 100.7] + [-0.9, -77.5] * (target in SIGNED)).astype(source)
        else:
            x = np.concatenate([values(rng, (9,), source), EDGES.astype(source)])
        yield call("Cast", x=x, DstT=target).within(0 if target in INEXACT else None)
    for source, target in itertools.permutations(INEXACT, 2):
        if (source, target) != ("float64", "complex64"):  # TensorFlow keeps only the exponent.
            yield call("Cast", x=values(rng, (20,), source), DstT=target, Truncate=True).within(0)
    yield call("Cast", x=f32([2**63, 2**40]), DstT="uint64")
    yield call("Cast", x=np.float64([2**32 - 1]), DstT="uint32")
    yield call("Cast", x=np.complex64([1j, 1]), DstT="bool")
    for shape in ((), (0, 2), (3, 700)):
        yield call("Cast", x=values(rng, shape, "int8"), DstT="float16")


@cases
def bitcasts(rng):
    for source, shape, target in (
        ("float32", (2, 3), "int32"), ("float32", (), "uint8"), ("uint8", (3, 4), "uint32"),
        ("complex64", (2,), "float32"), ("float64", (2,), "complex128"), ("int64", (0,), "int16"),
        ("bfloat16", (3,), "uint16"), ("int8", (0, 2), "float16"),
    ):  # fmt: skip
        yield call("Bitcast", input=values(rng, shape, source), type=target)
    yield call("Bitcast", input=values(rng, (3,), "uint8"), type="int32").fails()
    yield call("Bitcast", input=np.uint8(1), type="int32").fails()


@cases
def choices(rng):
    def choose(op, condition, yes, no, dtype="float32"):
        yes, no = values(rng, yes, dtype), values(rng, no, dtype)
        return call(op, condition=values(rng, condition, "bool"), t=yes, e=no)

    for dtype in (*NUMBERS, "bool", "string"):
        yield choose("Select", (3,), (3, 3), (3, 3), dtype)
        yield choose("SelectV2", (3,), (2, 1), (), dtype)
    for op in ("Select", "SelectV2"):
        for condition, shape in (((), ()), ((), (2, 3)), ((2, 3), (2, 3)), ((0,), (0,))):
            yield choose(op, condition, shape, shape)
        yield choose(op, (), (), (), "string")
        yield choose(op, (4,), (2, 3), (2, 3)).fails()
    yield choose("Select", (2,), (2, 3), (2, 1)).fails()
    yield choose("Select", (2, 3), (2, 3, 2), (2, 3, 2)).fails()
    for x in (f32(0), f32([0]), f32([]), np.int64(2), np.False_, strings(""), strings("a")):
        yield call("ToBool", input=x)


@cases
def clips_and_buckets(rng):
    def clip(x, low, high):
        return call("ClipByValue", t=x, clip_value_min=low, clip_value_max=high)

    for dtype in (*FLOATS, *SIGNED, "uint8", "uint16"):
        yield clip(values(rng, (3, 7), dtype), np.array(0, dtype), np.array(1, dtype))
    for low, high in itertools.product(((), (9,)), repeat=2):
        yield clip(values(rng, (9,)), values(rng, low), values(rng, high))
    yield clip(EDGES, f32(-1), f32(2))
    yield clip(EDGES, f32([0, 1]), f32(2)).fails()
    for dtype in WIDE + INDICES:
        yield call("Bucketize", input=values(rng, (3, 7), dtype), boundaries=[-1, 0.5, 0.5, 3])
    yield call("Bucketize", input=EDGES, boundaries=[-1, 0, 2.5])
    yield call("Bucketize", input=np.float64(0.1), boundaries=[0.1])
    yield call("Bucketize", input=np.int64([2**25 - 1]), boundaries=[2**25])
    yield call("Bucketize", input=EDGES, boundaries=[])
    yield call("Bucketize", input=EDGES, boundaries=[1, 0]).fails()


@cases
def inputs_of_one_shape(rng):
    for dtype in NUMBERS:
        yield call("AddN", inputs=[values(rng, (2, 3), dtype) for _ in range(3)])
    for count, shape in ((1, (3,)), (2, ()), (2, (0,)), (11, (2,))):
        yield call("AddN", inputs=[values(rng, shape) for _ in range(count)])
    yield call("AddN", inputs=[f32([1, 2]), f32([1])]).fails()
    for dtype in REALS:
        yield call("Cross", a=values(rng, (2, 3), dtype), b=values(rng, (2, 3), dtype))
    yield call("Cross", a=f32([1, 2]), b=f32([1, 2])).fails()
    for dtype in WIDE:
        x, y = every_pair(EDGES.astype(dtype))
        yield call("ApproximateEqual", x=x, y=y, tolerance=0.5)
        yield call("ApproximateEqual", x=x, y=x + np.array(5e-6, dtype))
    yield call("ApproximateEqual", x=f32([1, 2]), y=f32([1])).fails()
