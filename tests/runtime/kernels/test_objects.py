"""Objects in variant and resource tensors, for Python kernels and native ones."""

import gc
import weakref

import numpy as np
import pytest

import nnpkg

from builder import Model
from helpers import NATIVE, cli, registry, run, same, shared_library, stock

ONE = np.float32(1)


class Box:
    def __init__(self, value):
        self.value = value


def python_ops():
    def add_to(box, x):
        box.value += float(x)

    return registry(
        Box=lambda x: Box(float(x)),
        Twice=lambda box: Box(2 * box.value),
        Unbox=lambda box: np.float32(box.value),
        Pass=lambda box: box,
        Forget=lambda x: None,
        Total=lambda *, node: node.shared.setdefault("total", Box(0)),
        AddTo=add_to,
    )


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    name = tmp_path_factory.mktemp("level2") / "liblevel2.so"
    return shared_library(NATIVE / "level2_kernels.c", "-std=c99", "-pedantic", name=name)


@pytest.fixture(params=["python", "native"])
def ops(request, library):
    return python_ops() if request.param == "python" else registry(library)


def boxed(model, x, kind="variant"):
    return model.custom("Box", [x], [model.tensor((), kind)])


def unboxed(model, box):
    return model.custom("Unbox", [box], [model.tensor(())])


def loop(kind, body):
    """Two objects, from x and -x, go n times through `body`."""
    model = Model()
    n, x = model.input((), "int32"), model.input(())
    values = [n, boxed(model, x, kind), boxed(model, model.builtin("NEG", [x]), kind)]
    outputs = list(map(model.like, values))
    model.builtin(
        "WHILE", values, outputs, "WhileOptions", condSubgraphIndex=1, bodySubgraphIndex=2
    )
    model.output(unboxed(model, outputs[1]), unboxed(model, outputs[2]))
    for name in ("cond", "body"):
        model.subgraph(name)
        n, a, b = model.input((), "int32"), model.input((), kind), model.input((), kind)
        if name == "cond":
            zero = model.const(0, "int32")
            model.output(model.builtin("GREATER", [n, zero], [model.tensor((), "bool")]))
    return model.output(model.builtin("SUB", [n, model.const(1, "int32")]), *body(model, a, b))


BODIES = {
    "one changes": (lambda m, a, b: (m.custom("Twice", [a]), b), lambda a, b: (2 * a, b)),
    "swapped": (lambda m, a, b: (b, a), lambda a, b: (b, a)),
    "moved on": (lambda m, a, b: (m.custom("Twice", [b]), a), lambda a, b: (2 * b, a)),
    "moved back": (lambda m, a, b: (b, m.custom("Twice", [a])), lambda a, b: (b, 2 * a)),
    "given twice": (lambda m, a, b: [m.custom("Twice", [b])] * 2, lambda a, b: (2 * b, 2 * b)),
    "passed": (lambda m, a, b: (m.custom("Pass", [b]), b), lambda a, b: (b, b)),
}


@pytest.mark.parametrize("kind", ["variant", "resource"])
@pytest.mark.parametrize("body", BODIES)
def test_through_a_loop(ops, kind, body):
    build, step = BODIES[body]
    with nnpkg.Session(loop(kind, build).save(), ops=ops) as session:
        for n in (3, 0, 1, 4):
            expected = (ONE, -ONE)
            for _ in range(n):
                expected = step(*expected)
            same(session.run([np.int32(n), ONE]), np.float32(expected))


def test_through_a_loop_in_a_stock_interpreter(ops):
    path = loop("variant", BODIES["one changes"][0]).save()
    got = stock(path, [np.int32(3), ONE], experimental_delegates=[nnpkg.delegate(path, ops=ops)])
    assert got == [8, -1]


def test_through_both_branches(ops):
    model = Model()
    flag, x = model.input((), "bool"), model.input(())
    branches = {"thenSubgraphIndex": 1, "elseSubgraphIndex": 2}
    result = [model.tensor((), "variant")]
    chosen = model.builtin("IF", [flag, boxed(model, x)], result, "IfOptions", **branches)
    model.output(unboxed(model, chosen))
    model.subgraph("then")
    model.output(model.custom("Twice", [model.input((), "variant")]))
    model.subgraph("else")
    model.output(model.input((), "variant"))
    with nnpkg.Session(model.save(), ops=ops) as session:
        for at, flag in enumerate((True, False, False, True)):
            assert session.run([flag, at]) == [at * (1 + flag)]


def two_signatures():
    model = Model()
    x = model.input(())
    model.output(box := boxed(model, x)).signature("make", {"x": x}, {"box": box})
    model.subgraph("read")
    box = model.input((), "variant")
    y = unboxed(model, model.custom("Twice", [box]))
    model.output(y).signature("read", {"box": box}, {"y": y})
    return model.save()


