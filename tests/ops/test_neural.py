"""Convolution and pooling where TensorFlow's CPU gives no answer, and TFLite's own ops."""

import itertools
import struct

import numpy as np
import pytest
from scipy import ndimage

import nnpkg
from nnpkg import Quantization, TensorSpec
from nnpkg.testing import opcheck

from builder import Model
from helpers import close, data, run

i32 = np.int32
SAME, VALID = 1, 2


def floats(*shape, dtype="float32"):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def node(op, inputs, options, outputs=("float32",)):
    model = Model()
    given = [model.input(x.shape, x.dtype.name) for x in inputs]
    results = [model.tensor((), dtype) for dtype in outputs]
    model.custom(op, given, results, options)
    return run(model.output(*results), inputs)


def flex(op, *inputs, **options):
    (dtype,) = {x.dtype.name for x in inputs} - {"int32"}
    return node(f"Flex{op}", inputs, options, [dtype])[0]


def first(x):
    """Moves the channels of an array, or of a list such as the strides, to after the batch."""
    return [x[0], x[-1], *x[1:-1]] if isinstance(x, list) else np.moveaxis(x, -1, 1)


def convolved(x, w, strides, dilations):
    """With VALID padding, in groups, and channels last."""
    spatial, groups = x.ndim - 2, x.shape[-1] // w.shape[-2]
    reach = [(k - 1) * d + 1 for k, d in zip(w.shape, dilations)]
    windows = np.lib.stride_tricks.sliding_window_view(x, reach, range(1, spatial + 1))
    steps = [slice(None, None, step) for step in (1, *strides, 1, *dilations)]
    pairs = zip(np.split(windows[tuple(steps)], groups, spatial + 1), np.split(w, groups, -1))
    parts = [np.tensordot(a, np.moveaxis(b, -2, 0), spatial + 1) for a, b in pairs]
    return np.concatenate(parts, -1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize(
    ("op", "filter_shape"),
    [
        ("Conv2D", (3, 2, 10, 4)),
        ("Conv2D", (3, 2, 5, 6)),
        ("Conv2D", (1, 1, 2, 15)),
        ("Conv3D", (2, 3, 2, 5, 6)),
        ("DepthwiseConv2dNative", (3, 2, 10, 1)),
        ("DepthwiseConv2dNative", (3, 2, 10, 2)),
    ],
)
def test_groups_dilations_and_channels_first(op, filter_shape, channels_first, dtype):
    spatial, w = len(filter_shape) - 2, floats(*filter_shape, dtype=dtype)
    x = floats(2, *(8, 9, 7)[:spatial], 10, dtype=dtype)
    strides = [1] * spatial if filter_shape[0] == 1 else [1, 2, 3][:spatial]
    dilations = [2, 3, 1][:spatial]
    grouped = w.reshape(3, 2, 1, -1) if op.startswith("Depthwise") else w
    y = convolved(x, grouped, strides, dilations)
    options = {"strides": [1, *strides, 1], "dilations": [1, *dilations, 1]}
    if channels_first:
        x, y, options = first(x), first(y), {key: first(each) for key, each in options.items()}
        options["data_format"] = "NCHW" if spatial == 2 else "NCDHW"
    options["padding"] = "VALID"
    close(flex(op, x, w, **options), y, atol=1e-4)

    # A convolution is linear in each operand, so each gradient gives back the same product.
    dy, version = floats(*y.shape, dtype=dtype), "V2" * (spatial == 3)
    dx = flex(f"{op}BackpropInput{version}", i32(x.shape), w, dy, **options)
    dw = flex(f"{op}BackpropFilter{version}", x, i32(w.shape), dy, **options)
    np.testing.assert_allclose([np.vdot(dx, x), np.vdot(dw, w)], np.vdot(dy, y), 1e-4, 1e-3)


def test_explicit_paddings_with_channels_first():
    x, w = floats(2, 4, 5, 3), floats(2, 2, 3, 4)
    options = {"strides": [1] * 4, "padding": "EXPLICIT", "data_format": "NCHW"}
    got = flex("Conv2D", first(x), w, explicit_paddings=[0, 0, 0, 0, 1, 2, 3, 0], **options)
    padded = np.pad(x, [(0, 0), (1, 2), (3, 0), (0, 0)])
    np.testing.assert_allclose(got, first(convolved(padded, w, [1, 1], [1, 1])), atol=1e-5)


@pytest.mark.parametrize("op", ["MaxPool", "AvgPool", "MaxPool3D", "AvgPool3D"])
def test_pooling_with_channels_first(op):
    spatial = 3 if op.endswith("3D") else 2
    x = floats(2, *(5, 6, 7)[:spatial], 3)
    last = {"ksize": [1, *[3, 2, 2][:spatial], 1], "strides": [1, *[1, 2, 3][:spatial], 1]}
    moved = {key: first(each) for key, each in last.items()}
    moved["data_format"] = "NCHW" if spatial == 2 else "NCDHW"

    def both_ways(x, options):
        y = flex(op, x, padding="SAME", **options)
        before = (x, y) if op.startswith("Max") else (i32(x.shape),)
        return y, flex(f"{op}Grad", *before, y * y, padding="SAME", **options)

    for got, wanted in zip(both_ways(first(x), moved), both_ways(x, last)):
        np.testing.assert_array_equal(got, first(wanted), strict=True)


def test_same_padding_is_never_negative():
    x = floats(1, 4, 4, 4, 1)
    got = flex("MaxPool3D", x, ksize=[1] * 5, strides=[1, 4, 4, 4, 1], padding="SAME")
    assert got.item() == x.flat[0]


X, W, MOST = floats(1, 4, 4, 2), floats(2, 2, 2, 2), 2**31 - 1
PLAIN = {"strides": [1, 1, 1, 1], "padding": "SAME"}
TWOS = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}
POOLED = X[:, :2, :2]


