"""Pooling and convolution. tests/ops/test_neural.py has the forms that TensorFlow's CPU refuses."""

import itertools

import numpy as np

from oracle.calls import FLOATS, INTEGERS, call, cases, values

i32 = np.int32
SOLID_FLOATS = ("float32", "bfloat16")  # All that TensorFlow has for 3-D pooling.


def full(sizes):
    return [1, *map(int, sizes), 1]


def window(rng, spatial, paddings=("SAME", "VALID"), dilated=False):
    """A random input shape, window, attributes, and the output's shape without its channels."""
    filter_size, strides, rates = (rng.integers(1, top, spatial) for top in (5, 4, 2 + 2 * dilated))
    padding, reach = str(rng.choice(paddings)), (filter_size - 1) * rates + 1
    if spatial == 3 and padding == "SAME":
        # With a longer stride, TensorFlow's 3-D kernels pad by a negative amount, against its
        # manual and its own gradients.
        strides = np.minimum(strides, filter_size + 1)
    size = rng.integers(1, 7, spatial) + (reach - 1) * (padding != "SAME")
    pads = rng.integers(0, filter_size[:, None], (spatial, 2)) * (padding == "EXPLICIT")
    out = -(-size // strides) if padding == "SAME" else (size + pads.sum(1) - reach) // strides + 1
    attributes = {"strides": full(strides), "padding": padding}
    if padding == "EXPLICIT":
        attributes["explicit_paddings"] = [0, 0, *pads.ravel().tolist(), 0, 0]
    if dilated:
        attributes["dilations"] = full(rates)
    batch, channels = rng.integers(1, 4), rng.choice([1, 3, 8, 19])
    return (batch, *size, channels), tuple(filter_size), attributes, (batch, *out)


def pooling(rng, spatial, dtypes, count, **choices):
    """Inputs with ties, pooled shapes and attributes."""
    for dtype in [*dtypes, *["float32"] * count]:
        shape, size, attributes, out = window(rng, spatial, **choices)
        x = values(rng, shape, "int8" if dtype in FLOATS else dtype).astype(dtype)
        yield x, (*out, shape[-1]), {"ksize": full(size), **attributes}


def as_inputs(attributes):
    return attributes | {name: i32(attributes[name]) for name in ("ksize", "strides")}


ALL_PADDINGS = ("SAME", "VALID", "EXPLICIT")
POOLED = (*FLOATS, "int8", "uint8", "int16", "uint16", "int32", "int64")
TWOS = {"ksize": [1, 2, 2, 1], "strides": [1, 2, 2, 1], "padding": "VALID"}


@cases
def max_pooling(rng):
    for x, out, attributes in pooling(rng, 2, POOLED, 14, paddings=ALL_PADDINGS):
        yield (y := call("MaxPool", input=x, **attributes))
        dy = values(rng, out, x.dtype.name)
        yield call("MaxPoolGrad", orig_input=x, orig_output=y[0], grad=dy, **attributes)
    for x, out, attributes in pooling(rng, 2, ("float16", "float64", "int32"), 5):
        yield (y := call("MaxPoolV2", input=x, **as_inputs(attributes)))
        pair = {"orig_input": x, "orig_output": y[0]}
        dy, ddx = (values(rng, shape, x.dtype.name) for shape in (out, x.shape))
        yield call("MaxPoolGradV2", **pair, grad=dy, **as_inputs(attributes))
        yield call("MaxPoolGradGrad", **pair, grad=ddx, **attributes)
        yield call("MaxPoolGradGradV2", **pair, grad=ddx, **as_inputs(attributes))
    for x, out, attributes in pooling(rng, 3, SOLID_FLOATS, 10):
        yield (y := call("MaxPool3D", input=x, **attributes))
        pair = {"orig_input": x, "orig_output": y[0]}
        dy, ddx = (values(rng, shape, "int8").astype(x.dtype) for shape in (out, x.shape))
        yield call("MaxPool3DGrad", **pair, grad=dy, **attributes)
        yield call("MaxPool3DGradGrad", **pair, grad=ddx, **attributes)
    x = values(rng, (2, 3, 2, 12))
    for size in (3, 12):
        yield call(
            "MaxPool", input=x, ksize=[1, 1, 1, size], strides=[1, 1, 1, size], padding="SAME"
        )
    for size, stride in (([1, 1, 1, 5],) * 2, ([1, 2, 1, 2],) * 2, ([1, 1, 1, 2], [1, 1, 1, 1])):
        yield call("MaxPool", input=x, ksize=size, strides=stride, padding="SAME").fails()


@cases
def pooling_with_argmax(rng):
    forms = itertools.cycle(itertools.product((False, True), ("int64", "int32")))
    for (x, out, attributes), (batch, index) in zip(pooling(rng, 2, FLOATS + INTEGERS, 8), forms):
        attributes["include_batch_in_index"] = batch
        yield (y := call("MaxPoolWithArgmax", input=x, Targmax=index, **attributes))
        if index == "int64":
            dy = values(rng, out, x.dtype.name)
            yield call("MaxPoolGradWithArgmax", input=x, grad=dy, argmax=y[1], **attributes)


@cases
def average_pooling(rng):
    for spatial, name, dtypes in ((2, "AvgPool", FLOATS), (3, "AvgPool3D", SOLID_FLOATS)):
        for x, out, attributes in pooling(rng, spatial, dtypes, 10):
            x, dy = (values(rng, shape, x.dtype.name) for shape in (x.shape, out))
            yield call(name, **{"value" if spatial == 2 else "input": x}, **attributes)
            yield call(f"{name}Grad", orig_input_shape=i32(x.shape), grad=dy, **attributes)


@cases
def pooling_edges(rng):
    odd = np.float32([np.nan, 1, 2, np.nan, -np.inf, -np.inf, -np.inf, -np.inf, 1, np.inf, 0, 0])
    for x in (odd.reshape(3, 2, 2, 1), odd.reshape(3, 2, 2, 1).repeat(9, 3)):
        yield call("MaxPool", input=x, **TWOS)
        yield call("MaxPoolWithArgmax", input=x, **TWOS)
        yield call("AvgPool", value=x, **TWOS)
    bits = np.arange(1 << 16, dtype="uint16").reshape(1, 256, 256, 1)
    for dtype in ("float16", "bfloat16"):
        with np.errstate(invalid="ignore"):
            every = np.where(np.isnan(bits.view(dtype)), np.array(np.nan, dtype), bits.view(dtype))
        ones = {"ksize": [1] * 4, "strides": [1] * 4, "padding": "SAME"}
        yield call("MaxPoolWithArgmax", input=every, **ones).within(0)
    for shape in ((0, 4, 4, 2), (1, 1, 4, 2), (1, 0, 4, 2)):
        yield call("MaxPool", input=values(rng, shape), **TWOS)
        yield call("AvgPool", value=values(rng, shape), **TWOS)
    yield call("MaxPoolWithArgmax", input=values(rng, (1, 1, 4, 2)), **TWOS)
    solid = {"ksize": [1, 2, 2, 2, 1], "strides": [1, 2, 2, 2, 1], "padding": "VALID"}
    for name in ("MaxPool3D", "AvgPool3D"):
        yield call(name, input=values(rng, (0, 2, 2, 2, 3)), **solid)
        yield call(name, input=values(rng, (2, 20, 21, 22, 16)), **solid)  # For two threads.
        yield call(name, input=values(rng, (2, 2, 2, 3)), **solid).fails()
    x = values(rng, (1, 4, 4, 2))
    yield call("MaxPool", input=x, ksize=[1, 99, 99, 1], strides=[1, 1, 1, 1], padding="SAME")
    yield call(
        "MaxPool", input=x, ksize=[1, 6, 6, 1], strides=[1, 1, 1, 1], padding="VALID"
    ).fails()
    yield call("MaxPool", input=x[0], **TWOS).fails()
    for size in ([2, 1, 1, 1], [1, 0, 2, 1], [1, 2, 2]):
        yield call("MaxPoolV2", input=x, **as_inputs(TWOS | {"ksize": size})).fails()
    yield call("MaxPoolGrad", orig_input=x, orig_output=x, grad=x, **TWOS).fails()
    yield call("AvgPoolGrad", orig_input_shape=i32([1, 4, 4]), grad=x, **TWOS).fails()


def tolerant(case, dtype):
    """TensorFlow adds 16-bit floats up in 16 bits, and in another order for the others."""
    return case.within({"float16": 0.1, "bfloat16": 0.5, "float32": 1e-4}.get(dtype))


def with_gradients(rng, name, x, w, out, attributes, suffixes=("",)):
    dtype = x.dtype.name
    given = {"out_backprop": values(rng, out, dtype), **attributes}
    yield tolerant(call(name, input=x, filter=w, **attributes), dtype)
    for suffix in suffixes:
        to_input, to_filter = (f"{name}Backprop{part}{suffix}" for part in ("Input", "Filter"))
        yield tolerant(call(to_input, input_sizes=i32(x.shape), filter=w, **given), dtype)
        if dtype != "int32":
            yield tolerant(call(to_filter, input=x, filter_sizes=i32(w.shape), **given), dtype)


@cases
def convolution(rng):
    for at, dtype in enumerate([*FLOATS, "int32", *["float32"] * 20]):
        shape, size, attributes, out = window(rng, 2, ALL_PADDINGS, dilated=at > 16)
        outputs = rng.choice([1, 5, 16, 35])
        x, w = values(rng, shape, dtype), values(rng, (*size, shape[-1], outputs), dtype)
        suffixes = () if at > 16 else ("",)
        yield from with_gradients(rng, "Conv2D", x, w, (*out, outputs), attributes, suffixes)
        if at % 3 == 0:
            yield tolerant(call("Conv", input=x, filter=w, **attributes), dtype)
    for inputs, outputs in ((1, 1), (1, 3), (1, 9), (2, 1), (4, 5)):
        shape, size, attributes, _ = window(rng, 2, ALL_PADDINGS, dilated=True)
        x, w = values(rng, (*shape[:3], 3 * inputs)), values(rng, (*size, inputs, 3 * outputs))
        yield call("Conv2D", input=x, filter=w, **attributes).within(1e-4)
    same = {"strides": [1] * 4, "padding": "SAME"}
    for size in (1, 3):  # Several blocks, and enough for two threads.
        x, w = values(rng, (2, 30, 31, 20)), values(rng, (size, size, 20, 24)) / np.float32(8)
        yield from with_gradients(rng, "Conv2D", x / np.float32(8), w, (2, 30, 31, 24), same)
    x, w, dy = (values(rng, shape) for shape in ((2, 4, 5, 3), (2, 2, 3, 4), (2, 4, 5, 4)))
    yield call("Conv2DBackpropInput", input_sizes=i32([4, 5]), filter=w, out_backprop=dy, **same)
    yield call("Conv", input=values(rng, (2, 3, 4, 5, 3)), filter=w, batch_dims=2, **same)
    yield from with_gradients(rng, "Conv2D", x[:0], w, (0, 4, 5, 4), same)
    padded = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 3, 4, 0, 5, 0, 0]}
    for image in (x, x[:, :0]):
        yield call("Conv2D", input=image, filter=w, **same | padded)
    yield call("Conv2D", input=x[:, :1], filter=w, strides=[1] * 4, padding="VALID")
    for image, weights in ((x[0], w), (x, w[0]), (x, w[:, :, :2]), (x, w[:, :, :1]), (x, w[:0])):
        yield call("Conv2D", input=image, filter=weights, **same).fails()
    for sizes in ([2, 4, 6, 3], [1, 4, 5, 3], [2, 4, 5], [2, -4, 5, 3]):
        yield call(
            "Conv2DBackpropInput", input_sizes=i32(sizes), filter=w, out_backprop=dy, **same
        ).fails()
    yield call(
        "Conv2DBackpropFilter", input=x, filter_sizes=i32([2, 2, 3, 5]), out_backprop=dy, **same
    ).fails()


