import io
import struct
import zlib

import numpy as np
from PIL import Image

from oracle.calls import call, cases, strings

i32 = np.int32


def picture(rng, depth=3, size=(21, 27)):
    """Smooth, like a photograph."""
    coarse = Image.fromarray(rng.integers(0, 256, (3, 4, 4), "u1"))
    bands = [band.resize(size[::-1], Image.Resampling.BICUBIC) for band in coarse.split()]
    return np.stack(bands[:depth], -1)


def saved(image, name, **options):
    image.save(file := io.BytesIO(), name, **options)
    return strings(file.getvalue())


def png(rng, kind, bits, **chunks):
    """Written by hand, since pillow writes only some of the kinds."""
    depth = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[kind]
    rows = b"\0" * (depth * bits + 1) + b"".join(b"\0" + rng.bytes(depth * bits) for _ in range(4))
    palette = {"PLTE": rng.bytes(3 << bits)} if kind == 3 else {}
    header = struct.pack(">IIBB3x", 8, 5, bits, kind)
    chunks = {"IHDR": header, **palette, **chunks, "IDAT": zlib.compress(rows), "IEND": b""}
    file = b"\x89PNG\r\n\x1a\n"
    for name, data in chunks.items():
        body = name.encode() + data
        file += struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))
    return strings(file)


def off_by(levels):
    def compare(ours, theirs):
        assert (ours[0].shape, ours[0].dtype) == (theirs[0].shape, theirs[0].dtype)
        np.testing.assert_allclose(ours[0].astype(float), theirs[0], atol=levels, rtol=0)

    return compare


@cases
def pngs(rng):
    for kind, bits in ((0, 1), (0, 2), (0, 4), (3, 4)):
        # With 4 channels, TensorFlow has a bug: it gives these an alpha of 1, 3 or 15, not 255.
        yield from (call("DecodePng", contents=png(rng, kind, bits), channels=n) for n in (0, 1, 3))
    files = [png(rng, kind, 8) for kind in (2, 0, 3, 4, 6)] + [png(rng, 0, 16)]
    files += [png(rng, 0, bits, tRNS=b"\0\1") for bits in (1, 2, 4)]
    files += [png(rng, 0, 16, tRNS=bytes(2)), png(rng, 2, 8, tRNS=bytes(6))]
    files += [png(rng, 3, 2, tRNS=b"\x10\x80"), png(rng, 3, 4, tRNS=b"\xff\0")]
    files += [png(rng, 2, 8, sRGB=b"\0"), png(rng, 6, 8, gAMA=struct.pack(">I", 55000))]
    for file in files:
        for channels in (0, 1, 3, 4):
            yield call("DecodePng", contents=file, channels=channels)
        yield call("DecodePng", contents=file, dtype="uint16")
        yield call("DecodeImage", contents=file, channels=4, dtype="float32")
    for kind in (2, 4, 6):
        for channels in (0, 3, 4):
            yield call("DecodePng", contents=png(rng, kind, 16), channels=channels)
        # libpng mixes the grey from all 16 bits.
        yield call("DecodePng", contents=png(rng, kind, 16), channels=1).judged_by(off_by(1))
    yield call("DecodeGif", contents=files[0])
    yield call("DecodeJpeg", contents=files[0])
    yield call("DecodeBmp", contents=files[0]).fails()
    yield call("DecodePng", contents=files[0], channels=2).fails()
    for contents in (b"", b"text", files[0].item()[:30], files[0].item()[:90]):
        yield call("DecodePng", contents=strings(contents)).fails()