def explicit(amount):
    return {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *[amount] * 4, 0, 0]}


def test_huge_windows_cost_no_more_than_the_image():
    huge = [1, MOST, MOST, 1]
    assert (flex("MaxPool", X, ksize=huge, **PLAIN) == X.max((1, 2))).all()
    assert not flex("Conv2D", X, W, dilations=huge, **PLAIN).any()
    lowest = np.finfo("float32").min
    assert (flex("Dilation2D", X, W[0], rates=huge, **PLAIN) == lowest).all()


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message"),
    [
        ("Conv2D", [X, W], PLAIN | {"strides": [1, 0, 1, 1]}, "strides must be positive"),
        ("Conv2D", [X, W], PLAIN | {"strides": [1, 1]}, "strides must have 4 values"),
        ("Conv2D", [X, W], PLAIN | {"dilations": [1, 2**62, 1, 1]}, "dilations must be positive"),
        ("Conv2D", [X, W], PLAIN | {"padding": "FULL"}, "padding is 'FULL'"),
        ("Conv2D", [X, W], PLAIN | {"data_format": "NCHW_VECT_C"}, "'NCHW_VECT_C' is not impl"),
        ("Conv2D", [X, W], PLAIN | explicit(-1), "none may be negative"),
        ("Conv2D", [X, W], PLAIN | explicit(MOST), "no tensor has the shape"),
        ("Conv2D", [X, W], PLAIN | explicit(1 << 20), "too large"),
        ("Conv", [X, W], PLAIN | {"batch_dims": -1}, "batch_dims"),
        ("Conv", [X, W], PLAIN | {"groups": 2}, "does not fit"),
        ("Conv2DBackpropInput", [i32([MOST] * 4), W, X], PLAIN, "too large"),
        ("Conv2DBackpropFilter", [X, i32([MOST, MOST, 2, 2]), X], PLAIN, "too large"),
        ("Conv2DBackpropFilter", [X, i32([2, 2, 0, 2]), X], PLAIN, "must not be empty"),
        ("MaxPool", [X], TWOS | explicit(2), "only padding"),
        ("AvgPoolGrad", [i32([1, 9, 9, 2]), POOLED], TWOS, "grad must have the shape"),
        ("MaxPoolGradWithArgmax", [X, POOLED, i32(POOLED * 0 + 32)], TWOS, "outside the input"),
        ("MaxPoolGradWithArgmax", [X, POOLED, i32(POOLED * 0 - 1)], TWOS, "outside the input"),
    ],
)
def test_bad_nodes(op, inputs, options, message):
    with pytest.raises(nnpkg.KernelError, match=message):
        flex(op, *inputs, **options)


def test_integers_that_a_double_would_round_are_refused():
    with pytest.raises(nnpkg.KernelError, match=r"2\^53"):
        flex("MaxPool", np.full((1, 2, 2, 1), 2**53 + 1), **TWOS)


def test_fractional_pooling_without_a_seed():
    ratios = {"pooling_ratio": [1.0, 1.5, 1.5, 1.0]}
    x, dtypes = floats(1, 90, 6, 1), ("float32", "int64", "int64")
    runs = [node("FlexFractionalMaxPool", [x], ratios, dtypes) for _ in range(2)]
    assert runs[0][1].tolist() != runs[1][1].tolist()
    for y, rows, columns in runs:
        assert set(np.diff(rows)) == {1, 2}
        wanted = np.maximum.reduceat(np.maximum.reduceat(x, rows[:-1], 1), columns[:-1], 2)
        np.testing.assert_array_equal(y, wanted)


