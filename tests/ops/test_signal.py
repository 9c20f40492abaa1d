"""Each op against its formula in exact integers."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nnpkg
from nnpkg.testing import opcheck

from builder import Model
from helpers import same

SEEDS, SIZES = st.integers(0, 1 << 30).map(np.random.default_rng), st.integers(1, 40)
settings = settings(max_examples=30)


def check(op, inputs, expected, **options):
    same(opcheck(None, f"Signal{op}", inputs, expected, options=options), expected)


def spread(random, size, dtype):
    """Values of every bit length."""
    values = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, size, dtype, endpoint=True)
    return values >> random.integers(np.iinfo(dtype).bits, size=size).astype(dtype)


@settings
@given(SEEDS, SIZES, st.integers(0, 20))
def test_window(random, size, shift):
    x, w = spread(random, (2, size), "i2"), spread(random, size, "i2")
    check(
        "Window",
        [x, w],
        [((x.astype(int) * w) >> shift).clip(-32768, 32767).astype("i2")],
        shift=shift,
    )


@settings
@given(SEEDS, SIZES, st.integers(0, 15))
def test_auto_scale(random, size, quiet):
    x = spread(random, size, "i2").clip(-32767) >> quiet
    bits = 15 - int(abs(x).max()).bit_length() if x.any() else 0
    check("FftAutoScale", [x], [x << bits, np.array(bits, "i4")])


@pytest.mark.parametrize(
    ("x", "bits"),
    [([0, 0], 0), ([-32768], 0), ([5, -32768], 0), ([-32768, 5], 12), ([-32768, -5], 0),
     ([-32768, -5, -7], 12), ([9, -32768, 0], 0)],
)  # fmt: skip
def test_auto_scale_at_the_limits(x, bits):
    """These are TFLite Micro's answers."""
    check("FftAutoScale", [np.int16(x)], [np.int16(x) << bits, np.array(bits, "i4")])


