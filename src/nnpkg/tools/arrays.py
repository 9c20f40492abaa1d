"""Inputs from files, and outputs to files."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..spec.errors import Error, InputError, counted
from ..spec.tensor import Array, TensorSpec, describe
from ..spec.text_file import decode_text
from .op_argument import split_name

_IMAGES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm")
_H5 = (".h5", ".hdf5")
Tell = Callable[[str], None]


def random_inputs(specs: Sequence[TensorSpec], seed: int = 0) -> list[Array]:
    """Floats in [0, 1), any value of a narrow integer, and 0 or 1 for those that may be indices."""
    generator, arrays = np.random.default_rng(seed), []
    for spec in specs:
        if spec.dtype.kind == "O":
            words = [b"word %d" % n for n in generator.integers(100, size=math.prod(spec.shape))]
            values: Any = np.array(words, object).reshape(spec.shape)
        elif spec.dtype.kind in "iu" and spec.dtype.itemsize <= 2:
            limits = np.iinfo(spec.dtype)
            values = generator.integers(limits.min, limits.max + 1, spec.shape)
        elif spec.dtype.kind in "iub":
            values = generator.integers(0, 2, spec.shape)
        else:
            values = generator.random(spec.shape, np.float32)
        arrays.append(np.asarray(values).astype(spec.dtype, copy=False))
    return arrays


def read_h5(path: Any, specs: Sequence[TensorSpec], place: str) -> list[Array]:
    """ONE's layout: /value/0, /value/1 and so on."""
    import h5py

    arrays = []
    try:
        with h5py.File(path, "r") as file:
            if len(group := file["value"]) != len(specs):
                raise ValueError(
                    f"it has {counted(len(group), 'dataset')} for {len(specs)} tensors"
                )
            for at, spec in enumerate(specs):
                data = group[str(at)]
                if data.file != file or data.external or data.is_virtual:
                    raise ValueError(f"/value/{at} keeps its data in another file")
                array = np.asarray(data[()], object if spec.dtype.kind == "O" else None)
                stored_as = (
                    np.uint8
                    if spec.dtype == bool
                    else None
                    if spec.dtype.isbuiltin == 1
                    else np.float32
                )
                array = array.astype(array.dtype.newbyteorder("="), copy=False)
                arrays.append(
                    array.astype(spec.dtype) if stored_as and array.dtype == stored_as else array
                )
    except (OSError, KeyError, ValueError, TypeError, AttributeError, MemoryError) as error:
        raise InputError(f"{place}: {error}. It needs the datasets /value/0, /value/1...") from None
    return arrays


def _portable(array: Array) -> Array:
    """Without numpy's extension types, which other readers lack."""
    return array if array.dtype.isbuiltin == 1 else array.astype(np.float32)


def write_h5(path: str, arrays: Sequence[Array], specs: Sequence[TensorSpec]) -> None:
    import h5py

    from .output import staged

    with staged(path) as new, h5py.File(new, "w") as file:
        values, names = file.create_group("value"), file.create_group("name")
        for at, (array, spec) in enumerate(zip(map(_portable, arrays), specs)):
            stored = {"f": ">f4", "?": "u1", "O": h5py.string_dtype("ascii")}.get(array.dtype.char)
            values.create_dataset(str(at), data=array, dtype=stored, track_times=False)
            names.attrs[str(at)] = spec.name.replace("\0", "")


def _read_raw(path: str, spec: TensorSpec) -> Array:
    size, item = os.path.getsize(path), spec.dtype.itemsize
    shape = spec.shape
    if size != math.prod(shape) * item:
        shape = spec.shape_signature
        row = -math.prod(shape) * item
        if shape.count(-1) != 1 or not row or size % row:
            raise ValueError(
                f"it has {size} bytes, and '{spec.name}' ({spec}) takes "
                f"{math.prod(spec.shape) * item}; a file of this suffix is read as raw values"
            )
    return np.fromfile(path, spec.dtype).reshape(shape)


def _read_image(path: str, spec: TensorSpec, span: tuple[float, float] | None, tell: Tell) -> Array:
    try:
        from PIL import Image, ImageOps
    except ImportError:
        raise ValueError("reading an image needs pillow: run `pip install pillow`") from None
    if len(spec.shape) < 3 or math.prod(spec.shape[:-3]) != 1 or spec.shape[-1] not in (1, 3, 4):
        raise ValueError(
            f"an image fits [1, height, width, 1, 3 or 4], and '{spec.name}' is {spec}"
        )
    with Image.open(path) as opened:
        image = ImageOps.exif_transpose(opened)
    if image.mode.startswith("I;16"):  # Converting would clip it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    channels = spec.shape[-1]
    height, width = (
        own if declared < 0 else declared
        for declared, own in zip(spec.shape_signature[-3:-1], image.size[::-1])
    )
    image = image.convert("L" if channels == 1 else "RGB")
    pixels = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
    whole = spec.dtype.kind in "iu"
    low, high = span or ((-128, 127) if spec.dtype == np.int8 else (0, 255) if whole else (0, 1))
    values = pixels.reshape(height, width, -1) / 255 * (high - low) + low
    if span and whole and spec.quantization:
        values = values / spec.quantization.scale + spec.quantization.zero_point
    if whole:
        values = np.clip(np.rint(values), np.iinfo(spec.dtype).min, np.iinfo(spec.dtype).max)
    fourth = ", with a fourth channel of zeros" * (channels == 4)
    tell(
        f"{path}: resized to {width}x{height}, values from {low:g} to {high:g}{fourth}"
        " (see --image-range)"
    )
    values = np.pad(values, ((0, 0), (0, 0), (0, channels == 4)))
    return values.astype(spec.dtype).reshape(*spec.shape[:-3], height, width, channels)


