import itertools

import numpy as np

from oracle.calls import call, cases, strings, values

i32 = np.int32
PRECISIONS = (("float32", "complex64", 2e-4), ("float64", "complex128", 1e-10))


def transforms(rng, shape, lengths, precision=PRECISIONS[0]):
    """All four kinds. The spectra are random, so that no real signal has them."""
    real, complex_, limit = precision
    suffix, lengths = {1: "", 2: "2D", 3: "3D"}[len(lengths)], i32(lengths)
    x, z = values(rng, shape, real), values(rng, shape, complex_)
    yield call(f"FFT{suffix}", input=z).within(limit)
    yield call(f"IFFT{suffix}", input=z)
    yield call(f"RFFT{suffix}", input=x, fft_length=lengths, Tcomplex=complex_).within(limit)
    yield call(f"IRFFT{suffix}", input=z, fft_length=lengths, Treal=real)


@cases
def fourier(rng):
    lengths = (1, 2, 3, 4, 5, 6, 7, 8, 14, 15, 16, 22, 45, 97, 128, 400, 512, 1001)
    for length, batch in itertools.product(lengths, ((), (11,))):
        yield from transforms(rng, (*batch, length), [length])
    for precision in PRECISIONS:
        yield from transforms(rng, (2, 13), [10], precision)
        yield from transforms(rng, (3, 6, 7), [6, 7], precision)
        yield from transforms(rng, (2, 7, 10), [5, 8], precision)
        yield from transforms(rng, (2, 4, 3, 5), [3, 3, 4], precision)
    yield from transforms(rng, (1, 4, 1), [1, 4, 1])
    yield from transforms(rng, (3, 1, 8), [1, 8])
    yield from transforms(rng, (100, 256), [256])
    yield from transforms(rng, (0, 4), [4])
    yield from transforms(rng, (2, 0), [0])
    z = values(rng, (3, 4, 5), "complex64")
    for lengths in ([8], [9], [4, 8], [3, 4, 9]):
        yield call(f"IRFFT{len(lengths)}D".replace("1D", ""), input=z, fft_length=i32(lengths))
    for lengths in ([10], [-1], [2, 2], 4):
        yield call("IRFFT", input=z, fft_length=i32(lengths)).fails()
        yield call("RFFT", input=z.real.copy(), fft_length=i32(lengths)).fails()
    yield call("IRFFT2D", input=z, fft_length=i32([5, 8])).fails()
    yield call("FFT2D", input=z[0, 0]).fails()


@cases
def spectrograms(rng):
    for shape, size, stride, squared in [
        ((100, 1), 32, 16, True), ((100, 2), 30, 7, False), ((50, 3), 2, 9, True),
        ((10, 1), 10, 1, False), ((10, 2), 16, 4, False), ((0, 1), 4, 4, False),
    ]:  # fmt: skip
        options = {"window_size": size, "stride": stride, "magnitude_squared": squared}
        yield call("AudioSpectrogram", input=values(rng, shape), **options)
    yield call("AudioSpectrogram", input=values(rng, (9,)), window_size=4, stride=2).fails()

    def mfcc(shape, rate=16000, **options):
        return call("Mfcc", spectrogram=values(rng, shape) ** 2, sample_rate=i32(rate), **options)

    yield mfcc((1, 5, 257))
    yield mfcc((2, 3, 129), 8000, dct_coefficient_count=40)
    yield mfcc((1, 2, 17))  # Some bands get no bin.
    yield mfcc((1, 0, 257))
    limits = {"lower_frequency_limit": 125.5, "upper_frequency_limit": 7600.25}
    yield mfcc((1, 2, 513), 44100, filterbank_channel_count=20, **limits)
    yield mfcc((1, 2, 65), lower_frequency_limit=0.0, upper_frequency_limit=8000.0)
    yield mfcc((2, 257)).fails()
    yield mfcc((1, 2, 1)).fails()
    yield mfcc((1, 2, 257), 0).fails()
    yield mfcc((1, 2, 257), dct_coefficient_count=41).fails()
    yield mfcc((1, 2, 257), lower_frequency_limit=5000.0).fails()


@cases
def wav_files(rng):
    def encoded(audio, rate=8000):
        return call("EncodeWav", audio=np.float32(audio), sample_rate=i32(rate))

    for shape in ((20, 1), (7, 3), (0, 2)):
        yield (made := encoded(values(rng, shape)))
        for channels, samples in ((-1, -1), (1, 4), (4, 30), (0, 0)):
            options = {"desired_channels": channels, "desired_samples": samples}
            yield call("DecodeWav", contents=made[0], **options)
    yield encoded(np.float32([[0.5, 1.5, 2.5, -0.5, -2.5, np.inf, -np.inf]]) / 32768, 44100)
    yield encoded([0.5]).fails()
    yield encoded([[0.5]], 0).fails()
    header = b"RIFF\x34\0\0\0WAVEfmt \x10\0\0\0\1\0\1\0\x40\x1f\0\0\x80\x3e\0\0\2\0\x10\0"
    whole = header + b"LIST\4\0\0\0INFOdata\4\0\0\0\1\2\3\xff"
    yield call("DecodeWav", contents=strings(whole))
    for broken in (
        b"",
        b"no WAV file at all",
        header,
        whole[:-2],
        whole.replace(b"\2\0\x10", b"\1\0\x08"),
    ):
        yield call("DecodeWav", contents=strings(broken)).fails()
