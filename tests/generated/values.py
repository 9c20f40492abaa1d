"""Random arrays of every dtype."""

import ml_dtypes
import numpy as np

PACKED = ("int4", "uint4", "int2")
ARITHMETIC = ("float32", "int32", "int64")
NNFW = (*ARITHMETIC, "uint8", "int8", "int16", "bool")
DTYPES = (
    *NNFW, *PACKED, "string", "uint16", "uint32", "uint64", "float16", "bfloat16", "float64",
    "complex64", "complex128", "float8_e4m3fn", "float8_e5m2",
)  # fmt: skip
STRINGS = np.array([b"", b"b", b"ab", b"\0", b"end\0", "é€".encode(), b"\xff", b"x" * 70], object)
SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0.0, -0.0, 6, -1])


def numpy_dtype(name):
    return np.dtype(object if name == "string" else getattr(ml_dtypes, name, name))


def random_array(random, dtype, shape, special=False):
    """Numbers that are computed with are small and whole or halves, so that results are exact."""
    rng = np.random.default_rng(random.getrandbits(32))
    size = int(np.prod(shape))
    if dtype == "string":
        flat = rng.choice(STRINGS, size)
    elif dtype == "bool":
        flat = rng.random(size) < 0.5
    elif dtype in ("int32", "int64"):
        flat = rng.integers(-4, 9, size)
    elif "int" in dtype:
        limits = ml_dtypes.iinfo(numpy_dtype(dtype))
        wide = np.int64 if limits.min else np.uint64
        flat = rng.integers(int(limits.min), int(limits.max), size, wide, endpoint=True)
    else:
        flat = rng.integers(-8, 15, size) / 2
        if "complex" in dtype:
            flat = flat + 1j * rng.integers(-4, 9, size)
        if special:
            flat = np.where(rng.random(size) < 0.2, rng.choice(SPECIAL, size), flat)
    return flat.astype(numpy_dtype(dtype)).reshape(shape)
