import sys

import numpy as np
import pytest

import nnpkg
from nnpkg.tools.arrays import random_inputs

from helpers import NATIVE, SAMPLES, cli, data, need_module, registry, run, same, sh, stock

FACE = "face_landmark_with_attention"


def golden(name):
    expected = np.load(data(f"golden/{name}.npz"))
    return data(f"models/{name}.tflite"), np.float32(expected["image"][None] / 255), expected


@pytest.mark.parametrize("name", ["mobilenet*", "deeplabv3*", "coco_ssd*"])
def test_plain_models_give_the_stock_outputs(name):
    path = data(f"models/{name}")
    with nnpkg.Session(path) as session:
        for seed in (0, 1):
            inputs = random_inputs(session.inputs, seed)
            same(session.run(inputs), stock(path, inputs))


@pytest.mark.parametrize("kind", ["python", "c", "library"])
def test_custom_sinh(kind):
    ops = {
        "python": lambda: registry(Sinh=np.sinh),
        "c": lambda: registry(NATIVE / "nnfw_kernels.c"),
    }
    (y,) = run(data("models/custom_sinh.tflite"), [[1.5]], ops.get(kind, lambda: None)())
    assert y == pytest.approx([2.1292794])


@pytest.mark.parametrize("kernels", ["python", "library"])
def test_the_face_model(kernels):
    path, image, expected = golden(FACE)
    if kernels == "python":
        cli("pack", path, "--op", SAMPLES / "face_landmarks/kernels.py", "-o", path := "face")
        assert "needs its own code" in cli("run", path, status=1).stderr
    np.save("image.npy", image)
    cli("run", path, "-i", "image.npy", "-o", "out.npz", *["--trust"] * (kernels == "python"))
    outputs = list(np.load("out.npz").values())
    assert len(outputs) == 7
    for at, output in enumerate(outputs):
        np.testing.assert_allclose(output, expected[f"out{at}"], atol=1e-3, rtol=0)


def test_a_photo_and_the_drawing_sample():
    image = need_module("PIL.Image")
    model, photo = data(f"models/{FACE}.tflite"), data("models/grace_hopper.jpg")
    assert "output_lips: float32[1, 1, 1, 160]" in cli("run", model, "-i", photo).stdout
    sh(
        sys.executable,
        SAMPLES / "face_landmarks/draw.py",
        model,
        photo,
        "out.png",
        "--box",
        110,
        70,
        410,
        370,
    )
    rows, columns = np.nonzero((np.asarray(image.open("out.png")) == (0, 255, 255)).all(axis=2))
    assert abs(rows.mean() - 193) < 10 and abs(columns.mean() - 265) < 10  # Between the eyes.


@pytest.mark.parametrize("providers", [None, ["engine"]])
def test_selfie_and_hair_whoever_runs_their_custom_nodes(providers):
    path, image, expected = golden("selfie_segmentation")
    np.testing.assert_allclose(
        run(path, [image], providers=providers)[0], expected["out0"], atol=1e-4
    )
    path, image, expected = golden("hair_segmentation")
    (out,) = run(path, [np.pad(image, [(0, 0)] * 3 + [(0, 1)])], providers=providers)
    got, wanted = out[:, ::4, ::4], expected["out0_every4"]
    assert (got.argmax(-1) == wanted.argmax(-1)).mean() >= 0.999 and abs(got - wanted).mean() < 1e-3


def test_pool_and_unpool_come_from_one_side():
    ops = registry(MaxUnpooling2D=lambda values, indices: values)
    with pytest.raises(nnpkg.KernelError, match="both run by it, or neither"):
        nnpkg.Session(data("models/hair*"), ops=ops, providers=["engine"]).prepare()


def test_posenet_finds_one_person():
    need_module("PIL")
    cli("run", data("models/posenet*"), "-i", data("models/grace_hopper.jpg"), "-o", "out.npz")
    keypoints, _, scores, count = np.load("out.npz").values()
    assert count == [1] and scores[0, 0] > 0.2
    y, x = keypoints[0, 0, 0] * (606 / 353, 517 / 481)
    assert 170 < y < 290 and 180 < x < 350  # The nose is on the face.


def test_the_audio_front_end_is_bit_exact_and_restarts():
    expected = np.load(data("golden/audio_preprocessor_int8.npz"))
    with nnpkg.Session(data("models/audio*")) as session:
        for _ in range(2):
            same(
                [np.stack([session.run([frame])[0] for frame in expected["frames"]])],
                [expected["features"]],
            )
            session.reset()


def test_flex_models():
    x = np.linspace(-30, 30, 24, dtype="f4").reshape(4, 2, 3)
    (y,) = run(data("models/softplus_flex.tflite"), [x])
    np.testing.assert_allclose(y, np.log1p(np.exp(x.astype("f8"))), rtol=1e-6)
    sums = run(data("models/multi_add_flex.tflite"), [[1], [10], [100], [1000]])
    assert [total.item() for total in sums] == [111, 1110]


def test_the_tokenizer_model():
    with nnpkg.Session(data("models/whitespace*")) as session:
        assert session.run([["a\u3000b\tcé "]])[0].tolist() == [[b"a", b"b", "cé".encode()]]
        assert session.run([[" "]])[0].shape == (1, 0)