SOLID = {"ksize": [1, 2, 3, 2, 1], "strides": [1, 1, 2, 2, 1], "padding": "SAME"}
SOLID["data_format"] = "NDHWC"


def quantized(x, scale=0.5):
    return TensorSpec(x.shape, x.dtype, Quantization((scale,), (0,)), value=x)


@pytest.mark.parametrize("dtype", ["float32", "int8", "int16"])
@pytest.mark.parametrize("op", ["MaxPool3D", "AveragePool3D", "AvgPool3D"])
def test_tflites_3d_pooling(op, dtype):
    x = np.random.default_rng(0).integers(-128, 128, (2, 3, 5, 4, 3)).astype(dtype)
    wanted = np.zeros((2, 3, 3, 2, 3), dtype)
    for d, h, w in itertools.product(range(3), range(3), range(2)):
        cells = x[:, d : d + 2, max(0, 2 * h - 1) : 2 * h + 2, 2 * w : 2 * w + 2].reshape(2, -1, 3)
        sums, count = cells.sum(1), cells.shape[1]
        rounded = np.sign(sums) * ((abs(sums) + count // 2) // count)
        mean = sums / count if dtype == "float32" else rounded
        wanted[:, d, h, w] = cells.max(1) if op == "MaxPool3D" else mean
    spec = (lambda x: x) if dtype == "float32" else quantized
    (got,) = opcheck(None, op, [spec(x)], [spec(wanted)], options=SOLID)
    close(got, wanted, 1e-6)


def test_tflites_3d_pooling_does_not_rescale():
    x = np.zeros((1, 1, 1, 1, 1), "int8")
    with pytest.raises(nnpkg.KernelError, match="same scale"):
        opcheck(None, "MaxPool3D", [quantized(x)], [quantized(x, 2.0)], options=SOLID)


def pooling_options(padding, stride, size):
    return struct.pack("<5i20x", padding, *stride[::-1], *size[::-1])


@pytest.mark.parametrize("name", ["MaxUnpooling2D", "LiteRtMaxUnpooling2D"])
@pytest.mark.parametrize(("padding", "size"), [(SAME, (6, 6)), (VALID, (7, 5))])
def test_unpooling_puts_the_maxima_back(name, padding, size):
    x = floats(2, *size, 3)
    options = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 3, 1], "include_batch_in_index": False}
    options["padding"] = "SAME" if padding == SAME else "VALID"
    pooled = node("MaxPoolWithArgmax", [x], options, ("float32", "int32"))
    np.testing.assert_array_equal(pooled[0], flex("MaxPool", x, **options))
    (got,) = node(name, pooled, pooling_options(padding, (2, 3), (3, 2)))
    np.testing.assert_array_equal(got, x * np.isin(x, pooled[0]), strict=True)


@pytest.mark.parametrize("index", [-1, 32])
def test_unpooling_refuses_an_index_outside(index):
    with pytest.raises(nnpkg.KernelError, match="outside the output"):
        node(
            "MaxUnpooling2D",
            [POOLED, i32(POOLED * 0 + index)],
            pooling_options(SAME, *[(2, 2)] * 2),
        )


def test_the_reported_unpooling_model():
    x = floats(1, 8, 8, 128)
    indices = np.random.default_rng(0).permutation(4 * x.size)[: x.size].astype(i32)
    (got,) = run(data("reported/max_unpooling_2d.tflite"), [x, indices.reshape(x.shape)])
    assert got.shape == (1, 16, 16, 128)
    np.testing.assert_array_equal(got.flat[indices], x.ravel())
    assert np.count_nonzero(got) == x.size


def test_dense_image_warp():
    image, flow = floats(2, 5, 6, 3), 3 * floats(2, 5, 6, 2)
    places = np.indices(image.shape, float)
    places[1:3] -= np.moveaxis(flow, -1, 0)[..., None]
    wanted = ndimage.map_coordinates(image, places, order=1, mode="nearest")
    np.testing.assert_allclose(node("DenseImageWarp", [image, flow], b"")[0], wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("op", "inputs", "options"),
    [
        ("MaxPool3D", [floats(1, 2, 2, 2, 1)], {"size": 2}),
        ("AveragePool3D", [floats(1, 2, 2, 2, 1)], b""),
        ("MaxUnpooling2D", [X, i32(X)], {"pool_size": [2, 2]}),
        ("DenseImageWarp", [X, X], {"mode": "wrap"}),
        ("DenseImageWarp", [X, X[..., :1]], b""),
    ],
)
def test_someone_elses_op_of_the_same_name_is_left_alone(op, inputs, options):
    with pytest.raises(nnpkg.UnresolvedOpError):
        node(op, inputs, options)
