"""What one kernel call, node or registry does must not reach another."""

import gc
import weakref

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import nnpkg

from builder import chain
from helpers import X, python, registry, run, same


def by_keyword(x, *, taps):
    taps.reverse()
    return x * taps[0]


def by_node(x, *, node):
    return by_keyword(x, taps=node.options["taps"])


class ByInit:
    def __init__(self, *, taps):
        taps.reverse()
        self.first = taps[0]

    def __call__(self, x):
        return x * self.first


@pytest.mark.parametrize(
    ("kernel", "schema"),
    [
        (by_keyword, ""),
        (by_node, ""),
        (ByInit, ""),
        (by_keyword, "(any, *, int[] taps = [2, 3]) -> (any)"),
    ],
)
def test_a_kernel_may_change_the_lists_among_its_options(kernel, schema):
    ops = nnpkg.Registry()
    ops.op("Op", schema=schema)(kernel)
    ops["Op"].shape(lambda x, *, taps: taps.clear() or x)
    model = chain("Op", "Op", options=b"" if schema else {"taps": [2, 3]})
    with nnpkg.Session(model.save(), ops=ops) as session:
        for turn in range(4):
            same(session.run([X]), [X * 9])
            if turn == 2:
                session.reset()


@pytest.mark.parametrize("attach_first", [False, True])
@pytest.mark.parametrize("make", [lambda: lambda x: -x, lambda: np.negative])
def test_one_function_in_two_registries(make, attach_first):
    first, second, shapes = nnpkg.Registry(), nnpkg.Registry(), []
    kernel = first.op("Op")(make())
    if not attach_first:
        kernel = second.op("Op")(kernel)
    kernel.shape(lambda x: shapes.append(x.shape) or x)
    kernel.when(lambda node: node.version == 1)
    if attach_first:
        second.op("Op")(kernel)
    for ops in (first, second):
        shapes.clear()
        same(run(chain("Op"), [X], ops), [-X])
        assert shapes == [(4,)]
        with pytest.raises(nnpkg.UnresolvedOpError):
            run(chain("Op", version=2), [X], ops)


def test_each_registry_may_give_a_function_its_own_condition():
    def negate(x):
        return -x

    registries = {version: nnpkg.Registry() for version in (1, 2)}
    for version, ops in registries.items():
        ops.op("Op")(negate).when(lambda node, version=version: node.version == version)
    for version, ops in registries.items():
        same(run(chain("Op", version=version), [X], ops), [-X])


def test_the_delegate_keeps_no_exception():
    class Fault(Exception):
        pass

    faults = []

    def fail(x):
        faults.append(weakref.ref(fault := Fault()))
        raise fault

    path = chain("Op").save()
    own = Interpreter(path, experimental_delegates=[nnpkg.delegate(path, ops=registry(Op=fail))])
    own.allocate_tensors()
    for _ in range(3):
        with pytest.raises(RuntimeError, match="Fault"):
            own.invoke()
    gc.collect()
    assert [fault() for fault in faults] == [None] * 3


@pytest.mark.parametrize("commands", ["c\n", "p x\nn\nn\nc\n", "r\nc\n"])
def test_a_breakpoint_in_a_kernel(commands):
    chain("Op").save()
    code = """
        ops = nnpkg.Registry()
        @ops.op("Op")
        def kernel(x):
            view = x[::-1]
            breakpoint()
            view = view[::-1]
            return view
        session = nnpkg.Session("model.tflite", ops=ops)
        print("result", *(session.run([[1, 2, 3, n]])[0][3] for n in (4, 5)))"""
    assert python(code, input=commands * 2).stdout.endswith("result 4.0 5.0\n")
