"""Free dimensions, `prepare(shapes=)` and `any_shape`."""

import pickle

import numpy as np
import pytest

import nnpkg

from builder import Model, chain
from helpers import X, cli, codes, registry, run, same

IMAGE = np.arange(14 * 14 * 3, dtype="f4").reshape(1, 14, 14, 3)


def space_to_depth(block=2):
    model = Model()
    x, y = model.input((1, -1, -1, 3), name="x"), model.tensor((1, -1, -1, 3 * block**2), name="y")
    model.builtin("SPACE_TO_DEPTH", [x], [y], "SpaceToDepthOptions", blockSize=block)
    model.output(y).signature("main", {"image": x}, {"y": y})
    return model


def blocks(block):
    parts = IMAGE.reshape(1, 14 // block, block, 14 // block, block, 3)
    return parts.transpose(0, 1, 3, 2, 4, 5).reshape(1, 14 // block, 14 // block, -1)


@pytest.mark.parametrize("shapes", [None, {"x": (1, 14, 14, 3)}, {"image": [1, 28, 14, 3]}])
@pytest.mark.parametrize("block", [2, 14])
def test_a_model_that_its_declared_size_does_not_fit(shapes, block):
    same(run(space_to_depth(block), [IMAGE]), [blocks(block)])
    with nnpkg.Session("model.tflite") as session:
        session.prepare(shapes)
        same(session.run([IMAGE]), [blocks(block)])
    assert not nnpkg.validate(nnpkg.pack("model.tflite", "packed")).findings


def test_validate_says_when_it_found_no_size_that_fits():
    path = space_to_depth(13).save()
    assert codes(nnpkg.validate(path), "warning") == {"engine-unchecked"}
    nnpkg.Session(path).prepare()


def test_a_fault_that_no_size_cures_is_still_reported():
    path = chain("SIN", shape=(-1,), dtype="int8").save()
    assert codes(nnpkg.validate(path)) == {"engine-refuses"}
    with pytest.raises(nnpkg.PackageError, match="SIN"):
        nnpkg.Session(path).prepare()


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"x": (1, 3, 3, 3)}, r"cannot take inputs of shape \[1, 3, 3, 3\].*SPACE_TO_DEPTH"),
        ({"x": (2, 4, 4, 3)}, "any_shape=True"),
        ({"x": (4, 4, 3)}, r"got float32\[4, 4, 3\]\.$"),
        ({"x": (1, -1, 4, 3)}, "whole sizes"),
        ({"x": (1, 4.0, 4, 3)}, "whole sizes"),
        ({"z": (1,)}, "no input 'z'"),
        ([(1, 4, 4, 3)], "as a dict"),
    ],
)
def test_wrong_shapes(shapes, message):
    with pytest.raises(nnpkg.InputError, match=message):
        nnpkg.Session(space_to_depth().save()).prepare(shapes)


def test_a_kernel_is_first_prepared_at_the_shape_of_the_first_run():
    seen, ops = [], registry(Op=lambda x: x)
    ops["Op"].shape(lambda x: seen.append(x.shape) or x)
    run(chain("Op", shape=(-1,)), [X], ops)
    assert seen == [(4,)]


@pytest.mark.parametrize("shape", [(1, 4), (1, -1)])
def test_any_shape_lets_a_fixed_batch_change(shape):
    path, batch = chain("NEG", "Op", shape=shape).save(), np.stack([X, 2 * X, 3 * X])
    ops = registry(Op=np.negative)
    with pytest.raises(nnpkg.InputError, match=r"any_shape=True \(--any-shape\)"):
        run(path, [batch], ops)
    session = pickle.loads(pickle.dumps(nnpkg.Session(path, ops=ops, any_shape=True)))
    for x in (batch, batch[:1], batch[:2]):
        same(session.run([x]), [x])


def test_shapes_follow_the_edges_between_models():
    first = chain("NEG", shape=(1, -1, -1, 3)).save("first.tflite")
    package = nnpkg.pack([first, space_to_depth().save()], "both", connect=["0:0:0=1:0:0"])
    with nnpkg.Session(package) as session:
        with pytest.raises(nnpkg.InputError, match="SPACE_TO_DEPTH"):
            session.prepare({"x": (1, 3, 3, 3)})
        session.prepare()
        same(session.run([IMAGE]), [-blocks(2)])


def test_shapes_on_the_command_line():
    path = space_to_depth().save()
    IMAGE.tofile("x.bin")
    for shape in ("x=1,14,14,3", "image=1x14x14x3", "[1, 14, 14, 3]"):
        cli("run", path, "--shape", shape, "-i", "x.bin", "-o", "y.npy")
        same([np.load("y.npy")], [blocks(2)])
        cli("validate", path, "--strict", "--shape", shape)
    assert "float32[1, 2, 3, 12]" in cli("run", path, "--shape", "x=1,4,6,3").stdout
    assert "[1, 32, 32, 3] (see --shape)" in cli("run", path).stderr
    assert "--any-shape" in cli("run", path, "--shape", "x=2,4,4,3", status=1).stderr
    assert "[2, 2, 2, 12]" in cli("run", path, "--shape", "x=2,4,4,3", "--any-shape").stdout
    assert "SPACE_TO_DEPTH" in cli("validate", path, "--shape", "x=1,3,3,3", status=1).stdout
    assert "no input 'z'" in cli("validate", path, "--shape", "z=1", status=1).stderr
    assert "no size left free" in cli("run", path, "--shape", "x=1,-1", status=2).stderr
    np.save("x.npy", IMAGE)
    assert "--shape says" in cli("run", path, "-i", "x.npy", "--shape", "1,4,4,3", status=1).stderr
    cli("bench", path, "--runs", "1", "--shape", "1,4,4,3")
    cli("test", nnpkg.pack(path, "p"), "--record", "--shape", "1,4,4,3")
    cli("test", "p")


@pytest.mark.parametrize("op", ["MAX_POOL_2D", "AVERAGE_POOL_2D"])
def test_an_empty_batch(op):
    model, window = Model(), {"strideW": 2, "strideH": 2, "filterWidth": 2, "filterHeight": 2}
    x, y = model.input((-1, 4, 4, 3)), model.tensor((-1, 2, 2, 3))
    model.output(model.builtin(op, [x], [y], "Pool2DOptions", **window))
    with nnpkg.Session(model.save()) as session:
        for batch in (0, 2, 0):
            same(session.run([np.ones((batch, 4, 4, 3), "f4")]), [np.ones((batch, 2, 2, 3), "f4")])


@pytest.mark.parametrize("frame", [400, 397])
def test_a_length_that_is_hard_to_guess_is_not_called_invalid(frame):
    model = Model()
    x, shape = model.input((1, -1), name="x"), model.const([-1, frame], "int32")
    path = model.output(model.builtin("RESHAPE", [x, shape], [model.tensor((-1, frame))])).save()
    assert nnpkg.validate(path)
    np.save("x.npy", np.ones((1, 2 * frame), "f4"))
    cli("bench", path, "-i", "x.npy", "--runs", "1")
    done = cli("test", nnpkg.pack(path, "p"), "--record", status=int(frame == 397))
    assert "--shape" in done.stderr
