"""How a case is written: as calls of `tf.raw_ops`, which are only recorded here.

    @cases
    def lists(rng):
        yield call("Cumsum", x=values(rng, (2, 3)), axis=np.int32(1), reverse=True)
        yield call("Cumsum", x=values(rng, (2, 3)), axis=np.int32(2)).fails()
        made = call("TensorListFromTensor", tensor=values(rng, (2, 3)), element_shape=np.int32(-1))
        yield call("TensorListLength", input_handle=made[0])

An input is an array, an earlier call's output, or a list of those. A dtype is given by its name.
"""

import dataclasses
from collections.abc import Callable

import ml_dtypes  # noqa: F401  (It gives numpy the name bfloat16.)
import numpy as np

FLOATS = ("float16", "bfloat16", "float32", "float64")
COMPLEXES = ("complex64", "complex128")
INDICES = ("int32", "int64")
INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")


@dataclasses.dataclass(eq=False)
class Call:
    op: str
    arguments: dict
    earlier: tuple = ()
    must_fail: bool = False
    tolerance: float | None = None
    compare: Callable | None = None

    def __getitem__(self, position):
        """One of its outputs, for a later call. Lists of outputs count as their items."""
        return Output(self, position)

    def after(self, *earlier):
        """Has those calls run first, in this order, for their effects."""
        return dataclasses.replace(self, earlier=earlier)

    def fails(self):
        """TensorFlow must refuse it when it runs, and so must nnpkg."""
        return dataclasses.replace(self, must_fail=True)

    def within(self, tolerance):
        """In place of the dtype's own, both relative and absolute."""
        return dataclasses.replace(self, tolerance=tolerance)

    def judged_by(self, compare):
        """Where the answer is not unique: `compare(ours, theirs)` gets both lists of outputs."""
        return dataclasses.replace(self, compare=compare)


@dataclasses.dataclass
class Output:
    call: Call
    position: int


def call(op, /, **arguments):
    return Call(op, arguments)


def cases(generator):
    """Marks a generator of cases. It gets a seeded numpy Generator."""
    generator.yields_cases = True
    return generator


def values(rng, shape, dtype="float32"):
    """Small random values of any dtype."""
    if dtype == "string":
        words = np.array([b"", b"a", b"b c", "gr\u00fcn".encode(), b"\xff\0z\0"], object)
        return np.asarray(words[rng.integers(0, len(words), shape)], object)
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype in INTEGERS:
        return np.asarray(rng.integers(0 if dtype[0] == "u" else -9, 10, shape), dtype)
    real = rng.standard_normal(shape)
    return np.asarray(real + 1j * rng.standard_normal(shape) if dtype in COMPLEXES else real, dtype)


def strings(value):
    """Text or bytes, nested in lists or not, as a string tensor."""
    array = np.array(value, object)
    for at, item in enumerate(array.flat):
        array.flat[at] = item.encode() if isinstance(item, str) else item
    return array


def program(last):
    """The calls that a case needs, in order, as plain data. An output is `{call: position}`."""
    steps, numbers = [], {}

    def plain(value):
        if isinstance(value, Output):
            return {number(value.call): value.position}
        return list(map(plain, value)) if isinstance(value, list) else value

    def number(each):
        if each not in numbers:
            for earlier in each.earlier:
                number(earlier)
            steps.append((each.op, {key: plain(value) for key, value in each.arguments.items()}))
            numbers[each] = len(steps) - 1
        return numbers[each]

    number(last)
    return steps
