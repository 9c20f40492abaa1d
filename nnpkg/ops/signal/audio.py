"""TensorFlow's audio ops: WAV files, spectrograms and mel cepstra."""

from __future__ import annotations

import io
import wave
from functools import lru_cache

import numpy as np

import nnpkg
from nnpkg.ops._tensorflow import Array, checked_shape, declarer, of_rank, require, scalar

ops = nnpkg.Registry()
op = declarer(ops)

_FULL_SCALE = 1 << 15


@op("DecodeWav", "string contents", "float32 audio, int32 sample_rate")
def decode_wav(
    contents: Array, *, desired_channels: int, desired_samples: int
) -> tuple[Array, int]:
    try:
        with wave.open(io.BytesIO(scalar("contents", contents))) as file:
            channels, width, rate, frames, *_ = file.getparams()
            data = file.readframes(frames)
    except (wave.Error, EOFError, RuntimeError) as error:
        raise ValueError(f"contents is no WAV file of PCM samples: {error!r}") from None
    require(width == 2, f"the WAV file must have samples of 16 bits, not {8 * width}")
    require(len(data) == 2 * frames * channels, "the WAV file is cut short")
    samples = np.frombuffer(data, np.int16).reshape(frames, channels)
    wanted = zip((desired_samples, desired_channels), samples.shape)
    audio = np.zeros(checked_shape(has if size == -1 else size for size, has in wanted), np.float32)
    audio[:frames, :channels] = samples[: len(audio), : audio.shape[1]]
    audio[:frames, channels:] = samples[: len(audio), -1:]  # The last channel is repeated.
    return audio / _FULL_SCALE, rate


@op("EncodeWav", "float32 audio, int32 sample_rate", "string")
def encode_wav(audio: Array, sample_rate: Array) -> bytes:
    rate, channels = scalar("sample_rate", sample_rate), of_rank("audio", audio, 2).shape[1]
    require(0 < channels < 1 << 15, f"a WAV file cannot have {channels} channels")
    require(0 < rate * channels < 1 << 31, f"a WAV file cannot have the sample rate {rate}")
    scaled = np.nan_to_num(audio.astype(np.float64) * _FULL_SCALE)
    samples = np.trunc(scaled + np.copysign(0.5, scaled)).clip(-_FULL_SCALE, _FULL_SCALE - 1)
    with wave.open(result := io.BytesIO(), "wb") as file:
        file.setparams((channels, 2, rate, len(audio), "NONE", ""))
        file.writeframes(samples.astype(np.int16).tobytes())
    return result.getvalue()


@op("AudioSpectrogram", "float32 input", "float32")
def spectrogram(x: Array, *, window_size: int, stride: int, magnitude_squared: bool) -> Array:
    samples, channels = of_rank("input", x, 2).shape
    require(window_size > 1 and stride > 0, "window_size must be above 1, and stride above 0")
    length = 1 << (window_size - 1).bit_length()
    frames = max(0, (samples - window_size) // stride + 1)
    if not all(shape := checked_shape((channels, frames, length // 2 + 1))):
        return np.zeros(shape, np.float32)
    window = 0.5 - 0.5 * np.cos(2 * np.pi / window_size * np.arange(window_size))
    pieces = np.lib.stride_tricks.sliding_window_view(x.T, window_size, 1)[:, ::stride]
    spectrum = np.fft.rfft(pieces * window, length)
    power: Array = spectrum.real**2 + spectrum.imag**2
    return power if magnitude_squared else np.sqrt(power)


@lru_cache(4)
def _mel_weights(bins: int, rate: int, lowest: float, highest: float, channels: int) -> Array:
    """Triangles that overlap by half, evenly spaced in mels. One column for each."""
    require(bins > 1 and rate > 0, "it needs two bins or more, and a positive sample_rate")
    require(0 <= lowest < highest, "the frequency limits must be in order, and not negative")
    step = 0.5 * rate / (bins - 1)
    require(highest / step < bins, "upper_frequency_limit is above half the sample rate")
    weights = np.zeros(checked_shape((bins, channels)))
    used = np.arange(int(1.5 + lowest / step), int(highest / step) + 1)
    low, high = np.log1p(lowest / 700), np.log1p(highest / 700)
    places = (np.log1p(used * step / 700) - low) / (high - low) * (channels + 1)
    weights[used] = np.maximum(0, 1 - abs(places[:, None] - np.arange(1, channels + 1)))
    return weights


@lru_cache(4)
def _cosines(channels: int, count: int) -> Array:
    checked_shape((channels, count))
    angles = np.pi / channels * np.outer(np.arange(channels) + 0.5, np.arange(count))
    return np.asarray(np.sqrt(2 / channels) * np.cos(angles))


@op("Mfcc", "float32 spectrogram, int32 sample_rate", "float32")
def mfcc(
    power: Array,
    sample_rate: Array,
    *,
    lower_frequency_limit: float,
    upper_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Array:
    channels, count = filterbank_channel_count, dct_coefficient_count
    require(0 < count <= channels, "dct_coefficient_count must be from 1 to the channel count")
    *batch, bins = of_rank("spectrogram", power, 3).shape
    checked_shape((*batch, channels))
    rate = scalar("sample_rate", sample_rate)
    weights = _mel_weights(bins, rate, lower_frequency_limit, upper_frequency_limit, channels)
    energies = np.sqrt(power, dtype=np.float64) @ weights
    return np.asarray(np.log(np.maximum(energies, 1e-12)) @ _cosines(channels, count))