def _read_one(path: str, spec: TensorSpec, span: tuple[float, float] | None, tell: Tell) -> Array:
    if path.lower().endswith(".npy"):
        return np.asarray(np.load(path, allow_pickle=False))
    if path.lower().endswith(_IMAGES):
        return _read_image(path, spec, span, tell)
    if spec.dtype.kind != "O":
        return _read_raw(path, spec)
    with open(path, "rb") as file:
        lines = np.array(decode_text(file.read(), path, "input").splitlines(), object)
    return lines.reshape(spec.shape) if lines.size == math.prod(spec.shape) else lines


def read_inputs(
    arguments: Sequence[str],
    specs: Sequence[TensorSpec],
    span: tuple[float, float] | None,
    tell: Tell,
) -> list[Array]:
    """Each argument is `[NAME=]FILE`. Files without a name fill the other inputs in order."""
    names, found = [spec.name for spec in specs], dict[int, Array]()
    listing = ", ".join(f"'{spec.name}' {spec}" for spec in specs)

    def slot(name: str | None) -> int:
        if name is None:
            at = next((at for at in range(len(specs)) if at not in found), None)
        else:
            at = names.index(name) if name in names else int(name) if name.isdecimal() else None
        if at is None or at >= len(specs) or at in found:
            what = "there is no input left for it" if name is None else f"no free input is '{name}'"
            raise ValueError(f"{what}; the inputs are {listing}")
        return at

    for name, path in sorted(map(split_name, arguments), key=lambda pair: pair[0] is None):
        try:
            if path.lower().endswith(_H5):
                if name or len(arguments) > 1:
                    raise ValueError("an .h5 file holds all the inputs, so give it alone")
                return read_h5(path, specs, path)
            if not path.lower().endswith(".npz"):
                at = slot(name)
                found[at] = _read_one(path, specs[at], span, tell)
                continue
            with np.load(path, allow_pickle=False) as archive:
                keys = [name] if name and name in archive.files else archive.files
                if name and len(keys) != 1:
                    raise ValueError(f"it has no array '{name}', only {', '.join(keys)}")
                for key in keys:
                    unnamed = key not in names and (key.startswith("arr_") or len(keys) == 1)
                    found[slot(name or (None if unnamed else key))] = archive[key]
        except Error:
            raise
        except Exception as error:  # Each format's library has errors of its own.
            raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}.") from None
    if missing := [f"'{spec.name}' {spec}" for at, spec in enumerate(specs) if at not in found]:
        raise InputError(f"No file was given for {', '.join(missing)}. Add -i NAME=FILE.")
    return [found[at] for at in range(len(specs))]


def write_outputs(path: str, arrays: Sequence[Array], specs: Sequence[TensorSpec]) -> None:
    import zipfile

    from .output import staged

    if path.lower().endswith(_H5):
        return write_h5(path, arrays, specs)
    plain = [a.astype(bytes) if a.dtype.kind == "O" else _portable(a) for a in arrays]
    if path.lower().endswith(".npy"):
        if len(plain) != 1:
            raise InputError(f"{path}: there are {len(plain)} outputs. Give an .npz file.")
        with staged(path) as new, open(new, "wb") as file:
            return np.save(file, plain[0])
    names = [spec.name for spec in specs]
    with staged(path) as new, zipfile.ZipFile(new, "w") as archive:
        for at, (name, array) in enumerate(zip(names, plain)):
            key = name if name and names.count(name) == 1 else f"{name or 'output'}_{at}"
            with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array)


def summary(array: Array) -> str:
    text = describe(array.dtype, array.shape)
    numeric = array.dtype.kind not in "Oc"
    values = array.ravel()[:12].tolist()
    shown = " ".join(f"{v:.6g}" if isinstance(v, float) else repr(v)[:40] for v in values)
    if array.size <= 12:
        return f"{text}  {shown}"
    if not numeric:
        return f"{text}  {shown} ..."
    real = array.astype(np.float64)
    with np.errstate(all="ignore"):
        return (
            f"{text}  min {real.min():.6g}  max {real.max():.6g} (at {real.argmax()})"
            f"  mean {real.mean():.6g}"
        )
