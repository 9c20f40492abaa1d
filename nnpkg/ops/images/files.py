"""Decodes and encodes image files."""

from __future__ import annotations

import io
import math
from typing import Any

import numpy as np

import nnpkg
from nnpkg.ops._tensorflow import Array, as_bytes, declarer, of_rank, require, scalar
from nnpkg.ops.images import _formats

ops = nnpkg.Registry()
op = declarer(ops)

_FILE = "string contents"
_PILLOW = ["PIL.Image"]
_EXCHANGEABLE = "JPEG", "PNG", "GIF"  # The op for one of these reads the others too.


def _decode(
    file: Array,
    formats: tuple[str, ...],
    channels: int,
    dtype: str = "uint8",
    animated: bool = True,
    **jpeg_options: Any,
) -> Array:
    contents = scalar("contents", file)
    require(channels in (0, 1, 3, 4), "channels must be 0, 1, 3 or 4")
    name = _formats.format_of(contents, *formats)
    if name == "PNG":
        pixels = _formats.png(contents, channels, wide=dtype != "uint8")
    elif name == "JPEG":
        pixels = _formats.jpeg(contents, channels, **jpeg_options)
    elif name == "GIF":
        pixels = _formats.gif(contents, channels, animated)
    else:
        pixels = _formats.bmp(contents, channels)
    if dtype == "float32":
        return pixels.astype(np.float32) * np.float32(1 / np.iinfo(pixels.dtype).max)
    return pixels if pixels.dtype == dtype else pixels.astype(np.uint16) << 8


def _still(pixels: Array) -> Array:
    require(pixels.ndim == 3 or len(pixels) == 1, "an animation needs DecodeGif or DecodeImage")
    return pixels.reshape(pixels.shape[-3:])


@op("DecodeJpeg", _FILE, "uint8", needs=_PILLOW)
def decode_jpeg(file: Array, *, channels: int, ratio: int, fancy_upscaling: bool) -> Array:
    options: dict[str, Any] = {"ratio": ratio, "fancy_upscaling": fancy_upscaling}
    return _still(_decode(file, _EXCHANGEABLE, channels, **options))


@op("DecodeAndCropJpeg", f"{_FILE}, int32 crop_window", "uint8", needs=_PILLOW)
def decode_and_crop_jpeg(
    file: Array, window: Array, *, channels: int, ratio: int, fancy_upscaling: bool
) -> Array:
    require(window.shape == (4,), "crop_window must be four numbers")
    pixels = _decode(file, ("JPEG",), channels, ratio=ratio, fancy_upscaling=fancy_upscaling)
    top, left, height, width = window.tolist()
    crop = pixels[top : top + height, left : left + width]
    fits = min(top, left) >= 0 and crop.size and crop.shape[:2] == (height, width)
    require(fits, f"crop_window {window.tolist()} is not inside {list(pixels.shape[:2])}")
    return crop


@op("DecodePng", _FILE, "uint8|uint16", needs=_PILLOW)
def decode_png(file: Array, *, channels: int, dtype: str) -> Array:
    return _still(_decode(file, _EXCHANGEABLE, channels, dtype))


@op("DecodeGif", _FILE, "uint8", needs=_PILLOW)
def decode_gif(file: Array) -> Array:
    pixels = _decode(file, _EXCHANGEABLE, 3)
    return pixels if pixels.ndim == 4 else pixels[None]


@op("DecodeBmp", _FILE, "uint8")
def decode_bmp(file: Array, *, channels: int) -> Array:
    return _decode(file, ("BMP",), channels)


@op("DecodeImage", _FILE, "uint8|uint16|float32", needs=_PILLOW)
def decode_image(file: Array, *, channels: int, dtype: str, expand_animations: bool) -> Array:
    pixels = _decode(file, (*_EXCHANGEABLE, "BMP"), channels, dtype, expand_animations)
    return pixels if expand_animations else _still(pixels)


@op("ExtractJpegShape", _FILE, "int32|int64", needs=_PILLOW)
def jpeg_shape(file: Array) -> Array:
    image = _formats.opened(scalar("contents", file), "JPEG")
    return np.array([image.height, image.width, len(image.getbands())])


def _encode(pixels: Array, name: str, **options: Any) -> bytes:
    from PIL import Image

    require(pixels.size, "the image is empty")
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.save(file := io.BytesIO(), name, **options)
    return file.getvalue()


def _encode_jpeg(pixels: Array, quality: int, **options: Any) -> Array:
    require(of_rank("image", pixels, 3).shape[2] in (1, 3), "image must have 1 or 3 channels")
    require(0 <= quality <= 100, "quality must be from 0 to 100")
    return np.array(_encode(pixels, "JPEG", quality=quality, **options), object)


@op("EncodeJpeg", "uint8 image", "string", needs=_PILLOW)
def encode_jpeg(
    pixels: Array,
    *,
    format: str,
    quality: int,
    progressive: bool,
    optimize_size: bool,
    chroma_downsampling: bool,
    density_unit: str,
    x_density: int,
    y_density: int,
    xmp_metadata: str | bytes,
) -> Array:
    depth = of_rank("image", pixels, 3).shape[2]
    require(format in ("", {1: "grayscale", 3: "rgb"}.get(depth)), "format does not fit the image")
    per_inch = 2.54 if density_unit == "cm" else 1  # pillow writes only inches.
    xmp = b"http://ns.adobe.com/xap/1.0/\0" + as_bytes(xmp_metadata)
    require(len(xmp) < 65534, "xmp_metadata is too long for a JPEG file")
    return _encode_jpeg(
        pixels,
        quality,
        progressive=progressive,
        optimize=optimize_size,
        subsampling="4:2:0" if chroma_downsampling and depth == 3 else "4:4:4",
        dpi=(x_density * per_inch, y_density * per_inch),
        extra=b"\xff\xe1" + (len(xmp) + 2).to_bytes(2, "big") + xmp if xmp_metadata else b"",
    )


@op("EncodeJpegVariableQuality", "uint8 images, int32 quality", "string", needs=_PILLOW)
def encode_jpeg_of_quality(pixels: Array, quality: Array) -> Array:
    return _encode_jpeg(pixels, scalar("quality", quality), dpi=(300, 300))


@op("EncodePng", "uint8|uint16 image", "string", needs=_PILLOW)
def encode_png(images: Array, *, compression: int) -> Array:
    depth = of_rank("image", images, 3, math.inf).shape[-1]
    require(1 <= depth <= 4 and images.size, "image must have pixels, of 1 to 4 channels")
    require(depth == 1 or images.dtype == np.uint8, "pillow writes uint16 only with 1 channel")
    require(-1 <= compression <= 9, "compression must be from -1 to 9")
    batch = images.reshape(-1, *images.shape[-3:])
    files = [_encode(pixels, "PNG", compress_level=compression) for pixels in batch]
    return np.array(files, object).reshape(images.shape[:-3])
