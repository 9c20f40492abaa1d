"""The ops of quantization-aware training, which round floats to the values that integers hold."""

from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import Array, declarer, like_first, require, scalar
from ._formulas import checked_axis

ops = nnpkg.Registry()
op = declarer(ops)

HALF = np.float32(0.5)


class Grid:
    """Evenly spaced values from about `low` to about `high`, moved so that 0 is one of them."""

    def __init__(self, low: Array, high: Array, num_bits: int, narrow_range: bool) -> None:
        require(2 <= num_bits <= 16, f"num_bits must be from 2 to 16, not {num_bits}")
        first, last = np.float32(narrow_range), np.float32(2**num_bits - 1)
        self.step, self.inverse = (high - low) / (last - first), (last - first) / (high - low)
        zero = np.floor(np.clip(first - low / self.step, first, last) + HALF)
        self.low, self.high = (first - zero) * self.step, (last - zero) * self.step

    def nearest(self, x: Array, divides: bool) -> Any:
        """TensorFlow's ops differ in whether they divide by the step, which decides near ties."""
        offset = np.clip(x, self.low, self.high) - self.low
        steps = offset / self.step if divides else offset * self.inverse
        return np.floor(steps - np.floor(HALF - self.low * self.inverse) + HALF) * self.step

    def gradients(self, dy: Array, x: Array) -> tuple[Any, Any, Any]:
        """Each element's share in those of x, `low` and `high`."""
        require(dy.shape == x.shape, "the gradients and the inputs must have one shape")
        inside = (x >= self.low) & (x <= self.high)
        return dy * inside, dy * (x < self.low), dy * (x > self.high)


def fixed_grid(low: float, high: float, num_bits: int, narrow_range: bool) -> Grid:
    require(low < high, f"min must be below max, and they are {low} and {high}")
    return Grid(np.array(low, np.float32), np.array(high, np.float32), num_bits, narrow_range)


@op("FakeQuantWithMinMaxArgs", "float32 x", "float32", shape=like_first)
def with_args(x: Array, *, min: float, max: float, num_bits: int, narrow_range: bool) -> Any:
    return fixed_grid(min, max, num_bits, narrow_range).nearest(x, divides=False)


@op("FakeQuantWithMinMaxArgsGradient", "float32 dy, float32 x", "float32", shape=like_first)
def args_gradient(
    dy: Array, x: Array, *, min: float, max: float, num_bits: int, narrow_range: bool
) -> Any:
    return fixed_grid(min, max, num_bits, narrow_range).gradients(dy, x)[0]


def declare_with_vars(name: str, per_channel: bool) -> None:
    inputs = "float32 x, float32 min, float32 max"

    def is_unset(x: Array, low: Array, high: Array) -> Any:
        """Both limits are 0 until training has seen some values."""
        wanted = x.shape[-1:] if per_channel else ()
        require(x.ndim or not per_channel, "x must have an axis of channels")
        require(low.shape == high.shape == wanted, f"min and max must have the shape {[*wanted]}")
        return (low == 0) & (high == 0)

    @op(name, inputs, "float32", shape=like_first)
    def forward(x: Array, low: Array, high: Array, *, num_bits: int, narrow_range: bool) -> Array:
        unset = is_unset(x, low, high)
        return np.where(unset, 0, Grid(low, high, num_bits, narrow_range).nearest(x, divides=True))

    @op(name + "Gradient", "float32 dy, " + inputs, "float32 dx, float32 dmin, float32 dmax")
    def gradient(
        dy: Array, x: Array, low: Array, high: Array, *, num_bits: int, narrow_range: bool
    ) -> tuple[Array, ...]:
        unset = is_unset(x, low, high)
        dx, *limits = Grid(low, high, num_bits, narrow_range).gradients(dy, x)
        axes = tuple(range(x.ndim - per_channel))
        return np.where(unset, dy, dx), *(np.where(unset, 0, each.sum(axes)) for each in limits)


declare_with_vars("FakeQuantWithMinMaxVars", per_channel=False)
declare_with_vars("FakeQuantWithMinMaxVarsPerChannel", per_channel=True)


SCALED = "float32|float64 x, float32|float64 min, float32|float64 max"


@op("QuantizeAndDequantizeV2", SCALED, "any", shape=like_first)
@op("QuantizeAndDequantizeV4", SCALED, "any", shape=like_first)
def scale_and_round(
    x: Array,
    low: Array,
    high: Array,
    *,
    signed_input: bool,
    num_bits: int,
    range_given: bool,
    round_mode: str,
    narrow_range: bool,
    axis: int,
) -> Any:
    """Unlike a `Grid`, this has a scale but no offset. An axis of -1 means one for all of x."""
    require(0 < num_bits < 63 - signed_input, f"num_bits cannot be {num_bits}")
    require(round_mode in ("HALF_TO_EVEN", "HALF_UP"), f"round_mode cannot be {round_mode}")
    require(axis >= -1, f"axis must be -1 or more, not {axis}")
    channels = () if axis == -1 else (x.shape[checked_axis(axis, x)],)
    others = tuple(each for each in range(x.ndim) if each != axis)
    if range_given:
        require(
            low.shape == high.shape == channels, f"min and max must have the shape {[*channels]}"
        )
        require((low <= high).all(), "min must not be above max")
        low, high = np.expand_dims(low, others), np.expand_dims(high, others)
    elif x.size:
        low, high = x.min(others, keepdims=True), x.max(others, keepdims=True)
    if not x.size:
        return x
    levels = 2 ** (num_bits - signed_input)
    first, last = np.array([signed_input * (narrow_range - levels), levels - 1], x.dtype)
    largest = np.finfo(x.dtype).max
    below = np.where(first * low > 0, first / low, largest)
    above = np.where(last * high > 0, last / high, largest)
    # The side that needs the coarser step keeps its limit, and the other side's grows.
    by_low = below < above
    step = np.where(by_low, low / first, high / last)
    if range_given:
        x = np.clip(x, np.where(by_low, low, first * step), np.where(by_low, last * step, high))
    scaled = x * np.minimum(below, above)
    return (np.floor(scaled + HALF) if round_mode == "HALF_UP" else np.rint(scaled)) * step


@op("QuantizeAndDequantizeV3", f"{SCALED}, int32 num_bits", "any", shape=like_first)
def with_bits_as_input(
    x: Array,
    low: Array,
    high: Array,
    num_bits: Array,
    *,
    signed_input: bool,
    range_given: bool,
    narrow_range: bool,
    axis: int,
) -> Any:
    return scale_and_round(
        x, low, high, signed_input=signed_input, num_bits=scalar("num_bits", num_bits),
        range_given=range_given, round_mode="HALF_TO_EVEN", narrow_range=narrow_range, axis=axis,
    )  # fmt: skip
