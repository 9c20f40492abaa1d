"""Biases, normalizations, morphology and recurrent cells."""

import itertools

import numpy as np

from oracle.calls import COMPLEXES, FLOATS, INTEGERS, call, cases, values

FORMATS = ("NHWC", "NCHW")


@cases
def biases(rng):
    plain = [((2, 3, 4, 5), dtype) for dtype in FLOATS + COMPLEXES + INTEGERS]
    shapes = ((3, 19), (2, 9, 17), (2, 3, 1, 2, 4), (0, 3, 2), (2, 0, 0))
    for shape, dtype in plain + list(itertools.product(shapes, ("float32", "int32"))):
        x = values(rng, shape, dtype)
        yield call("BiasAddV1", value=x, bias=values(rng, shape[-1:], dtype))
        for data_format, axis in zip(FORMATS, (-1, 1)):
            bias = values(rng, (shape[axis],), dtype)
            yield call("BiasAdd", value=x, bias=bias, data_format=data_format)
            yield call("BiasAddGrad", out_backprop=x, data_format=data_format)
    for dtype, shapes in itertools.product(
        ("float32", "int32"), (((3,), (3,)), ((2, 3), (1,)), ((2, 3), (1, 3)))
    ):
        x, bias = (values(rng, shape, dtype) for shape in shapes)
        yield call("BiasAdd", value=x, bias=bias).fails()
    yield call("BiasAddGrad", out_backprop=values(rng, (3,))).fails()
    # Every sum is exact in float32, so this shows how results are rounded to 16 bits.
    for dtype, bias in (("float16", [0, 2**-24, 2**-11, 1, 16, -3]), ("bfloat16", [0, 1, -3])):
        x = np.arange(0, 1 << 16, 7, dtype="uint16").view(dtype)[:, None].repeat(len(bias), 1)
        yield call("BiasAdd", value=x, bias=np.array(bias, dtype)).within(1e-37)


def first(count, tolerance):
    """TensorFlow leaves the other outputs unset."""

    def compare(ours, theirs):
        assert [(x.shape, x.dtype) for x in ours] == [(x.shape, x.dtype) for x in theirs]
        for got, wanted in zip(ours[:count], theirs):
            np.testing.assert_allclose(got.astype("f8"), wanted.astype("f8"), tolerance, tolerance)

    return compare


@cases
def batch_normalization(rng):
    forms = [("", "float32", 4), ("V2", "float16", 4), ("V2", "bfloat16", 4), ("V3", "float16", 4)]
    forms += [("V3", "float32", 4), ("V3", "float32", 5)]
    for (version, dtype, rank), axis, training in itertools.product(forms, (-1, 1), (True, False)):
        x = values(rng, (2, 9, 3, 2, 11)[-rank:], dtype)
        data_format = ("NDHWC", "NCDHW")[axis == 1] if rank == 5 else FORMATS[axis == 1]
        scale, offset, mean, spread = values(rng, (4, x.shape[axis]))
        attributes = {"is_training": training, "data_format": data_format, "epsilon": 0.01}
        tolerance = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 2e-5}[dtype]
        given = {"x": x, "scale": scale, "offset": offset, "mean": mean, "variance": spread**2}
        for factor in (1.0, 0.1)[: 1 + training]:
            yield call(
                f"FusedBatchNorm{version}", **given, **attributes, exponential_avg_factor=factor
            ).judged_by(first(5 if training else 3, tolerance))
        if axis == 1 and not training:
            continue  # TensorFlow's CPU has no such gradient.
        saved = {"reserve_space_1": mean, "reserve_space_2": spread**2 + np.float32(0.5)}
        saved |= {"reserve_space_3": np.float32(0)} if version == "V3" else {}
        dy = values(rng, x.shape, dtype)
        yield call(
            f"FusedBatchNormGrad{version}", y_backprop=dy, x=x, scale=scale, **saved, **attributes
        ).within(tolerance)
    x, (scale, offset), none = values(rng, (2, 2, 2, 3)), values(rng, (2, 3)), values(rng, (0,))
    given = {"x": x, "scale": scale, "offset": offset, "mean": none, "variance": none}
    for image in (x, x[:1, :1, :1], x + np.float32(100)):
        yield call("FusedBatchNorm", **given | {"x": image}).within(1e-4)
    yield call("FusedBatchNormV3", **given | {"x": x[:0]}).judged_by(first(3, 0))
    wrong = ({"x": x[0]}, {"scale": scale[:2]}, {"is_training": False})
    for change in (*wrong, {"exponential_avg_factor": 0.5}):
        yield call("FusedBatchNormV3", **given | change).fails()