def test_from_one_signature_to_another(ops):
    with nnpkg.Session(two_signatures(), ops=ops) as session:
        (three,), (four,) = session.run([3], "make"), session.run([4], "make")
        assert (three.shape, three.dtype) == ((), object)
        assert session.run([four], "read") == [8]
        assert session.run({"box": three.item()}, "read") == [6]
        with pytest.raises(nnpkg.InputError, match="variant.*None"):
            session.run([None], "read")
    assert run(two_signatures(), [5], ops)[0].item() is not None  # It outlives its Session.


def test_the_command_line_has_no_files_for_objects(library):
    for arguments in (["-o", "out.npz"], ["--signature", "read"]):
        result = cli("run", two_signatures(), "--op", library, *arguments, status=1)
        assert "variant" in result.output and "Python" in result.output


def test_a_resource_is_shared_and_kept_in_order(ops):
    model = Model()
    x = model.input(())

    def total():
        return model.custom("Total", [], [model.tensor((), "resource")])

    before = unboxed(model, total())
    model.custom("AddTo", [total(), model.builtin("NEG", [model.builtin("ABS", [x])])], [])
    model.output(before, unboxed(model, total()))
    with nnpkg.Session(model.save(), ops=ops) as session:
        assert session.run([2]) == [0, -2] and session.run([3]) == [-2, -5]
        session.reset()
        assert session.run([1]) == [0, -1]


def test_an_output_without_an_object_is_an_error(ops):
    model = Model()
    model.output(
        unboxed(model, model.custom("Forget", [model.input(())], [model.tensor((), "variant")]))
    )
    with pytest.raises(nnpkg.KernelError, match="Forget .*(None|no object)"):
        run(model, [ONE], ops)


def test_each_language_carries_the_others_objects_unopened(library):
    model = Model()
    model.output(unboxed(model, model.custom("Pass", [boxed(model, model.input(()))])))
    for native, python in ((["Pass"], ["Box", "Unbox"]), (["Box", "Unbox"], ["Pass"])):
        ops = registry(**{name: python_ops()[name].body for name in python})
        for name in native:
            ops.load(library, name)
        assert run(model, [7], ops) == [7]
    ops = registry(Box=lambda x: ("a", "tuple"), Pass=lambda box: box)
    ops.load(library, "Unbox")
    with pytest.raises(nnpkg.KernelError, match="no box"):
        run(model, [7], ops)


def test_native_objects_are_freed(library):
    ops, counter = registry(library), Model()
    counter.output(counter.custom("Live", [counter.input(())]))
    (before,) = run(counter, [0], ops)
    with nnpkg.Session(
        loop("variant", BODIES["moved on"][0]).save("loop.tflite"), ops=ops
    ) as session:
        session.run([1000, 1])
        assert 0 < run(counter, [0], ops)[0] - before < 10
    assert run(counter, [0], ops) == [before]


def test_python_objects_are_freed():
    live = weakref.WeakSet()

    def make(_):
        live.add(box := Box(1))
        return box

    ops = registry(Box=make, Twice=make, Unbox=lambda box: ONE)
    with nnpkg.Session(loop("variant", BODIES["moved on"][0]).save(), ops=ops) as session:
        session.run([1000, 1])
        assert 0 < len(live) < 10
    gc.collect()
    assert not live


def test_a_level_one_kernel_gets_no_objects(native):
    model = Model()
    name = next(iter(registry(native))).id
    model.output(model.custom(name, [model.input(())], [model.tensor((), "variant")]))
    with pytest.raises(nnpkg.KernelError, match="variant tensor, which only .* level 2"):
        run(model, [ONE], registry(native))


def test_a_builtin_variable_is_no_object():
    model = Model()
    handle = model.builtin("VAR_HANDLE", [], [model.tensor((), "resource")], "VarHandleOptions")
    with pytest.raises(nnpkg.KernelError, match="holds no kernel's object"):
        run(model.output(unboxed(model, handle)), [], python_ops())


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("count", [0, 1, 199, 200, 100_003])
def test_parallel_for_does_each_item_once(library, threads, count):
    model = Model()
    x = model.input((count,))
    model.output(*model.custom("Spread", [x], [model.like(x), model.tensor((count,), "int32")]))
    values, used = np.arange(count, dtype=np.float32), set()
    with nnpkg.Session(model.save(), ops=registry(library), threads=threads) as session:
        for _ in range(20):
            y, thread = session.run([values])
            same([y], [values])
            used.update(np.unique(thread).tolist())
    assert used <= set(range(threads if count >= 200 else 1))
