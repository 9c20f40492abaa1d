"""The Signal ops against TFLite Micro itself, on silence, full scale and everything between."""

import math
import platform

import numpy as np
import pytest

import nnpkg

from builder import Model
from helpers import need_module

SIZE = 32
TYPES = {"float32": 0, "int32": 2, "int16": 7}


def extremes(dtype, size=SIZE):
    """Constant frames at each limit, frames that mix the limits, and values of every bit length."""
    random, limits = np.random.default_rng(0), np.iinfo(dtype)
    edges = {
        limits.min,
        limits.min + 1,
        limits.max,
        limits.max // 2,
        limits.max // 2 + 1,
        0,
        1,
        2,
        3,
    }
    edges = np.array(sorted(edges | ({-1, -5} if limits.min else set())), dtype)
    noise = random.integers(limits.min, limits.max, (100, size), dtype, endpoint=True)
    spread = noise >> random.integers(limits.bits, size=noise.shape).astype(dtype)
    quiet = noise >> random.integers(limits.bits, size=(100, 1)).astype(dtype)
    clicks = quiet.copy()
    clicks[np.arange(100), np.arange(100) % size] = limits.min or limits.max
    constant, mixed = edges[:, None].repeat(size, 1), random.choice(edges, (100, size))
    return np.concatenate([constant, mixed, noise, spread, quiet, clicks])


def samples(dtype, shape):
    x = extremes("i2" if dtype == "float32" else dtype, math.prod(shape))[::5].reshape(-1, *shape)
    return x / np.float32(30000) if dtype == "float32" else x


def agree(op, frames, constants, outputs, tolerance=0, **options):
    """Runs one node on both runtimes. `frames` has the successive values of each input."""
    runtime = need_module("tflite_micro.python.tflite_micro.runtime")
    model = Model()
    inputs = [model.input(values.shape[1:], values.dtype.name) for values in frames]
    inputs += [model.const(value, value.dtype.name) for value in constants]
    results = [model.tensor(*output) for output in outputs]
    model.custom(f"Signal{op}", inputs, results, options)
    micro = runtime.Interpreter.from_bytes(model.output(*results).bytes(), arena_size=1 << 20)
    with nnpkg.Session(model.save()) as session:
        for arrays in zip(*frames):
            for at, array in enumerate(arrays):
                micro.set_input(array, at)
            micro.invoke()
            ours = session.run(list(arrays))
            # Until its last output says so, the frames of a Framer or a Stacker are undefined.
            skipped = ours[-1].dtype == bool and not ours[-1]
            for at in range(skipped, len(ours)):
                difference = ours[at].astype(object) - micro.get_output(at).astype(object)
                assert np.max(abs(difference)) <= tolerance, f"output {at}, for {arrays}"


@pytest.mark.parametrize("shift", [0, 12, 15, 31])
def test_window(shift):
    x = extremes("i2")
    agree("Window", [x, x[::-1].copy()], [], [((SIZE,), "int16")], shift=shift)


@pytest.mark.parametrize("size", [1, 2, 3, SIZE])
def test_auto_scale(size):
    agree("FftAutoScale", [extremes("i2", size)], [], [((size,), "int16"), ((), "int32")])


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("length", [4, 6, 8, 10, 32, 90, 256, 400, 480, 512])
def test_rfft_and_its_inverse(dtype, length):
    options = {"fft_length": length, "T": TYPES[dtype]}
    # A fused multiply-add rounds differently, and compilers for other processors use it.
    exact = dtype != "float32" or platform.machine() == "x86_64"
    for op, given, result in [
        ("Rfft", length, length + 2),
        ("Rfft", length - length // 4, length + 2),
        ("Irfft", length + 2, length),
    ]:
        x = samples(dtype, (2, given))
        agree(op, [x], [], [((2, result), dtype)], tolerance=0 if exact else 1e-3, **options)


@pytest.mark.parametrize("length", [0, 3, 8, 21])
def test_delay(length):
    agree("Delay", [samples("int16", (2, 8))], [], [((2, 8), "int16")], delay_length=length)


@pytest.mark.parametrize("dtype", ["int16", "float32"])
@pytest.mark.parametrize("step", [1, 3, 8])
def test_overlap_add(dtype, step):
    x, options = samples(dtype, (2, 3, 8)), {"frame_step": step, "T": TYPES[dtype]}
    agree("OverlapAdd", [x], [], [((2, 3 * step), dtype)], **options)


@pytest.mark.parametrize("prefill", [False, True])
@pytest.mark.parametrize(("size", "step"), [(4, 4), (5, 2), (16, 8), (27, 4)])
def test_framer(prefill, size, step):
    outputs = [((2, 8 // step, size), "int16"), ((), "bool")]
    options = {"frame_size": size, "frame_step": step, "prefill": prefill}
    agree("Framer", [samples("int16", (2, 8))], [], outputs, **options)


@pytest.mark.parametrize(("left", "right", "step"), [(0, 0, 1), (1, 0, 1), (2, 1, 2), (0, 2, 3)])
def test_stacker(left, right, step):
    outputs = [((5 * (left + 1 + right),), "int16"), ((), "bool")]
    options = {"stacker_left_context": left, "stacker_right_context": right, "stacker_step": step}
    agree("Stacker", [samples("int16", (5,))], [], outputs, num_channels=5, **options)


def test_energy():
    agree("Energy", [extremes("i2")], [], [((16,), "uint32")], start_index=0, end_index=16)


@pytest.mark.parametrize("row", [0, 4, 10, 20, 120])
def test_filter_bank(row):
    weights, starts = extremes("i2")[row], np.int16([0, 8, 16, 24])
    constants = [weights, weights[::-1], starts, starts, np.int16([8, 8, 4, 8])]
    agree("FilterBank", [extremes("u4")], constants, [((3,), "uint64")], num_channels=3)


@pytest.mark.parametrize("bits", [0, 1, 15, 31])
def test_square_root(bits):
    x = np.concatenate([extremes("u8"), extremes("u4").astype("u8")])
    agree("FilterBankSquareRoot", [x], [np.int32(bits)], [((SIZE,), "uint32")])


@pytest.mark.parametrize("clamping", [False, True])
@pytest.mark.parametrize(("smoothing_bits", "bits"), [(10, 14), (0, 14), (10, 0), (31, 30)])
def test_spectral_subtraction(clamping, smoothing_bits, bits):
    one = 1 << bits
    agree(
        "FilterBankSpectralSubtraction",
        [extremes("u4")],
        [],
        [((SIZE,), "uint32")] * 2,
        num_channels=SIZE,
        smoothing=one // 40,
        one_minus_smoothing=one - one // 40,
        alternate_smoothing=one // 16,
        alternate_one_minus_smoothing=one - one // 16,
        smoothing_bits=smoothing_bits,
        min_signal_remaining=one // 20,
        spectral_subtraction_bits=bits,
        clamping=clamping,
    )


@pytest.mark.parametrize("shift", [0, 6, 31])
@pytest.mark.parametrize("row", [0, 10, 20, 120, 220])
def test_pcan(shift, row):
    x, gains = extremes("u4"), extremes("i2", 125)[row]
    agree("PCAN", [x, x[::-1].copy()], [gains], [((SIZE,), "uint32")], snr_shift=shift)


@pytest.mark.parametrize("bits", [0, 3, 31])
@pytest.mark.parametrize("scale", [0, 1, 64, 1600, 4000, 1 << 20, (1 << 31) - 1])
def test_log(bits, scale):
    options = {"input_correction_bits": bits, "output_scale": scale}
    agree("FilterBankLog", [extremes("u4")], [], [((SIZE,), "int16")], **options)