def fixed_rfft(x, length):
    def rounded(z):
        return np.floor((z.real + 16384) / 32768) + 1j * np.floor((z.imag + 16384) / 32768)

    def twiddle(angle):
        return np.floor(0.5 + 32767 * np.cos(angle)) + 1j * np.floor(0.5 + 32767 * np.sin(angle))

    def fft(z):
        if len(z) == 1:
            return z
        parts = [rounded(fft(z[r::4]) * 8191) for r in range(4)]
        angles = -2 * np.pi * np.arange(len(z) // 4) / len(z)
        parts[1:] = [rounded(parts[r] * twiddle(r * angles)) for r in (1, 2, 3)]
        return np.concatenate(
            [sum(parts[r] * (1, -1j, -1, 1j)[r * q % 4] for r in range(4)) for q in range(4)]
        )

    padded, n = np.pad(x, (0, length - len(x))), length // 2
    z, k = fft(padded[::2] + 1j * padded[1::2].astype(float)), np.arange(1, n // 2 + 1)
    d, u, v = (rounded(part * 16383) for part in (z[0], z[k], z[n - k].conj()))
    t, y = rounded((u - v) * twiddle(-np.pi * (k / n + 0.5))), np.zeros(n + 1, complex)
    y[0], y[n], y[k] = d.real + d.imag, d.real - d.imag, (u + v + t) / 2
    y[n - k] = (u + v - t).conj() / 2
    return np.floor(y.view(float)).astype("i2")


@settings
@given(SEEDS, st.sampled_from([8, 32, 128, 512, 2048]), st.integers(0, 5))
def test_rfft(random, length, short):
    x = random.integers(-16000, 16000, (2, length - short), "i2")
    expected = np.stack([fixed_rfft(row, length) for row in x])
    check("Rfft", [x], [expected], fft_length=length, T=7)
    assert abs(expected - (np.fft.rfft(x, length) / length).view(float)).max() < 5


@settings
@given(SEEDS, SIZES)
def test_energy(random, bins):
    x, (start, end) = (
        spread(random, 2 * bins, "i2"),
        sorted(random.integers(bins + 1, size=2).tolist()),
    )
    expected = np.zeros(bins, "u4")
    expected[start:end] = (x.astype(int).reshape(-1, 2) ** 2).sum(1)[start:end]
    check("Energy", [x], [expected], start_index=start, end_index=end)


@settings
@given(SEEDS, SIZES)
def test_filter_bank(random, channels):
    energy, weights = spread(random, 30, "u4"), random.integers(4096, size=(2, 30), dtype="i2")
    bands = random.integers(15, size=(3, channels + 1), dtype="i2")
    up, down = (
        np.array([w[j : j + n].astype(int) @ energy[i : i + n] for i, j, n in bands.T])
        for w in weights
    )
    check(
        "FilterBank",
        [energy, *weights, *bands],
        [(up[1:] + down[:-1]).astype("u8")],
        num_channels=channels,
    )


@settings
@given(SEEDS, st.integers(0, 5))
def test_square_root(random, bits):
    x = np.append(
        spread(random, 40, "u8"),
        np.array([0, 2**32 - 1, 2**32, 2**64 - 1, 3037000500**2 - 1], "u8"),
    )
    roots = [min((math.isqrt(4 * v) + 1) // 2, 2**32 - 1 if v >> 32 else 65535) for v in x.tolist()]
    check("FilterBankSquareRoot", [x, np.int32(bits)], [np.uint32(roots) >> bits])


@settings
@given(SEEDS, SIZES, st.booleans())
def test_spectral_subtraction(random, size, clamping):
    smoothing = random.integers(1 << 14, size=2).tolist()
    options = {
        "smoothing_bits": 10,
        "spectral_subtraction_bits": 14,
        "min_signal_remaining": 819,
        "clamping": clamping,
    }
    for prefix, value in zip(("", "alternate_"), smoothing):
        options |= {f"{prefix}smoothing": value, f"{prefix}one_minus_smoothing": (1 << 14) - value}
    model, noise, new = Model(), 0, np.resize(smoothing, size)
    x = model.input((size,), "uint32")
    model.output(
        *model.custom(
            "SignalFilterBankSpectralSubtraction", [x], [model.like(x), model.like(x)], options
        )
    )
    with nnpkg.Session(model.save()) as session:
        for x in spread(random, (4, size), "u4").astype(int):
            scaled = (x << 10) % 2**32
            noise = (scaled * new + noise * ((1 << 14) - new)) >> 14
            y = np.maximum((scaled - np.minimum(scaled, noise)) >> 10, (x * 819) >> 14)
            noise = np.minimum(scaled, noise) if clamping else noise
            same(session.run([x.astype("u4")]), [y.astype("u4"), noise.astype("u4")])


@settings
@given(SEEDS, SIZES, st.integers(0, 12))
def test_pcan(random, size, shift):
    g = random.integers(0, 10_000, 125).tolist()

    def one(x, noise):
        f, j = ((noise << 11) >> noise.bit_length()) & 1023, 4 * noise.bit_length() - 6
        gain = (
            g[noise]
            if noise <= 2
            else g[j] + (((((g[j + 2] * f) >> 5) + 32 * g[j + 1]) * f + 16384) >> 15)
        )
        snr = ((x * gain) >> shift) % 2**32
        return snr * snr >> 20 if snr < 8192 else (snr >> 6) - 64

    x, noise = spread(random, (2, size), "u4")
    expected = np.uint32(list(map(one, x.tolist(), noise.tolist())))
    check("PCAN", [x, noise, np.int16(g)], [expected], snr_shift=shift)


@settings
@given(SEEDS, SIZES, st.integers(0, 6), st.integers(1, 4000))
def test_log(random, size, bits, scale):
    u = [round(65536 * (math.log2(1 + k / 128) - k / 128)) for k in range(129)]

    def one(v):
        e = max(v.bit_length() - 1, 0)
        f = ((v - 2**e) << 16) >> e
        log = (e << 16) + f + u[f >> 9] + (((u[(f >> 9) + 1] - u[f >> 9]) * (f & 511)) >> 16)
        return min(32767, (scale * ((45426 * log + 32768) >> 16) + 32768) % 2**32 >> 16) * (v > 1)

    x = spread(random, size, "u4")
    expected = np.int16([one((v << bits) % 2**32) for v in x.tolist()])
    check("FilterBankLog", [x], [expected], input_correction_bits=bits, output_scale=scale)


I2, U4, U8 = (np.full(4, 3, dtype) for dtype in ("i2", "u4", "u8"))


@pytest.mark.parametrize(
    ("op", "inputs", "output", "options", "message"),
    [
        ("Window", [I2, I2[:2]], I2, {"shift": 1}, "input 1"),
        ("Window", [I2, I2], I2, {"shift": 99}, "shift"),
        ("Rfft", [I2], I2, {"fft_length": 14}, "no prime factor above 5"),
        ("Irfft", [I2], I2, {"fft_length": 4}, "must be fft_length"),
        ("Delay", [I2], I2, {"delay_length": 1 << 40}, "too large"),
        ("OverlapAdd", [I2[None]], I2, {"frame_step": 5}, "frame_step"),
        ("Energy", [I2], U4, {"start_index": 0, "end_index": 3}, "end_index"),
        ("FilterBank", [U4, *[I2] * 5], U8, {"num_channels": 3}, "channel 0 reaches outside"),
        ("FilterBankSquareRoot", [U8, np.int32(-1)], U4, {}, "shift is -1"),
        ("PCAN", [U4, U4, I2], U4, {"snr_shift": 1}, "125 entries"),
    ],
)
def test_bad_options_and_data(op, inputs, output, options, message):
    with pytest.raises(nnpkg.KernelError, match=message):
        check(op, inputs, [output], **options)
