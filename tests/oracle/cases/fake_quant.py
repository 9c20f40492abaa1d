import itertools

import numpy as np

from oracle.calls import call, cases, values

f32 = np.float32
# In quarters, so that many values lie halfway between two steps.
X = np.arange(-30, 30, dtype=f32).reshape(4, 5, 3) / 4
WIDTHS = ({}, {"num_bits": 3, "narrow_range": True}, {"num_bits": 16})


@cases
def with_min_and_max(rng):
    dy = values(rng, X.shape)

    def both(op, x=X, dy=dy, **rest):
        return call(op, inputs=x, **rest), call(f"{op}Gradient", gradients=dy, inputs=x, **rest)

    ranges = ((-6, 6), (0, 6), (-1, 1), (-0.1, 3.3), (1, 4), (-5, -2))
    for width, (low, high) in itertools.product(WIDTHS, ranges):
        yield from both("FakeQuantWithMinMaxArgs", min=low, max=high, **width)
        yield from both("FakeQuantWithMinMaxVars", min=f32(low), max=f32(high), **width)
    yield from both("FakeQuantWithMinMaxVars", min=f32(0), max=f32(0))
    yield from both("FakeQuantWithMinMaxVars", X[:0], dy[:0], min=f32(0), max=f32(1))
    per_channel = "FakeQuantWithMinMaxVarsPerChannel"
    limits = {"min": f32([-6, 0, -1]), "max": f32([6, 0, 2])}
    for width in WIDTHS:
        yield from both(per_channel, **limits, **width)
    yield from both(per_channel, X[0, 0], dy[0, 0], **limits)
    for refused in (
        both("FakeQuantWithMinMaxArgs", min=1, max=1),
        both("FakeQuantWithMinMaxArgs", num_bits=17),
        both("FakeQuantWithMinMaxVars", **limits),
        both(per_channel, min=f32([0, 0]), max=f32([1, 1])),
        both("FakeQuantWithMinMaxArgs", dy=dy[0])[1:],
    ):
        yield from (each.fails() for each in refused)


@cases
def with_a_scale(rng):
    def scaled(low, high, x=X, version=4, **rest):
        low, high = np.array(low, x.dtype), np.array(high, x.dtype)
        return call(
            f"QuantizeAndDequantizeV{version}", input=x, input_min=low, input_max=high, **rest
        )

    for width, signed in itertools.product(WIDTHS, (False, True)):
        for low, high in ((-4, 1), (-1, 5), (0, 0)):
            yield scaled(low, high, range_given=True, signed_input=signed, **width)
        yield scaled(0, 0, signed_input=signed, **width)
    yield scaled(-8, 7, range_given=True, num_bits=4, round_mode="HALF_UP")
    yield scaled(-8, 7, X.astype(float), version=2, range_given=True, num_bits=4)
    # Given limits for each channel, TensorFlow's V2 and V4 wrongly ask for scalars.
    yield scaled([-1, -2, 0], [1, 5, 3], version=3, num_bits=np.int32(8), axis=2)
    yield scaled([0] * 5, [0] * 5, axis=1)
    yield scaled(0, 0, np.zeros(3, f32))
    yield scaled(0, 1, X[:0], range_given=True)
    yield scaled(-2, 3, version=3, num_bits=np.int32(5))
    yield scaled(1, 0, range_given=True).fails()
    yield scaled(0, 0, axis=3).fails()
    yield scaled([0, 0], [1, 1], range_given=True, axis=2).fails()
    yield scaled(0, 0, num_bits=62).fails()
