import numpy as np

from oracle.calls import FLOATS, call, cases, values

f32, i32 = np.float32, np.int32
MODES = ({}, {"align_corners": True}, {"half_pixel_centers": True})
SIZES = (((5, 7), (8, 3)), ((1, 4), (3, 1)), ((6, 6), (6, 6)), ((30, 2), (7, 41)), ((4, 9), (8, 3)))
REALS = (*FLOATS, "uint8", "int8", "uint16", "int16", "int32", "int64")


@cases
def resizing(rng):
    for name in ("Bilinear", "NearestNeighbor", "Bicubic", "Area"):
        op = f"Resize{name}"
        for mode in MODES[: 2 if name == "Area" else 3]:
            for old, new in SIZES:
                yield call(op, images=values(rng, (2, *old, 3)), size=i32(new), **mode)
        for dtype in REALS:
            yield call(op, images=values(rng, (1, 4, 5, 2), dtype), size=i32([7, 3]))
        x = values(rng, (1, 3, 3, 1))
        yield call(op, images=x[:0], size=i32([2, 2]))
        yield call(op, images=x, size=i32([0, 2])).fails()
        yield call(op, images=x[0], size=i32([2, 2])).fails()
        yield call(op, images=x[:, :0], size=i32([2, 2])).fails()
    yield call("ResizeBilinear", images=x, size=i32([2, 2]), **MODES[1], **MODES[2]).fails()
    photo = rng.integers(0, 256, (1, 19, 23, 3), "u1")
    yield call("ResizeBilinear", images=photo, size=i32([31, 11]), **MODES[2]).within(0)


@cases
def resizing_gradients(rng):
    for mode in MODES:
        for old, new in SIZES:
            grads, original = values(rng, (2, *new, 3)), values(rng, (2, *old, 3))
            yield call("ResizeBilinearGrad", grads=grads, original_image=original, **mode)
            yield call("ResizeBicubicGrad", grads=grads, original_image=original, **mode)
            yield call("ResizeNearestNeighborGrad", grads=grads, size=i32(old), **mode)
    for dtype in ("float16", "float64"):
        made = call("ResizeBilinearGrad", grads=grads, original_image=original.astype(dtype))
        yield made.within(4e-3)
    for dtype in ("int32", "float64"):
        grads = values(rng, (1, 5, 5, 2), dtype)
        yield call("ResizeNearestNeighborGrad", grads=grads, size=i32([2, 3]))


@cases
def scaling(rng):
    kinds = "lanczos1 lanczos3 lanczos5 gaussian box triangle keyscubic mitchellcubic"
    for kind in kinds.split():
        for antialias in (False, True):
            for (old, new), shift in zip(SIZES, ((0, 0), (0, 0), (1.5, -2.25), (0, 0), (0.3, 0))):
                options = {"kernel_type": kind, "antialias": antialias}
                options |= {"scale": f32(new) / f32(old), "translation": f32(shift)}
                x = values(rng, (2, *old, 2))
                yield call("ScaleAndTranslate", images=x, size=i32(new), **options)
            grads = values(rng, (2, *new, 2))
            yield call("ScaleAndTranslateGrad", grads=grads, original_image=x, **options)
    options["size"] = i32([3, 3])
    yield call("ScaleAndTranslate", images=values(rng, (1, 4, 4, 3), "uint8"), **options)
    yield call("ScaleAndTranslate", images=x, **options | {"scale": f32([0, 1])}).fails()
    yield call("ScaleAndTranslate", images=x, **options | {"kernel_type": "sinc"}).fails()


@cases
def patches(rng):
    def flat(x, window, strides, rates, padding):
        lists = {"ksizes": window, "strides": strides, "rates": rates}
        lists = {key: [1, *map(int, value), 1] for key, value in lists.items()}
        return call("ExtractImagePatches", images=x, padding=padding, **lists)

    def solid(x, window, strides, padding):
        lists = {"ksizes": [1, *map(int, window), 1], "strides": [1, *map(int, strides), 1]}
        return call("ExtractVolumePatches", input=x, padding=padding, **lists)

    for padding in ("SAME", "VALID"):
        for _ in range(15):
            x = values(rng, (2, *rng.integers(7, 12, 2), rng.integers(1, 4)))
            yield flat(x, *rng.integers(1, 4, (3, 2)), padding)
            x = values(rng, (2, *rng.integers(3, 7, 3), 2))
            yield solid(x, *rng.integers(1, 4, (2, 3)), padding)
        yield flat(values(rng, (0, 4, 4, 1)), (2, 2), (1, 1), (1, 1), padding)
        yield flat(values(rng, (1, 2, 4, 1)), (3, 2), (1, 1), (1, 1), padding)
        yield flat(values(rng, (1, 9, 8, 1)), (1, 2), (5, 6), (1, 1), padding)
        yield solid(values(rng, (1, 8, 8, 8, 1)), (1, 1, 2), (4, 5, 8), padding)
    yield flat(values(rng, (2, 64, 64, 3)), (5, 5), (1, 1), (1, 1), "SAME")
    for dtype in (*REALS, "complex64", "complex128"):
        yield flat(values(rng, (1, 4, 5, 2), dtype), (2, 3), (2, 1), (1, 2), "SAME")
    yield solid(values(rng, (1, 3, 3, 3, 1), "uint8"), (2, 2, 2), (1, 1, 1), "SAME")
    yield flat(values(rng, (1, 2, 2, 1)), (5, 1), (1, 1), (1, 1), "VALID").fails()
    yield flat(values(rng, (2, 2, 1)), (1, 1), (1, 1), (1, 1), "VALID").fails()


