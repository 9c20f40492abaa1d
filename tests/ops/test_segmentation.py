import struct

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import nnpkg
from nnpkg.testing import opcheck

from builder import Model
from helpers import close, run, stock

SAME, VALID = 1, 2
SEEDS, PADDINGS = st.integers(0, 1 << 30).map(np.random.default_rng), st.sampled_from([SAME, VALID])
PAIRS = st.tuples(st.integers(1, 4), st.integers(1, 4))
IMAGES = st.tuples(st.integers(1, 2), st.integers(1, 6), st.integers(1, 11), st.integers(1, 18))
CLAMPS = [(-np.inf, np.inf), (0, np.inf), (-1, 1), (0, 6)]


def options(padding, *pairs, activation=()):
    words = [padding, *(size for pair in pairs for size in pair[::-1]), *activation]
    return struct.pack(f"<{len(words)}i", *words)


def transposed(x, w, b, padding, strides):
    (n, *sizes, _), kernel = x.shape, w.shape[1:3]
    full = [s * (size - 1) + k for s, size, k in zip(strides, sizes, kernel)]
    y = np.zeros((n, *full, len(b))) + b
    for a, e in np.ndindex(kernel):
        y[:, a :: strides[0], e :: strides[1]][:, : sizes[0], : sizes[1]] += x @ w[:, a, e].T
    crop = [
        max(0, k - 1 - (size - 1) % s) * (padding == SAME)
        for s, size, k in zip(strides, sizes, kernel)
    ]
    rows, columns = (slice(c // 2, size - (c - c // 2)) for c, size in zip(crop, full))
    return y[:, rows, columns].astype("f4")


@settings(max_examples=120)
@given(SEEDS, IMAGES, PAIRS, PAIRS | st.none(), PADDINGS, st.integers(1, 9))
def test_transposed_convolution(random, shape, kernel, strides, padding, outputs):
    strides = strides or kernel
    inputs = [
        random.standard_normal(s, "f4") for s in (shape, (outputs, *kernel, shape[3]), outputs)
    ]
    opcheck(
        None,
        "Convolution2DTransposeBias",
        inputs,
        options=options(padding, strides),
        atol=1e-4,
        reference=lambda *inputs: transposed(*inputs, padding, strides),
    )


def declaring(size, output, kernel, strides, padding):
    """A transposed convolution of any height and width, its weights and bias."""
    random, model = np.random.default_rng(0), Model()
    w, b = random.standard_normal((3, *kernel, 2), "f4"), random.standard_normal(3, "f4")
    x, y = model.input((1, -1, -1, 2)), model.tensor((1, -1, -1, 3))
    model.graph.tensors[x].shape[1:3], model.graph.tensors[y].shape[1:3] = size, output
    inputs = [x, model.const(w), model.const(b)]
    model.custom("Convolution2DTransposeBias", inputs, [y], options(padding, strides))
    return model.output(y).save(), w, b


def image(size):
    return np.random.default_rng(1).standard_normal((1, *size, 2), "f4")


SIZES = st.tuples(st.integers(1, 9), st.integers(1, 9))


@settings(max_examples=60)
@given(SIZES, SIZES, PAIRS, PAIRS, PAIRS, PADDINGS)
def test_every_size_that_stock_litert_takes(size, resized, strides, overlap, choice, padding):
    kernel = [s + more - 1 for s, more in zip(strides, overlap)]
    tails = [c % s + (1 if padding == SAME else k) for c, s, k in zip(choice, strides, kernel)]

    def model_for(size):
        output = [s * (n - 1) + tail for s, n, tail in zip(strides, size, tails)]
        return declaring(size, output, kernel, strides, padding)[0]

    # MediaPipe's size follows MediaPipe's formula after a resize, which the next test covers.
    mediapipe = any(t == 1 + (n - 1) % s < s for t, n, s in zip(tails, size, strides))
    for now in [size] if mediapipe and padding == SAME else [size, resized]:
        (expected,) = stock(model_for(now), [image(now)])
        (got,) = run(model_for(size), [image(now)])
        close(got, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("size", "expected"), [((5, 5), (10, 9)), ((7, 7), (14, 13)), ((4, 6), (8, 12))]
)
def test_each_axis_keeps_its_declared_rule(size, expected):
    path, w, b = declaring((5, 5), (10, 9), (2, 2), (2, 2), SAME)
    whole = transposed(image(size), w, b, VALID, (2, 2))
    (got,) = run(path, [image(size)])
    close(got, whole[:, : expected[0], : expected[1]], atol=1e-5)


def test_a_filter_smaller_than_its_stride_leaves_only_bias():
    path, w, b = declaring((3, 3), (6, 6), (1, 1), (2, 2), SAME)
    expected = np.zeros((1, 6, 6, 3), "f4") + b
    expected[:, ::2, ::2] += image((3, 3)) @ w[:, 0, 0].T
    close(run(path, [image((3, 3))])[0], expected, atol=1e-5)


def pooled(x, padding, strides, window, activation):
    sides = list(zip(x.shape[1:3], window, strides))
    out = [-(-n // s) if padding == SAME else (n - k) // s + 1 for n, k, s in sides]
    pads = [(max(0, (o - 1) * s + k - n) // 2, k) for o, (n, k, s) in zip(out, sides)]
    padded = np.pad(x, [(0, 0), *pads, (0, 0)], constant_values=-np.inf)
    cells = np.stack(
        [
            padded[:, a :: strides[0], e :: strides[1]][:, : out[0], : out[1]]
            for a, e in np.ndindex(window)
        ]
    )
    return cells.max(0).clip(*CLAMPS[activation]), (cells.argmax(0) + 0.1).astype("f4")


@settings(max_examples=120)
@given(SEEDS, IMAGES, PAIRS, PAIRS, PADDINGS, st.integers(0, 3))
def test_pooling(random, shape, window, strides, padding, activation):
    assume(padding == SAME or (window[0] <= shape[1] and window[1] <= shape[2]))
    opcheck(
        None,
        "MaxPoolingWithArgmax2D",
        [random.integers(-9, 9, shape).astype("f4")],  # With ties.
        options=options(padding, strides, window, activation=[activation]),
        reference=lambda x: pooled(x, padding, strides, window, activation),
    )


@given(SEEDS, IMAGES, PAIRS)
def test_unpooling(random, shape, window):
    def unpooled(x, indices):
        y = np.zeros(np.multiply(shape, (1, *window, 1)), "f4")
        (n, i, j, c), (a, e) = np.indices(shape), np.divmod(indices.astype(int), window[1])
        y[n, i * window[0] + a, j * window[1] + e, c] = x
        return y

    indices = random.integers(window[0] * window[1], size=shape) + random.choice(
        [0, 0.1, -0.5], shape
    )
    inputs = [random.random(shape, "f4"), indices.astype("f4")]
    opcheck(
        None, "MaxUnpooling2D", inputs, options=options(VALID, window, window), reference=unpooled
    )


@pytest.mark.parametrize(
    ("indices", "strides", "window", "expected"),
    [
        (
            [[3, 2, 0], [0, 5, 1]],
            (1, 2),
            (2, 3),
            [
                [0, 0, 0, 0, 3, 0, 0, 0, 0],
                [4, 0, 0, 0, 0, 6, 0, 0, 0],
                [0, 0, 0, 0, 5, 0, 0, 0, 0],
                [0] * 9,
            ],
        ),
        ([[3, 2], [1, 0]], (4, 3), (2, 2), [[0, 1, 0, 2], [0] * 4, [0] * 4, [0, 3, 0, 4]]),
    ],
)
def test_unpooling_with_another_stride(indices, strides, window, expected):
    """The expected values are MediaPipe 0.10.14's."""
    indices, expected = (np.float32(each)[None, ..., None] for each in (indices, expected))
    x = np.arange(1, indices.size + 1, dtype="f4").reshape(indices.shape)
    raw = options(SAME, strides, window)
    opcheck(None, "MaxUnpooling2D", [x, indices], options=raw, reference=lambda *_: expected)


ONES = np.ones((1, 2, 2, 1), "f4")


@pytest.mark.parametrize(
    ("op", "inputs", "raw", "message"),
    [
        ("MaxUnpooling2D", [ONES, ONES * 4], options(1, (2, 2), (2, 2)), "outside its window"),
        ("MaxUnpooling2D", [ONES, -ONES], options(1, (2, 2), (2, 2)), "outside its window"),
        ("MaxUnpooling2D", [ONES, ONES * np.nan], options(1, (2, 2), (2, 2)), "outside its window"),
        ("MaxUnpooling2D", [ONES, ONES[:, :1]], options(1, (2, 2), (2, 2)), "shape of input 0"),
        ("MaxUnpooling2D", [ONES, ONES], options(1, (4, 4), (2, 2)), "outside the output"),
        ("MaxUnpooling2D", [ONES, ONES], options(1, (2, 2)), "have 12 bytes, and need 20"),
        (
            "Convolution2DTransposeBias",
            [ONES, ONES, ONES[0, 0, 0]],
            options(0, (1, 1)),
            "padding is 0",
        ),
        ("Convolution2DTransposeBias", [ONES, ONES, ONES[0, 0, 0]], options(1, (0, 1)), "stride"),
        ("Convolution2DTransposeBias", [ONES, ONES, ONES], options(1, (1, 1)), "input 2"),
    ],
)
def test_bad_options_and_data(op, inputs, raw, message):
    with pytest.raises(nnpkg.KernelError, match=message):
        opcheck(None, op, inputs, options=raw)
