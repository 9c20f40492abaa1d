"""Reads the four image formats that TensorFlow has, to [rows, columns, channels] as it does."""

from __future__ import annotations

import io
import struct
from typing import Any

import numpy as np

from nnpkg.ops._tensorflow import Array, require

_SIGNATURES = {"JPEG": b"\xff\xd8\xff", "PNG": b"\x89PNG\r\n\x1a\n", "GIF": b"GIF8", "BMP": b"BM"}


def format_of(contents: bytes, *allowed: str) -> str:
    for name in allowed:
        if contents.startswith(_SIGNATURES[name]):
            return name
    raise ValueError(f"contents must be an image file of the format {' or '.join(allowed)}")


def _require_room(pixels: int) -> None:
    """A small file can claim any size, so this comes before each decoding."""
    from PIL import Image

    limit = Image.MAX_IMAGE_PIXELS
    message = f"the image has {pixels} pixels, and PIL.Image.MAX_IMAGE_PIXELS allows {limit}"
    require(limit is None or pixels <= limit, message)


def opened(contents: bytes, name: str) -> Any:
    """Reads only the header, and with none of pillow's other decoders."""
    from PIL import Image

    try:
        image = Image.open(io.BytesIO(contents), formats=[name])
    except OSError as error:
        raise ValueError(f"contents is a damaged {name} file") from error
    _require_room(image.width * image.height)
    return image


def jpeg(contents: bytes, channels: int, ratio: int = 1, fancy_upscaling: bool = True) -> Array:
    require(channels != 4, "a JPEG file cannot give 4 channels")
    require(ratio in (1, 2, 4, 8), "ratio must be 1, 2, 4 or 8")
    image = opened(contents, "JPEG")
    require(min(image.size) >= ratio, "the image must have at least `ratio` rows and columns")
    mode = "L" if channels == 1 or (image.mode == "L" and not channels) else "RGB"
    image.draft(mode, (image.width // ratio, image.height // ratio))
    image.decoderconfig = ratio, not fancy_upscaling  # pillow has no argument for the second.
    return np.atleast_3d(image.convert(mode))


def _grey(rgb: Array, gamma: float) -> Array:
    """As libpng does it: in fixed point, and in linear light if the file states its gamma."""
    weights = np.array([9797, 19234, 3737], np.uint32)
    if 0.95 <= gamma <= 1.05:
        return np.asarray(rgb @ weights >> 15, np.uint8)
    levels = np.arange(256) / 255
    there, back = (np.rint(255 * levels**power).astype(np.uint8) for power in (1 / gamma, gamma))
    mixed = back[there[rgb] @ weights + (1 << 14) >> 15]
    return np.where(np.ptp(rgb, axis=-1) == 0, rgb[..., 0], mixed)


def png(contents: bytes, channels: int, wide: bool) -> Array:
    """Gives uint16 if `wide`, and else uint8."""
    image = opened(contents, "PNG")
    require(contents[12:16] == b"IHDR", "contents is a damaged PNG file")
    bits, kind = contents[24:26]
    clear = image.info.get("transparency")
    channels = channels or {0: 1, 2: 3, 3: 3 if clear is None else 4, 4: 2, 6: 4}[kind]
    if kind == 0:
        grey = np.asarray(image if bits == 16 else image.convert("L"), np.uint16)
        # pillow stretches levels of 2 or 4 bits to 8, but not the one that is transparent.
        opaque = grey != (-1 if clear is None else clear * {2: 85, 4: 17}.get(bits, 1))
        grey = grey if bits == 16 else grey * np.uint16(257)
        rgba = np.stack([grey, grey, grey, opaque * np.uint16(65535)][:channels], -1)
        return rgba if wide else (rgba >> 8).astype(np.uint8)

    needs_low_bytes = wide or (channels == 4 and clear is not None)
    require(bits < 16 or not needs_low_bytes, "pillow reads only 8 of this PNG file's 16 bits")
    is_plain = channels == 3 and clear is None
    pixels = np.asarray(image.convert("RGB" if is_plain else "RGBA"))
    if channels == 1 and kind != 4:
        gamma = 0.45455 if "srgb" in image.info else image.info.get("gamma") or 1
        pixels = _grey(pixels[..., :3], gamma)[..., None]
    pixels = pixels[..., ::3] if channels == 2 else pixels[..., :channels]
    return pixels * np.uint16(257) if wide else pixels


def gif(contents: bytes, channels: int, animated: bool) -> Array:
    """Has one more axis in front, for the frames. What is transparent shows the frame before."""
    require(channels in (0, 3), "a GIF file gives 3 channels")
    image = opened(contents, "GIF")
    count, size = image.n_frames if animated else 1, image.size
    _require_room(count * image.width * image.height)
    frames = np.zeros((count, image.height, image.width, 3), np.uint8)
    for at in range(count):
        image.seek(at)
        require(image.size == size, "a frame of the GIF file lies outside its canvas")
        rgba = np.asarray(image.convert("RGBA"))
        frames[at] = np.where(rgba[..., 3:], rgba[..., :3], frames[at - 1])
    return frames


def bmp(contents: bytes, channels: int) -> Array:
    """The stored bytes. pillow would drop the fourth channel, and look colours up in a palette."""
    require(channels != 1, "a BMP file cannot be asked for 1 channel")
    require(len(contents) >= 32, "contents is a damaged BMP file")
    start, width, height, bits = struct.unpack_from("<10xI4xii2xH", contents)
    depth = bits // 8
    require(depth in (1, 3, 4), "a BMP file must have 8, 24 or 32 bits for each pixel")
    stride = (width * depth + 3) // 4 * 4
    is_whole = width > 0 and height and len(contents) == start + stride * abs(height)
    require(is_whole, "contents is a damaged or compressed BMP file")
    rows = np.frombuffer(contents, np.uint8, offset=start).reshape(-1, stride)
    stored = rows[:: -1 if height > 0 else 1, : width * depth].reshape(-1, width, depth)
    rgba = np.full((abs(height), width, 4), 255, np.uint8)
    rgba[..., :3] = stored[..., 2::-1]
    if depth == 4:
        rgba[..., 3] = stored[..., 3]
    return rgba[..., : channels or depth]
