"""Element types, and what is known about a tensor apart from its data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
Shape = tuple[int, ...]

# Name and bits per element, by the type's number in .tflite files.
TYPES = (
    ("float32", 32), ("float16", 16), ("int32", 32), ("uint8", 8), ("int64", 64), ("string", 0),
    ("bool", 8), ("int16", 16), ("complex64", 64), ("int8", 8), ("float64", 64),
    ("complex128", 128), ("uint64", 64), ("resource", 0), ("variant", 0), ("uint32", 32),
    ("uint16", 16), ("int4", 4), ("bfloat16", 16), ("int2", 2), ("uint4", 4),
    ("float8_e4m3fn", 8), ("float8_e5m2", 8),
)  # fmt: skip
TYPE_CODES = {name: code for code, (name, _) in enumerate(TYPES)}
STRING, RESOURCE, VARIANT = 5, 13, 14
# The kinds of plain values that each kind of dtype takes.
_CONVERTS_FROM = {"b": "b", "i": "biu", "u": "biu", "c": "biufc"}


@cache
def numpy_dtype(code: int) -> np.dtype[Any]:
    """Strings are objects (bytes). Types that hold no numbers are a void of their name."""
    name = TYPES[code][0] if 0 <= code < len(TYPES) else f"type{code}"
    if code == STRING:
        return np.dtype(object)
    if code in (RESOURCE, VARIANT) or name not in TYPE_CODES:
        return np.dtype([(name, "V0")])
    if hasattr(np, name + "_" * (name == "bool")):
        return np.dtype(name)
    import ml_dtypes

    extension: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return extension


@cache
def dtype_name(dtype: np.dtype[Any]) -> str:
    if dtype.kind in "OSUT":
        return "string"
    return dtype.names[0] if dtype.names else dtype.name


def holds_object(dtype: np.dtype[Any]) -> bool:
    """Whether a tensor of this type holds one object of a kernel's, and no array."""
    return dtype.names in (("variant",), ("resource",))


def describe(dtype: np.dtype[Any] | str, shape: Sequence[int]) -> str:
    """As in `float32[?, 10]`, from a dtype or its name."""
    name = dtype if isinstance(dtype, str) else dtype_name(dtype)
    return f"{name}[{', '.join('?' if n < 0 else str(n) for n in shape)}]"


@dataclass(frozen=True)
class Quantization:
    """How a tensor's integers stand for real numbers: real = scale * (integer - zero_point).

    Attributes:
        scales: One for the whole tensor, or one for each position along `axis`.
        zero_points: One for each scale.
        axis: The axis that several scales run along.
    """

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int = 0

    @property
    def scale(self) -> float:
        """The scale of the whole tensor. Raises ValueError if there are several."""
        (scale,) = self.scales
        return scale

    @property
    def zero_point(self) -> int:
        """The zero point of the whole tensor. Raises ValueError if there are several."""
        (zero_point,) = self.zero_points
        return zero_point


@dataclass(frozen=True, init=False)
class TensorSpec:
    """A tensor's shape, dtype and quantization.

    Those three alone decide whether two specs are equal, so tell a model's tensors apart by
    `index`. The other arguments are filled in for a model's tensors. Each is an attribute too.

    Args:
        shape: The sizes. A model declares 1 for a free dimension.
        dtype: Anything that `numpy.dtype` takes. Strings have the dtype `object`.
        quantization: None if it is not quantized.
        name: Its name in the model, or in a signature.
        index: Its position among its subgraph's tensors.
        shape_signature: The sizes with -1 for each free dimension. Default: `shape`.
        value: A constant's data. None for other tensors, and for strings, sparse weights and
            types below 8 bits.

    Raises:
        TypeError: `shape` is no sequence of numbers, or numpy does not know `dtype`.
    """

    shape: Shape
    dtype: np.dtype[Any]
    quantization: Quantization | None
    name: str = field(compare=False)
    index: int = field(compare=False, repr=False)
    shape_signature: Shape = field(compare=False, repr=False)
    value: Array | None = field(compare=False, repr=False)

    def __init__(
        self,
        shape: Sequence[int],
        dtype: Any,
        quantization: Quantization | None = None,
        *,
        name: str = "",
        index: int = -1,
        shape_signature: Shape | None = None,
        value: Array | None = None,
    ) -> None:
        shape = tuple(map(int, shape))
        self.__dict__.update(
            shape=shape,
            dtype=np.dtype(dtype),
            quantization=quantization,
            name=name,
            index=index,
            shape_signature=shape_signature or shape,
            value=value,
        )

    def __str__(self) -> str:
        return describe(self.dtype, self.shape_signature)

    def accepts(self, shape: Sequence[int]) -> bool:
        """Tells whether the tensor can be resized to a shape.

        Args:
            shape: The sizes to try.

        Returns:
            Whether they differ from the tensor's own only in its free dimensions.
        """
        return len(shape) == len(self.shape_signature) and all(
            wanted in (-1, size) for wanted, size in zip(self.shape_signature, shape)
        )