@cases
def convolution_3d(rng):
    for at, dtype in enumerate([*FLOATS, *["float32"] * 6]):
        shape, size, attributes, out = window(rng, 3)
        x, w = values(rng, shape, dtype), values(rng, (*size, shape[-1], 1 + 2 * at), dtype)
        out = (*out, w.shape[-1])
        yield from with_gradients(rng, "Conv3D", x, w, out, attributes, ["V2"])
        if at % 2 == 0:
            yield tolerant(call("Conv", input=x, filter=w, **attributes), dtype)


@cases
def depthwise_convolution(rng):
    count = itertools.cycle((1, 1, 2, 3, 9))
    for dtype in [*FLOATS, *["float32"] * 12]:
        # TensorFlow's CPU wants equal strides, and ignores dilations.
        while len(set((drawn := window(rng, 2, ALL_PADDINGS))[2]["strides"][1:3])) > 1:
            pass
        (shape, size, attributes, out), times = drawn, next(count)
        x, w = values(rng, shape, dtype), values(rng, (*size, shape[-1], times), dtype)
        out = (*out, shape[-1] * times)
        yield from with_gradients(rng, "DepthwiseConv2dNative", x, w, out, attributes)
    same = {"strides": [1] * 4, "padding": "SAME"}
    x, w = values(rng, (2, 40, 40, 24)) / np.float32(8), values(rng, (3, 3, 24, 1))
    yield from with_gradients(rng, "DepthwiseConv2dNative", x, w, x.shape, same)
    # For an empty batch, TensorFlow leaves the filter's gradient unset.
    yield call("DepthwiseConv2dNative", input=x[:0], filter=w, **same)
    yield call("DepthwiseConv2dNative", input=x, filter=w[:, :, :12], **same).fails()