@cases
def jpegs(rng):
    colour, exact = Image.fromarray(picture(rng)), {"dct_method": "INTEGER_ACCURATE"}
    files = [saved(colour, "JPEG", subsampling=0), saved(colour.convert("L"), "JPEG")]
    files += [saved(colour, "JPEG", progressive=True), saved(colour, "JPEG")]
    for file in files:
        yield call("ExtractJpegShape", contents=file)
        for channels in (0, 1, 3):
            yield call("DecodeJpeg", contents=file, channels=channels, **exact)
        for ratio in (2, 4, 8):
            yield call("DecodeJpeg", contents=file, ratio=ratio, **exact)
        yield call("DecodeJpeg", contents=file, fancy_upscaling=False)
        # TensorFlow's default is a faster and rougher transform, which pillow does not offer.
        yield call("DecodeJpeg", contents=file).judged_by(off_by(6))
        yield call("DecodeAndCropJpeg", contents=file, crop_window=i32([3, 5, 9, 14]), **exact)
    yield call("DecodeImage", contents=file, dtype="uint16").judged_by(off_by(6 * 256))
    yield call("DecodeImage", contents=file, dtype="float32").judged_by(off_by(6 / 255))
    inks = saved(Image.frombytes("CMYK", (27, 21), picture(rng, 4).tobytes()), "JPEG")
    yield call("DecodeJpeg", contents=inks, **exact).judged_by(off_by(1))
    yield call("ExtractJpegShape", contents=inks, output_type="int64")
    yield call("ExtractJpegShape", contents=png(rng, 2, 8)).fails()
    yield call("DecodeJpeg", contents=file, channels=4).fails()
    yield call("DecodeJpeg", contents=file, ratio=3).fails()
    yield call("DecodeJpeg", contents=strings(file.item()[:-60])).fails()
    for window in ([0, 0, 22, 1], [-1, 0, 1, 1], [0, 0, 0, 1], [0, 0, 1]):
        yield call("DecodeAndCropJpeg", contents=file, crop_window=i32(window)).fails()


@cases
def gifs_and_bitmaps(rng):
    first = picture(rng)
    second = first.copy()
    second[4:9, 6:20] = 0
    frames = [Image.fromarray(x).quantize(16) for x in (first, second, picture(rng))]
    still = saved(frames[0], "GIF")
    film = saved(frames[0], "GIF", save_all=True, append_images=frames[1:])
    for file in (still, film, saved(frames[0], "GIF", transparency=3)):
        yield call("DecodeGif", contents=file)
        yield call("DecodeImage", contents=file, dtype="float32")
        yield call("DecodeImage", contents=file, expand_animations=False)
    yield call("DecodePng", contents=still)
    yield call("DecodePng", contents=film).fails()
    yield call("DecodeImage", contents=still, channels=1).fails()
    for mode in ("L", "RGB", "RGBA"):
        file = saved(Image.fromarray(picture(rng, 4)).convert(mode), "BMP")
        for channels in (0, 3, 4):
            yield call("DecodeBmp", contents=file, channels=channels)
    data = file.item()
    yield call("DecodeImage", contents=strings(data[:22] + struct.pack("<i", -21) + data[26:]))
    yield call("DecodeBmp", contents=strings(data[:-1])).fails()
    yield call("DecodeBmp", contents=file, channels=1).fails()
    yield call("DecodeJpeg", contents=file).fails()


def same_pictures(ours, theirs):
    """The bytes depend on the compressor's version."""
    assert ours[0].shape == theirs[0].shape
    for files in zip(ours[0].flat, theirs[0].flat):
        got, wanted = (Image.open(io.BytesIO(file)) for file in files)
        np.testing.assert_array_equal(np.asarray(got), np.asarray(wanted), strict=True)
        for key in ("dpi", "progressive", "xmp"):
            assert got.info.get(key) == wanted.info.get(key)


@cases
def encoding(rng):
    made = [call("EncodePng", image=picture(rng, depth)) for depth in (1, 2, 3, 4)]
    made += [call("EncodePng", image=rng.integers(0, 1 << 16, (3, 4, 1), "u2"), compression=9)]
    made += [call("EncodePng", image=rng.integers(0, 256, (2, 1, 3, 4, 3), "u1"))]
    for depth in (1, 3):
        x = picture(rng, depth)
        made += [
            call("EncodeJpeg", image=x),
            call("EncodeJpeg", image=x, quality=0, progressive=True, xmp_metadata="<a/>"),
            call("EncodeJpeg", image=x, chroma_downsampling=False, optimize_size=True),
            call("EncodeJpeg", image=x, density_unit="cm", x_density=50, y_density=100),
            call("EncodeJpegVariableQuality", images=x, quality=i32(40)),
        ]
    yield from (case.judged_by(same_pictures) for case in made)
    yield call("EncodeJpeg", image=x, format="grayscale").fails()
    yield call("EncodeJpeg", image=x[..., :2]).fails()
    yield call("EncodeJpegVariableQuality", images=x, quality=i32(101)).fails()
    yield call("EncodePng", image=x[0]).fails()
    yield call("EncodePng", image=x[:0]).fails()
