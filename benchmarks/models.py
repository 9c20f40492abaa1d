"""Real models, the op library, and providers."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import nnpkg

from builder import Model, chain
from harness import HERE, Row, duration, real_model, rounds, row, runner, stock_run
from onert_api import Onert

PLAIN = {"MobileNet": "mobilenet*", "DeepLab": "deeplab*"}


def image(session):
    return np.random.default_rng(0).random(session.inputs[0].shape, np.float32)


def against_stock(name, pattern, threads):
    path, pairs = real_model(pattern), []
    # An idle engine's workers spin for a while, and would take a core from the other side.
    batch = 0.02 if threads == 1 else 0.15
    for _ in range(8):  # Where an engine's memory happens to lie is worth about 1%.
        with nnpkg.Session(path, threads=threads) as session:
            x = image(session)
            pairs += rounds(
                runner(session, x), stock_run(path, x, threads), seconds=1, least=4, batch=batch
            )
    work = f"{name}, {threads} thread{'s' * (threads > 1)}"
    return row(work, "Interpreter", pairs, at_most=1)


def plain_models():
    for name, pattern in PLAIN.items():
        yield against_stock(name, pattern, 1)
        yield against_stock(name, pattern, 2)


def onert_models():
    for name, pattern in PLAIN.items():
        with open("one.cfg", "w") as config:
            config.write("NUM_THREADS=1\n")
        package = nnpkg.pack(real_model(pattern), name, config="one.cfg")
        with nnpkg.Session(package) as session:
            peer = Onert(package, session.outputs[0].shape)
            peer.set_input(x := image(session))
            np.testing.assert_allclose(session.run([x])[0], peer.run(), atol=1e-3)
            pairs = rounds(runner(session, x), peer.run)
        yield row(f"{name}, 1 thread", "onert", pairs, faster=True, at_least=5)


def opening():
    for name, pattern, target in (("selfie", "selfie*", 1.4), ("DeepLab", "deeplab*", 2)):
        path = str(real_model(pattern))
        pairs = rounds(
            lambda path=path: nnpkg.Session(path).prepare(),
            lambda path=path: Interpreter(path).allocate_tensors(),
        )
        yield row(f"open and prepare, {name}", "Interpreter", pairs, at_most=target)


def default_threads():
    small = chain("ABS", "SQUARE", shape=(50_000,)).save()
    for name, path in (
        ("two elementwise ops on 50,000 floats", small),
        ("MobileNet", real_model("mobile*")),
    ):
        sessions = [nnpkg.Session(path, threads=threads) for threads in (2, 1)]
        actions = [runner(session, image(session)) for session in sessions]
        yield row(f"2 threads, {name}", "1 thread", rounds(*actions, batch=0.15))

    def both(threads):
        sessions = [nnpkg.Session(real_model("mobile*"), threads=threads) for _ in range(2)]
        actions = [runner(session, image(session)) for session in sessions]
        return lambda: list(pool.map(lambda action: [action() for _ in range(50)], actions))

    with ThreadPoolExecutor(2) as pool:
        pairs = rounds(both(2), both(1))
    yield row("2 threads each, two MobileNet Sessions at once, 100 runs", "1 thread each", pairs)


def table_kernels():
    command = ["build", HERE / "table_kernels.c", "-o", ".", "--name", "Table", "--cflag=-O3"]
    ops = nnpkg.Registry()
    ops.load(cli(*command, "--cflag=-Wextra", "--cflag=-Werror").strip())
    return ops


def cli(*arguments):
    command = [sys.executable, "-m", "nnpkg", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def op_library():
    path = real_model("face_landmark*")
    sessions = nnpkg.Session(path), nnpkg.Session(path, ops=table_kernels())
    pairs = rounds(*(runner(session, image(session)) for session in sessions))
    yield row("face model", "kernels that only zero their outputs", pairs, at_most=1.1)

    photo = real_model("grace_hopper.jpg")
    figures = json.loads(cli("bench", real_model("posenet*"), "-i", photo, "--profile", "--json"))
    (decoder,) = (each for each in figures["profile"] if each["supplier"] == "library")
    times = duration(decoder["ms"] / 1e3), f"the run: {duration(figures['median_ms'] / 1e3)}"
    yield Row("PoseNet's decoder, on a portrait", *times, decoder["share"] * 100, "%", at_most=2)

    yield against_stock("selfie", "selfie*", 1)
    yield against_stock("hair", "hair*", 1)

    from tflite_micro.python.tflite_micro import runtime

    path, frame = (
        real_model("audio*"),
        np.random.default_rng(0).integers(-999, 999, (1, 480), np.int16),
    )
    peer = runtime.Interpreter.from_file(str(path))

    def micro():
        peer.set_input(frame, 0)
        peer.invoke()
        return peer.get_output(0)

    ours = runner(nnpkg.Session(path), frame)
    assert np.array_equal(ours()[0], micro())
    yield row("audio front end, one frame", "tflite-micro", rounds(ours, micro), at_most=1)


def providers():
    model, x = Model(), np.random.default_rng(0).random(4_000_000, np.float32)
    value = model.input(x.shape)
    for at, op in enumerate(["MUL", "ADD", "ABS", "SUB", "MUL", "ADD", "NEG", "MUL"]):
        value = model.builtin(
            op, [value] if op in ("ABS", "NEG") else [value, model.const(at / 4 - 0.6)]
        )
    path = model.output(value).save()
    ours, stock = runner(nnpkg.Session(path, ops=table_kernels()), x), stock_run(path, x)
    np.testing.assert_allclose(ours()[0], stock(), atol=1e-6)
    work = "eight elementwise ops on 4 million floats"
    yield row(
        f"{work}, one super operator", "Interpreter", rounds(ours, stock), faster=True, at_least=2
    )

    class Nothing(nnpkg.providers.Provider):
        def get_capability(self, graph):
            return []

    mobilenet = real_model("mobilenet*")
    sessions = nnpkg.Session(mobilenet, providers=[Nothing()]), nnpkg.Session(mobilenet)
    pairs = rounds(*(runner(session, image(session)) for session in sessions), seconds=10)
    yield row("MobileNet with a provider that claims nothing", "none", pairs, at_most=1.01)

    for name, model in (
        (work, path),
        ("MobileNet", mobilenet),
        ("face model", real_model("face_l*")),
    ):
        sessions = nnpkg.Session(model, providers=["opencl"]), nnpkg.Session(model)
        actions = [runner(session, image(session)) for session in sessions]
        yield row(f"OpenCL, {name}", "CPU engine", rounds(*actions))
        if model != path:
            results = [action() for action in actions]
            worst = max(abs(a - b).max() for a, b in zip(*results))
            largest = max(abs(b).max() for b in results[1])
            yield Row(
                f"OpenCL, {name}: largest difference",
                "",
                f"values up to {largest:.3g}",
                worst,
                "",
                1e-4,
            )


BENCHMARKS = (plain_models, onert_models, opening, default_threads, op_library, providers)