@cases
def fractional_pooling(rng):
    dtypes = itertools.cycle(("float32", "float64", "int32", "float32", "int64"))
    for pseudo, overlapping, ratio in itertools.product((False, True), (False, True), (1.44, 3.0)):
        dtype, (seed, seed2) = next(dtypes), rng.integers(-(2**40), 2**40, 2).tolist()
        x = values(rng, (2, 13, 12, 3), "int8").astype(dtype)
        given = {"value": x, "pooling_ratio": [1.0, 1.73, ratio, 1.0], "pseudo_random": pseudo}
        given |= {"overlapping": overlapping, "deterministic": True, "seed": seed, "seed2": seed2}
        yield call("FractionalAvgPool", **given)
        yield (y := call("FractionalMaxPool", **given))
        back = {
            "row_pooling_sequence": y[1],
            "col_pooling_sequence": y[2],
            "overlapping": overlapping,
        }
        back["out_backprop"] = values(rng, (2, 7, int(12 / ratio), 3), dtype)
        yield call("FractionalMaxPoolGrad", orig_input=x, orig_output=y[0], **back)
        yield call("FractionalAvgPoolGrad", orig_input_tensor_shape=np.int64(x.shape), **back)
    yield call("FractionalMaxPool", **given | {"pooling_ratio": [1.0, 14.0, 1.0, 1.0]}).fails()
    yield call("FractionalAvgPool", **given | {"value": x[0]}).fails()
