"""The Signal ops against TFLite Micro itself, on silence, full scale and everything between."""

import numpy as np
import pytest

import nnpkg

from builder import Model
from helpers import need_module

SIZE = 32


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


def agree(op, frames, constants, outputs, **options):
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
            for at, got in enumerate(session.run(list(arrays))):
                np.testing.assert_array_equal(got, micro.get_output(at), f"for {arrays}")


@pytest.mark.parametrize("shift", [0, 12, 15, 31])
def test_window(shift):
    x = extremes("i2")
    agree("Window", [x, x[::-1].copy()], [], [((SIZE,), "int16")], shift=shift)


@pytest.mark.parametrize("size", [1, 2, 3, SIZE])
def test_auto_scale(size):
    agree("FftAutoScale", [extremes("i2", size)], [], [((size,), "int16"), ((), "int32")])


@pytest.mark.parametrize(("size", "length"), [(8, 8), (32, 32), (31, 128), (480, 512)])
def test_rfft(size, length):
    agree("Rfft", [extremes("i2", size)], [], [((length + 2,), "int16")], fft_length=length, T=7)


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
