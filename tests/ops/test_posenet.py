import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, special

import nnpkg
from nnpkg.testing import opcheck

from helpers import cli, data, need_module

EDGES = [
    (0, 1),
    (1, 3),
    (0, 2),
    (2, 4),
    (0, 5),
    (5, 7),
    (7, 9),
    (5, 11),
    (11, 13),
    (13, 15),
    (0, 6),
    (6, 8),
    (8, 10),
    (6, 12),
    (12, 14),
    (14, 16),
]
OPTIONS = {"max_detections": 3, "score_threshold": 0.25, "stride": 16, "nms_radius": 10.0}


def decode(logits, shorts, mids, max_detections, score_threshold, stride, nms_radius):
    logits, shorts, mids = logits[0], shorts[0] / stride, mids[0] / stride

    def sample(values, point):
        return ndimage.map_coordinates(values, point[:, None], order=1, mode="nearest")[0]

    def move(point, offsets, *channels):
        step = [sample(offsets[..., channel], point) for channel in channels]
        return np.clip(point + step, 0, np.subtract(logits.shape[:2], 1))

    def near(point, k, poses):
        return any(np.hypot(*(points[k] - point)) <= nms_radius / stride for points, _ in poses)

    def spread(points, k):
        for e, edge in enumerate(EDGES):
            for (source, target), channel in ((edge, e), (edge[::-1], 32 + e)):
                if source == k and target not in points:
                    points[target] = move(points[k], mids, channel, 16 + channel)
                    for _ in range(5):
                        points[target] = move(points[target], shorts, target, 17 + target)
                    spread(points, target)
        return points

    peaks = logits == ndimage.maximum_filter(logits, (3, 3, 1))
    seeds, poses = np.argwhere(peaks & (logits >= special.logit(score_threshold + 1e-6))), []
    for *cell, k in sorted(seeds.tolist(), key=lambda seed: -logits[tuple(seed)]):
        start = move(np.array(cell, float), shorts, k, 17 + k)
        if len(poses) < max_detections and not near(start, k, poses):
            points = np.array([point for _, point in sorted(spread({k: start}, k).items())])
            scores = special.expit([sample(logits[..., j], points[j]) for j in range(17)])
            poses += [(points, scores)] * bool(scores.mean() >= score_threshold)
    poses.sort(key=lambda pose: -pose[1].mean())
    totals = [
        sum(scores[k] for k in range(17) if not near(points[k], k, poses[:at])) / 17
        for at, (points, scores) in enumerate(poses)
    ]
    kept = [at for at in np.argsort(totals)[::-1] if totals[at] >= score_threshold]
    out = [np.zeros((1, max_detections, *tail), "f4") for tail in ((17, 2), (17,), ())]
    for row, at in enumerate(kept):
        out[0][0, row], out[1][0, row], out[2][0, row] = (
            poses[at][0] * stride,
            poses[at][1],
            totals[at],
        )
    return *out, np.float32([len(kept)])


def decode_with_masks(logits, shorts, mids, longs, **options):
    keypoints, *scores, count = decode(logits, shorts, mids, **options)
    poses, steps = keypoints[0, : int(count[0])] / options["stride"], longs[0] / options["stride"]
    cells = np.indices(steps.shape[:2], float)
    distances = np.zeros((len(poses), *steps.shape[:2]))
    for k in range(17):
        points = cells
        for _ in range(3):
            step = [
                ndimage.map_coordinates(steps[..., channel], points, order=1, mode="nearest")
                for channel in (k, 17 + k)
            ]
            points = np.clip(points + step, 0, cells[:, -1:, -1:])
        distances += ((points - poses[:, k, :, None, None]) ** 2).sum(1)
    masks = np.zeros((1, options["max_detections"], *steps.shape[:2]), "f4")
    for at in range(len(poses)):
        masks[0, at] = distances.argmin(0) == at
    return keypoints, *scores, count, masks


def maps(random, height, width):
    """Offsets that vary as wildly as they are large would blow up rounding along the tree."""
    logits, shorts, mids = (
        random.standard_normal((1, height, width, n), "f4") for n in (17, 34, 64)
    )
    return [logits * 2, shorts, mids * 2 + random.standard_normal(64, "f4") * 30]


@settings(max_examples=25)
@given(
    st.integers(0, 1 << 30).map(np.random.default_rng),
    st.integers(1, 7),
    st.integers(1, 7),
    st.integers(1, 4),
)
def test_against_numpy(random, height, width, most):
    options = OPTIONS | {"max_detections": most}
    opcheck(
        None,
        "PosenetDecoderOp",
        maps(random, height, width),
        options=options,
        reference=decode,
        atol=1e-3,
    )


@pytest.mark.parametrize(
    ("height", "width", "threshold", "people"), [(6, 9, 0.25, 3), (8, 5, 0.25, 2), (3, 3, 1.0, 0)]
)
def test_bodypix_against_numpy(height, width, threshold, people):
    random = np.random.default_rng(height)
    inputs = [
        *maps(random, height, width),
        random.standard_normal((1, height, width, 34), "f4") * 9,
    ]
    options = OPTIONS | {"score_threshold": threshold}
    *_, masks = opcheck(
        None, "PosenetDecoderOp", inputs, options=options, reference=decode_with_masks, atol=1e-3
    )
    assert masks.any((2, 3)).sum() == people


def test_bodypix_finds_the_person_in_a_portrait():
    need_module("PIL")
    cli("run", data("reported/bodypix*"), "-i", data("models/grace_hopper.jpg"), "-o", "out.npz")
    outputs = {x.shape: x for x in np.load("out.npz").values()}
    assert outputs[1,] == [1]
    y, x = outputs[1, 20, 17, 2][0, 0, 0] * (606 / 353, 517 / 481)
    assert 170 < y < 290 and 180 < x < 350  # The nose is on the face.
    # Masks only tell people apart. Another output tells them from the background.
    masks = outputs[1, 20, 23, 31][0]
    assert masks[0].all() and not masks[1:].any()


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e38])
def test_wild_data_stays_on_the_grid(value):
    random = np.random.default_rng(0)
    clean = maps(random, 4, 4)
    inputs = [np.where(random.random(x.shape) < 0.05, np.float32(value), x) for x in clean]
    points, *_ = opcheck(
        None, "PosenetDecoderOp", inputs, decode(*clean, **OPTIONS), options=OPTIONS
    )
    assert points.min() >= 0 and points.max() <= 48


def test_bad_forms():
    clean = maps(np.random.default_rng(0), 2, 2)
    outputs = decode(*clean, **OPTIONS)
    for inputs, options, message in (
        (clean, {"stride": 0}, "stride"),
        ([clean[0], clean[1][:, :1], clean[2]], {}, "input 1 must have the shape"),
        ([clean[0].astype("u1"), *clean[1:]], {}, "needs one scale"),
        ([*clean, clean[0]], {}, "it has 4 outputs"),
    ):
        with pytest.raises(nnpkg.Error, match=message):
            opcheck(None, "PosenetDecoderOp", inputs, outputs, options=OPTIONS | options)
