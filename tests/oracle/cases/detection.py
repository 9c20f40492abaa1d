import numpy as np

from oracle.calls import call, cases, values

f32, i32 = np.float32, np.int32


def boxes(rng, *shape):
    """Some stick out of the unit square, and some have their corners swapped."""
    centres, sizes = rng.random((*shape, 2)), rng.uniform(-0.1, 0.4, (*shape, 2))
    return f32(np.concatenate([centres - sizes, centres + sizes], -1))


def suppress(version, corners, scores, most=5, iou=0.4, floor=0.2, sigma=0.0, **attributes):
    number = scores.dtype.type
    inputs = {"iou_threshold": number(iou) if version > 1 else iou}
    inputs |= {"score_threshold": number(floor)} if version > 2 else {}
    inputs |= {"soft_nms_sigma": number(sigma)} if version > 4 else {}
    name = "NonMaxSuppression" + f"V{version}" * (version > 1)
    return call(
        name, boxes=corners, scores=scores, max_output_size=i32(most), **inputs, **attributes
    )


@cases
def suppression(rng):
    for version in range(1, 6):
        for count, most in ((0, 3), (1, 0), (9, 20), (70, 6), (1500, 10), (1500, 900)):
            corners, scores = boxes(rng, count), rng.random(count, f32)
            yield suppress(version, corners, scores, most)
            if version > 3:
                yield suppress(version, corners, scores, most, pad_to_max_output_size=True)
        corners, scores = boxes(rng, 40), rng.random(40, f32)
        if version > 1:
            yield suppress(version, corners.astype("f2"), scores.astype("f2"), 30)
        yield suppress(version, corners, scores[1:]).fails()
        yield suppress(version, corners[:, :3], scores).fails()
        yield suppress(version, corners, scores, -1).fails()
        yield suppress(version, corners, scores, iou=1.5).fails()
    # Ties, empty boxes, and overlaps that equal the threshold.
    grid, levels = f32(rng.integers(0, 5, (900, 4))), f32(rng.integers(-2, 3, 900))
    for iou in (0, 0.5, 1):
        yield suppress(3, grid, levels, 400, iou, floor=-2)
    odd = rng.choice(f32([np.nan, np.inf, -np.inf, 1]), 40)
    yield suppress(3, corners, odd, 40, floor=-np.inf)
    for count, floor in ((30, 0), (800, 0.3), (800, -np.inf)):
        corners, scores = boxes(rng, count), rng.random(count, f32)
        yield suppress(5, corners, scores, 60, floor=floor, sigma=0.5)
    yield suppress(5, grid[:50], levels[:50], 30, floor=-3, sigma=0.3)
    yield suppress(5, corners[:30].astype("f2"), scores[:30].astype("f2"), 20, sigma=0.3)
    yield suppress(5, corners, scores, sigma=-1).fails()


@cases
def given_overlaps(rng):
    def select(*shape):
        return call(
            "NonMaxSuppressionWithOverlaps", overlaps=rng.random(shape, f32),
            scores=rng.random(shape[0], f32), max_output_size=i32(6), overlap_threshold=f32(0.7),
            score_threshold=f32(0.1),
        )  # fmt: skip

    yield from (select(0, 0), select(8, 8), select(60, 60), select(4, 5).fails())


@cases
def combined(rng):
    def select(corners, shape, each=4, total=9, iou=0.4, floor=0.2, **attributes):
        distinct = f32(rng.permutation(np.prod(shape)) / max(np.prod(shape), 1))
        return call(
            "CombinedNonMaxSuppression", boxes=corners, scores=distinct.reshape(shape),
            max_output_size_per_class=i32(each), max_total_size=i32(total), iou_threshold=f32(iou),
            score_threshold=f32(floor), **attributes,
        )  # fmt: skip

    for shape in ((1, 30, 3), (3, 7, 2), (2, 0, 2), (0, 4, 2), (1, 5, 1), (2, 600, 5)):
        for versions in {1, shape[2]}:
            corners = boxes(rng, *shape[:2], versions)
            yield select(corners, shape)
            yield select(corners, shape, 2, 50, pad_per_class=True, clip_boxes=False)
            yield select(corners, shape, 100, 300, floor=-np.inf)
    corners = boxes(rng, 1, 6, 2)
    yield select(corners, (1, 6, 2), floor=2)
    yield select(corners, (1, 6, 3)).fails()
    yield select(corners, (1, 5, 2)).fails()
    yield select(corners, (2, 6, 2)).fails()
    for wrong in ({"each": 0}, {"total": 0}, {"iou": -0.1}):
        yield select(corners, (1, 6, 2), **wrong).fails()


def crop(image, corners, sources, size, **attributes):
    inputs = {"boxes": f32(corners), "box_ind": i32(sources), "crop_size": i32(size)}
    return call("CropAndResize", image=image, **inputs, **attributes)


@cases
def crops(rng):
    dtypes = "float32 float16 float64 uint8 uint16 int8 int16 int32 int64"
    for method in ("bilinear", "nearest"):
        options = {"method": method, "extrapolation_value": -2.5}
        for dtype in dtypes.split():
            image = values(rng, (2, 6, 7, 3), dtype)
            yield crop(image, boxes(rng, 3), [1, 0, 1], (4, 5), **options)
        for shape in ((1, 1, 1, 1), (1, 9, 4, 19), (1, 12, 30, 64)):
            for size in ((1, 1), (3, 1), (14, 23)):
                corners = [*boxes(rng, 3), (0, 0, 1, 1), (1, 1, 0, 0), (0.1, 0.3, 1, 1)]
                yield crop(values(rng, shape), corners, [0] * 6, size, **options)
    image, whole = values(rng, (2, 4, 4, 2)), [(0, 0, 1, 1)]
    yield crop(image, np.zeros((0, 4)), [], (2, 2))
    yield crop(image, [(-1e30, 0, 1e30, 1)], [0], (2, 2))
    yield crop(image, whole, [2], (2, 2)).fails()
    yield crop(image, whole, [-1], (2, 2)).fails()
    yield crop(image, whole, [0, 0], (2, 2)).fails()
    yield crop(image, whole, [0], (0, 2)).fails()
    yield crop(image, [(0, np.nan, 1, 1)], [0], (2, 2)).fails()
    yield crop(image[:, :0], whole, [0], (2, 2)).fails()


@cases
def crop_gradients(rng):
    for count, size in ((3, (4, 5)), (2, (1, 3)), (2, (2, 1)), (0, (2, 2))):
        given = {
            "grads": values(rng, (count, *size, 2)),
            "boxes": boxes(rng, count),
            "box_ind": i32(rng.integers(0, 2, count)),
        }
        shape = i32([2, 6, 7, 2])
        for method, dtype in (
            ("bilinear", "float32"),
            ("nearest", "float64"),
            ("bilinear", "float16"),
        ):
            made = call("CropAndResizeGradImage", **given, image_size=shape, method=method, T=dtype)
            yield made.within(4e-3 if dtype == "float16" else 1e-5)
        for dtype in ("float32", "uint8"):
            image = values(rng, shape, dtype)
            yield call("CropAndResizeGradBoxes", **given, image=image).within(1e-4)
    given = {"grads": values(rng, (1, 2, 2, 2)), "boxes": boxes(rng, 1), "box_ind": i32([2])}
    yield call("CropAndResizeGradImage", **given, image_size=shape, T="float32").fails()
    yield call("CropAndResizeGradBoxes", **given, image=image).fails()