@cases
def local_response_normalization(rng):
    others = {"depth_radius": 2, "bias": 2.0, "alpha": 0.1, "beta": 0.75}
    for dtype, attributes in itertools.product(
        ("float32", "float16"), ({}, others, {"depth_radius": 0}, {"depth_radius": 99})
    ):
        x, dy = values(rng, (2, 2, 3, 2, 9), dtype)
        yield (y := call("LRN", input=x, **attributes))
        yield call("LRNGrad", input_grads=dy, input_image=x, output_image=y[0], **attributes)
    yield call("LRN", input=x[:0])
    yield call("LRN", input=x[0]).fails()
    yield call("LRNGrad", input_grads=dy, input_image=x[:1], output_image=x).fails()


@cases
def dilation(rng):
    for dtype in (*FLOATS, "int32", "uint8", "int64", *["float32"] * 12):
        size, strides, rates = rng.integers(1, 4, (3, 2))
        padding, reach = str(rng.choice(["SAME", "VALID"])), (size - 1) * rates + 1
        image = rng.integers(1, 6, 2) + (reach - 1) * (padding == "VALID")
        out = -(-(image - (reach - 1) * (padding == "VALID")) // strides)
        x, w, dy = (
            values(rng, shape, "uint8").astype(dtype)  # With ties.
            for shape in ((2, *image, 3), (*size, 3), (2, *out, 3))
        )
        given = {"input": x, "filter": w, "padding": padding}
        given |= {"strides": [1, *strides.tolist(), 1], "rates": [1, *rates.tolist(), 1]}
        yield call("Dilation2D", **given)
        yield call("Dilation2DBackpropInput", out_backprop=dy, **given)
        yield call("Dilation2DBackpropFilter", out_backprop=dy, **given)
    yield call("Dilation2D", **given | {"input": x[:0]})
    yield call("Dilation2D", **given | {"filter": w[..., :2]}).fails()
    yield call("Dilation2DBackpropInput", out_backprop=dy[:1], **given).fails()


def named(rng, dtype, **shapes):
    return {
        name: values(rng, shape, dtype) for names, shape in shapes.items() for name in names.split()
    }


def lstm_inputs(rng, x_shape, dtype):
    shapes = {"x": x_shape, "cs_prev h_prev": (2, 4), "w": (7, 16), "wci wcf wco": (4,), "b": (16,)}
    return named(rng, dtype, **shapes)


@cases
def recurrent_cells(rng):
    results = ("i", "cs", "f", "o", "ci", "co", "h")
    for dtype, peephole in itertools.product(("float32", "float16"), (False, True)):
        tolerance = 1e-4 if dtype == "float32" else 0.05
        given = lstm_inputs(rng, (2, 3), dtype) | {"use_peephole": peephole}
        yield call("LSTMBlockCell", **given, forget_bias=0.5, cell_clip=0.4).within(tolerance)
        yield (cell := call("LSTMBlockCell", **given).within(tolerance))
        given |= {name: cell[at] for at, name in enumerate(results[:-1])}
        gradients = named(rng, dtype, **{"cs_grad h_grad": (2, 4)})
        yield call("LSTMBlockCellGrad", **given, **gradients).within(tolerance)
        for version in ("", "V2"):
            given = lstm_inputs(rng, (5, 2, 3), dtype)
            given |= {"use_peephole": peephole, "seq_len_max": np.int64(5)}
            yield (block := call(f"BlockLSTM{version}", **given).within(tolerance))
            short = given | {"seq_len_max": np.int64(3)}
            yield call(f"BlockLSTM{version}", **short, cell_clip=0.5).judged_by(in_three_steps)
            given |= {name: block[at] for at, name in enumerate(results)}
            given |= named(rng, dtype, **{"cs_grad h_grad": (5, 2, 4)})
            for steps in np.int64([5, 3]):
                yield call(f"BlockLSTMGrad{version}", **given | {"seq_len_max": steps}).within(
                    tolerance
                )
    given = lstm_inputs(rng, (2, 3), "float32")
    yield call("LSTMBlockCell", **given | {"w": given["w"][1:]}).fails()
    yield call("LSTMBlockCell", **given | {"h_prev": given["h_prev"][1:]}).fails()

    shapes = {"x": (2, 3), "h_prev": (2, 4), "w_ru": (7, 8), "w_c": (7, 4), "b_ru": 8, "b_c": 4}
    given = named(rng, "float32", **shapes)
    yield (cell := call("GRUBlockCell", **given))
    yield call(
        "GRUBlockCellGrad", **given, r=cell[0], u=cell[1], c=cell[2], d_h=values(rng, (2, 4))
    )
    yield call("GRUBlockCell", **given | {"b_c": given["b_ru"]}).fails()


def in_three_steps(ours, theirs):
    """After the last step, TensorFlow clears only `cs` and `h`."""
    for at, (got, wanted) in enumerate(zip(ours, theirs, strict=True)):
        steps = None if at in (1, 6) else 3
        tolerance = 1e-4 if got.dtype == "float32" else 0.05
        np.testing.assert_allclose(got[:steps], wanted[:steps], atol=tolerance, strict=True)