@cases
def transforms(rng):
    def warp(x, matrices, size=(6, 9), fill=-1.5, **options):
        inputs = {"transforms": f32(matrices), "output_shape": i32(size), "fill_value": f32(fill)}
        return call("ImageProjectiveTransformV3", images=x, **inputs, **options)

    for interpolation in ("NEAREST", "BILINEAR"):
        for mode in ("CONSTANT", "REFLECT", "WRAP", "NEAREST"):
            options = {"interpolation": interpolation, "fill_mode": mode}
            for shape, count in (((2, 5, 7, 3), 2), ((3, 1, 4, 1), 1)):
                matrices = rng.standard_normal((count, 8)) * [1, 1, 6, 1, 1, 6, 0.02, 0.02]
                yield warp(values(rng, shape), matrices, **options)
            x = values(rng, (1, 4, 3, 2))
            yield warp(x, [[1.5, 0, -7, 0, 2.5, -8.5, 0, 0]], (12, 14), **options)
            yield warp(x, [[1, 0, 0, 0, 1, 0, -0.5, 0]], **options)
        for dtype in ("uint8", "int32", "int64", "float16", "float64"):
            x, turn = values(rng, (1, 5, 5, 2), dtype), [[0.8, -0.6, 2, 0.6, 0.8, -1, 0, 0]]
            yield warp(x, turn, fill=3.7, interpolation=interpolation)
    inputs = {"images": x, "transforms": f32(turn), "output_shape": i32([4, 4])}
    yield call("ImageProjectiveTransformV2", **inputs, interpolation="BILINEAR")
    yield warp(x, turn * 2, interpolation="NEAREST").fails()
    yield warp(x, turn, (0, 2), interpolation="NEAREST").fails()


@cases
def glimpses(rng):
    def same_but_for_noise(ours, theirs):
        # Noise is clipped to the extremes.
        kept = np.isin(theirs[0], np.setdiff1d(x, [x.min((1, 2)), x.max((1, 2))]))
        assert kept.any() and (ours[0][kept] == theirs[0][kept]).all()
        assert x.min() <= ours[0].min() and ours[0].max() <= x.max() and ours[0].all()

    for op in ("ExtractGlimpse", "ExtractGlimpseV2"):
        for centered in (False, True):
            for normalized in (False, True):
                offsets = f32(rng.uniform(-1, 1, (6, 2)) * (1 if normalized else 7))
                yield call(
                    op, input=values(rng, (6, 7, 8, 2)), size=i32([3, 4]), offsets=offsets,
                    centered=centered, normalized=normalized, uniform_noise=False, noise="zero",
                )  # fmt: skip
        x = values(rng, (1, 7, 8, 2))
        inputs = {"input": x, "size": i32([6, 6]), "offsets": f32([[0.9, 0.9]])}
        for noise in ("uniform", "gaussian"):
            yield call(op, **inputs, uniform_noise=False, noise=noise).judged_by(same_but_for_noise)


@cases
def colours(rng):
    for shape in ((4, 5, 3), (2, 2, 3, 4, 3), (0, 2, 2, 3)):
        plain, ties = rng.random(shape, f32), f32(rng.integers(0, 3, shape) / 2)
        for x in (plain, ties, values(rng, shape)):
            yield call("RGBToHSV", images=x)
            yield call("HSVToRGB", images=x)
            yield call("AdjustContrastv2", images=x, contrast_factor=f32(1.7))
            for amount in f32([-0.7, 0.3, 2.5]):
                yield call("AdjustHue", images=x, delta=amount)
                yield call("AdjustSaturation", images=x, scale=amount)
    for dtype in FLOATS:
        yield call("RGBToHSV", images=rng.random((5, 3)).astype(dtype))
        yield call("HSVToRGB", images=rng.random(3).astype(dtype))
    x = values(rng, (2, 3, 4))
    for dtype in ("float32", "uint8", "int32"):
        limits = {"contrast_factor": f32(1.5), "min_value": f32(0.5), "max_value": f32(6)}
        yield call("AdjustContrast", images=values(rng, (2, 3, 4, 3), dtype), **limits)
    yield call("AdjustContrastv2", images=x, contrast_factor=f32(-0.5))
    yield call("AdjustContrastv2", images=x[0], contrast_factor=f32(2)).fails()
    yield call("AdjustHue", images=x, delta=f32(0)).fails()
    yield call("AdjustSaturation", images=x[0, :, :3], scale=f32(1)).fails()
    yield call("RGBToHSV", images=x).fails()


@cases
def drawing(rng):
    for depth in (1, 3, 4):
        x, ends = values(rng, (2, 14, 17, depth)), rng.uniform(-0.3, 1.3, (2, 13, 2, 2))
        for boxes in (f32(ends).reshape(2, 13, 4), f32(np.sort(ends, 2)).reshape(2, 13, 4)):
            yield call("DrawBoundingBoxes", images=x, boxes=boxes)
            for count in (0, 3):
                colors = values(rng, (count, 4))
                yield call("DrawBoundingBoxesV2", images=x, boxes=boxes, colors=colors)
    yield call("DrawBoundingBoxes", images=x[..., :2], boxes=boxes).fails()
    yield call("DrawBoundingBoxes", images=x[:1], boxes=boxes).fails()