def decode(data: Any, code: int, shape: Shape) -> Array:
    """The array in a tensor's bytes: a view, but for strings and types below 8 bits."""
    count = math.prod(shape)
    if code == STRING:
        result = np.empty(count, object)
        if count:
            text, ends = bytes(data), np.frombuffer(data, "<i4", count + 1, 4).tolist()
            result[:] = [text[start:end] for start, end in zip(ends, ends[1:])]  # noqa: RUF007
        return result.reshape(shape)
    name, bits = TYPES[code]
    if bits >= 8:
        return np.ndarray(shape, numpy_dtype(code), data)
    packed = np.frombuffer(data, np.uint8)[:, None]
    top = (packed << np.arange(8 - bits, -1, -bits, dtype=np.uint8)).ravel()[:count]
    values = (top if name[0] == "u" else top.view(np.int8)) >> (8 - bits)
    return values.astype(numpy_dtype(code)).reshape(shape)


def pack_bits(array: Array, bits: int) -> bytes:
    values = array.astype(np.int8).view(np.uint8).ravel() & ((1 << bits) - 1)
    rows = np.pad(values, (0, -len(values) % (8 // bits))).reshape(-1, 8 // bits)
    return bytes((rows << np.arange(0, 8, bits)).sum(axis=1).astype(np.uint8))


def is_extension(dtype: np.dtype[Any]) -> bool:
    """Whether it is one of ml_dtypes' types, such as bfloat16 or int4, which numpy lacks."""
    return dtype.type.__module__ == "ml_dtypes"


@cache
def integer_range(dtype: np.dtype[Any]) -> tuple[int, int] | None:
    """The lowest and highest value of an integer type or of bool. None for other types."""
    if dtype.kind == "b":
        return 0, 1
    if dtype.kind in "iu":
        return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    if is_extension(dtype) and "int" in dtype.name:
        import ml_dtypes

        limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
        return int(limits.min), int(limits.max)
    return None


class DoesNotFit(ValueError):
    """A value that a type cannot hold. `at` is its position in the flattened array."""

    def __init__(self, array: Array, at: int, dtype: np.dtype[Any]) -> None:
        super().__init__(f"{array.flat[at]} does not fit {what_fits(dtype)}")
        self.at = at


def what_fits(dtype: np.dtype[Any]) -> str:
    """As in `uint8, which holds whole numbers from 0 to 255`."""
    if limits := integer_range(dtype):
        return f"{dtype_name(dtype)}, which holds whole numbers from {limits[0]} to {limits[1]}"
    import ml_dtypes

    largest = float(ml_dtypes.finfo(dtype).max)  # type: ignore[no-untyped-call]
    return f"{dtype_name(dtype)}, which holds numbers up to {largest:g}"


def convert(array: Array, dtype: np.dtype[Any]) -> Array:
    """Like `astype`, but raises DoesNotFit where that would wrap, truncate or overflow.

    A float type takes the nearest value that it has.
    """
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
        if limits := integer_range(dtype):
            if array.dtype.kind == "f":
                # One past the highest is a power of two, which a float holds exactly.
                lost = (array < float(limits[0])) | (array >= float(limits[1] + 1))
                lost = lost | (array != np.floor(array))
            else:  # A wrapped value changes on the way back, or has changed its sign.
                back = result.astype(array.dtype)
                lost = (back != array) | ((result.astype(np.float32) < 0) != (array < 0))
        elif np.isfinite(result).all():
            return result
        else:
            lost = (np.isinf(array) != np.isinf(result)) | (np.isnan(array) != np.isnan(result))
    if lost.any():
        raise DoesNotFit(array, int(lost.argmax()), dtype)
    return result


def conform(value: Any, dtype: np.dtype[Any]) -> Array:
    """`value` as an array of `dtype`, or TypeError.

    Only lists, tuples and Python numbers are converted, and only if every value fits.
    """
    if holds_object(dtype):
        return _boxed(value)
    try:
        if dtype.kind == "O":
            return _as_strings(value)
        array = np.asarray(value)
        if array.dtype == dtype:
            return array
        if array.dtype.newbyteorder("=") == dtype:
            return array.astype(dtype)
        if type(value) in (list, tuple, float, int, bool, complex):
            if array.dtype.kind in "biufc" and not array.size:
                return np.empty(array.shape, dtype)
            if array.dtype.kind in _CONVERTS_FROM.get(dtype.kind, "biuf"):
                return convert(array, dtype)
    except DoesNotFit as error:
        raise TypeError(f"a value out of range: {error}") from None
    except (ValueError, OverflowError) as error:
        raise TypeError(f"no {dtype_name(dtype)} array ({error})") from None
    raise TypeError(type(value).__name__ if array.dtype.kind == "O" else dtype_name(array.dtype))


def _boxed(value: Any) -> Array:
    """An object as `Session.run` returns it: in an array without dimensions."""
    if value is None:
        raise TypeError("None")
    if isinstance(value, np.ndarray) and value.dtype.kind == "O" and not value.ndim:
        return value
    box = np.empty((), object)
    box[()] = value
    return box


def _as_strings(value: Any) -> Array:
    """An object array of bytes, with text encoded as UTF-8."""
    array = np.array(value, dtype=object)
    for at, item in enumerate(array.flat):
        if not isinstance(item, str | bytes):
            raise TypeError(type(item).__name__)
        array.flat[at] = item.encode() if isinstance(item, str) else item
    return array
