"""The cost of each form of `Session.run` on a one-op model, beside the stock Interpreter."""

import itertools
import sys

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import nnpkg

from builder import Model, chain
from harness import Row, rounds, row, runner, stock_run

TEN = np.arange(10, dtype=np.float32)


def compared(form, ours, theirs, at_most):
    for _ in range(2):
        assert np.array_equal(ours()[0], theirs())
    return row(f"one-op model, {form}", "Interpreter", rounds(ours, theirs), at_most=at_most)


def fixed_shapes():
    path = chain("NEG", shape=(10,)).save()
    session, theirs, y = nnpkg.Session(path), stock_run(path, TEN), np.empty_like(TEN)
    yield compared("a list", runner(session, TEN), theirs, 0.6)
    yield compared("a dict by name", lambda: session.run({"x": TEN}), theirs, 0.8)
    yield compared("into `out=`", lambda: session.run([TEN], out=[y]), theirs, 0.8)

    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    session.run([TEN])
    sys.setprofile(None)
    files = len({code.co_filename for code in calls})
    yield Row("Python calls in a warm run", f"in {files} files", "", len(calls), "")


def alternating_shapes():
    path = chain("NEG", shape=(-1,)).save()
    session, interpreter = nnpkg.Session(path), Interpreter(path)
    ours, theirs = (itertools.cycle([TEN, TEN[:5].copy()]) for _ in "ab")

    def stock():
        x = next(theirs)
        interpreter.resize_tensor_input(0, x.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(0, x)
        interpreter.invoke()
        return interpreter.get_tensor(1)

    yield compared("two shapes in turn", lambda: session.run([next(ours)]), stock, 1)


def data_dependent_shape():
    model, x = Model(), TEN > 3
    y = model.builtin("WHERE", [model.input((10,), "bool")], [model.tensor((-1, 1), "int64")])
    path = model.output(y).save()
    ours = runner(nnpkg.Session(path), x)
    yield compared("a shape that depends on data (WHERE)", ours, stock_run(path, x), 1)


def strings():
    model, words = Model(), [f"word {n}".encode() for n in range(10)]
    x = model.input((10,), "string")
    path = model.output(model.builtin("GATHER", [x, model.const(range(10), "int32")])).save()
    for form, array in (("objects", np.array(words, object)), ("fixed width", np.array(words))):
        ours = runner(nnpkg.Session(path), array)
        yield compared(f"strings as an array of {form}", ours, stock_run(path, array), 1)


BENCHMARKS = (fixed_shapes, alternating_shapes, data_dependent_shape, strings)
