"""TFLite Micro's ops that carry samples over from one run to the next."""

from __future__ import annotations

import numpy as np

import nnpkg
from nnpkg.ops._tensorflow import Array, checked_shape, require

ops = nnpkg.Registry()


class _Stream:
    """Keeps samples along the last axis. It starts again if the other axes change."""

    kept: Array | None = None

    def earlier(self, batch: tuple[int, ...], zeros: int, dtype: np.dtype[np.generic]) -> Array:
        if self.kept is None or self.kept.shape[:-1] != batch:
            self.kept = np.zeros(checked_shape((*batch, zeros)), dtype)
        return self.kept

    def joined(self, x: Array, zeros: int) -> Array:
        require(x.ndim and x.size, "input 0 has no samples")
        return np.concatenate([self.earlier(x.shape[:-1], zeros, x.dtype), x], -1)


@ops.op("SignalDelay", version=1, schema="(int16 x, *, int delay_length) -> (int16)")
class Delay(_Stream):
    def __init__(self, *, delay_length: int) -> None:
        self.length = delay_length

    def __call__(self, x: Array) -> Array:
        result, self.kept = np.split(self.joined(x, self.length), [x.shape[-1]], -1)
        return result


@ops.op(
    "SignalFramer",
    version=1,
    schema="(int16 x, *, int frame_size, int frame_step, bool prefill) -> (int16, bool valid)",
)
class Framer(_Stream):
    """Gives a frame for each step of the input. It is all zeros while samples are lacking."""

    def __init__(self, *, frame_size: int, frame_step: int, prefill: bool) -> None:
        require(0 < frame_step <= frame_size, "frame_step must be from 1 to frame_size")
        self.size, self.step = frame_size, frame_step
        self.zeros = frame_size - frame_step if prefill else 0

    def __call__(self, x: Array) -> tuple[Array, Array]:
        samples = self.joined(x, self.zeros)
        count, rest = divmod(x.shape[-1], self.step)
        require(not rest, "the last size of input 0 must be a multiple of frame_step")
        frames = np.zeros(checked_shape((*x.shape[:-1], count, self.size)), x.dtype)
        if ready := max(0, (samples.shape[-1] - self.size) // self.step + 1):
            windows = np.lib.stride_tricks.sliding_window_view(samples, self.size, -1)
            frames[..., -ready:, :] = windows[..., :: self.step, :]
        self.kept = samples[..., ready * self.step :]
        return frames, np.array(ready == count)


@ops.op(
    "SignalOverlapAdd", version=1, schema="(int16|float32 x, *, int frame_step) -> (int16|float32)"
)
class OverlapAdd(_Stream):
    def __init__(self, *, frame_step: int) -> None:
        self.step = frame_step

    def __call__(self, x: Array) -> Array:
        require(x.ndim > 1 and x.size, "input 0 must have frames of samples")
        (count, size), step = x.shape[-2:], self.step
        require(0 < step <= size, "frame_step must be from 1 to the size of a frame")
        earlier = self.earlier(x.shape[:-2], 0, x.dtype)
        sums = np.zeros((*x.shape[:-2], (count - 1) * step + size), np.float32)  # Exact for int16.
        sums[..., : earlier.shape[-1]] = earlier
        for i in range(count):
            part = sums[..., i * step : i * step + size]
            part += x[..., i, :]
            if x.dtype == np.int16:
                part.clip(-32768, 32767, part)
        result, self.kept = np.split(sums.astype(x.dtype), [count * step], -1)
        return result


@ops.op(
    "SignalStacker",
    version=1,
    schema="(int16 x, *, int num_channels, int stacker_left_context, int stacker_right_context, "
    "int stacker_step) -> (int16, bool valid)",
)
class Stacker(_Stream):
    """Gives a frame with its neighbours. The first frame stands in for those before it."""

    def __init__(
        self,
        *,
        num_channels: int,
        stacker_left_context: int,
        stacker_right_context: int,
        stacker_step: int,
    ) -> None:
        left, right = stacker_left_context, stacker_right_context
        require(min(left, right) >= 0, "a context must not be negative")
        require(0 < stacker_step <= left + 1 + right, "stacker_step must be within the stack")
        (self.size,) = checked_shape([num_channels * (left + 1 + right)])
        self.channels, self.left, self.step = num_channels, left, num_channels * stacker_step

    def __call__(self, x: Array) -> tuple[Array, Array]:
        require(x.shape == (self.channels,), "input 0 must have the shape [num_channels]")
        if self.kept is None:
            self.kept = np.tile(x, self.left)
        self.kept = stack = self.joined(x, 0)
        if len(stack) < self.size:
            return np.zeros(self.size, x.dtype), np.array(False)
        self.kept = stack[self.step :]
        return stack, np.array(True)
