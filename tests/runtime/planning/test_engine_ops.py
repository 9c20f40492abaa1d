"""Which ops the engine gets, and which it must not."""

import warnings

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import nnpkg

from builder import Model, chain
from helpers import X, cli, codes, registry, run, same, write


def too_new(*dtypes):
    model = Model()
    for dtype in dtypes:
        model.output(model.builtin("ABS", [model.input(dtype=dtype)], version=99))
    return model


def test_a_kernel_stands_in_for_a_version_that_the_engine_lacks():
    source = """
        import nnpkg
        ops = nnpkg.Registry()
        ops.replace("ABS", schema="(float32) -> (float32)")(lambda x: abs(x) + 1)"""
    package = nnpkg.pack(too_new("float32").save(), "new", ops=[write("k.py", source)])
    assert nnpkg.validate(package)
    same(run(package, [X], trust=True), [abs(X) + 1])
    assert codes(nnpkg.validate("model.tflite")) == {"engine-refuses"}
    with pytest.raises(nnpkg.PackageError, match=r"'ABS' version '99'.*ops.replace"):
        run(too_new("float32", "int32"), [X, X.astype("i4")], registry("k.py"))


def test_attention():
    model, random = Model(), np.random.default_rng(0)
    shapes = [(1, 3, 2, 4), (1, 5, 2, 4), (1, 5, 2, 4), (1, 1, 3, 5)]
    q, k, v, mask = arrays = [random.random(shape, "f4") for shape in shapes]
    operands = list(map(model.input, shapes))
    model.output(
        model.custom("odml.scaled_dot_product_attention", operands, options={"scale": 0.5})
    )
    weights = np.exp(np.einsum("bqhd,bkhd->bhqk", q, k) * 0.5 + mask)
    expected = np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(-1, keepdims=True), v)
    np.testing.assert_allclose(run(model, arrays)[0], expected, atol=1e-5)
    assert not nnpkg.validate("model.tflite").findings


def test_the_engine_s_kv_cache_lasts_until_reset():
    model = Model()
    operands = [model.input((1,), "int64"), model.input((1, 1, 1, 4)), model.input((1, 1, 1, 4))]
    caches = [model.tensor((1, 3, 1, 4)) for _ in "kv"]
    options = {"kv_cache_max": 3, "num_layers": 1}
    model.output(*model.custom("odml.update_kv_cache", operands, caches, options))
    x = X.reshape(1, 1, 1, 4)
    with nnpkg.Session(model.save()) as session:
        session.run([[0], x, -x])
        keys, values = session.run([[1], 2 * x, -2 * x])
        same([keys[0, :, 0], values[0, :, 0]], [np.stack([X, 2 * X, 0 * X]) * s for s in (1, -1)])
        session.reset()
        assert not session.run([[1], x, x])[0][0, 0].any()


def two_signatures():
    model = chain("NEG")
    model.signature("plain", {"x": 0}, {"y": 1})
    model.subgraph()
    model.output(model.custom("Mine", [model.input()])).signature("mine", {"x": 0}, {"y": 1})
    return model.save()


def test_a_signature_needs_only_its_own_kernels():
    with nnpkg.Session(two_signatures()) as session:
        session.prepare(signature="plain")
        for _ in range(2):
            same(session.run([X], "plain"), [-X])
            with pytest.raises(nnpkg.UnresolvedOpError, match="Mine"):
                session.run([X], "mine")
        with pytest.raises(nnpkg.UnresolvedOpError, match="Mine"):
            session.prepare()
    cli("run", "model.tflite", "--signature", "plain")
    assert "Mine" in cli("run", "model.tflite", "--signature", "mine", status=1).stderr


@pytest.mark.parametrize(("trust", "error"), [(False, nnpkg.TrustError), (True, nnpkg.KernelError)])
def test_a_signature_needs_no_trust_or_imports_for_another_s_kernels(trust, error):
    source = "import nnpkg, absent\nops = nnpkg.Registry()\nops.op('Mine')(abs)"
    package = nnpkg.pack(two_signatures(), "both", ops=[write("k.py", source)])
    with nnpkg.Session(package, trust=trust) as session:
        same(session.run([X]), [-X])
        with pytest.raises(error):
            session.run([X], "mine")


def test_a_refused_signature_runs_once_it_has_its_kernel():
    ops = nnpkg.Registry()
    with nnpkg.Session(two_signatures(), ops=ops) as session:
        session.run([X], "plain")
        ops.op("Mine")(abs)
        same(session.run([X], "mine"), [abs(X)])


def test_a_subgraph_that_nothing_calls_needs_no_kernel():
    model = chain("NEG")
    model.subgraph()
    model.output(model.custom("Mine", [model.input()]))
    same(run(model, [X]), [-X])


def test_a_node_that_an_earlier_delegate_took_is_reported():
    path = chain("Op").save()
    first, second = (nnpkg.delegate(path, ops=registry(Op=abs)) for _ in "ab")
    with pytest.warns(RuntimeWarning, match=r"Op \(node 0\) .* a delegate ahead"):
        Interpreter(path, experimental_delegates=[first, second])
    with warnings.catch_warnings(), pytest.raises(RuntimeError, match="a delegate ahead"):
        warnings.simplefilter("error")
        Interpreter(path, experimental_delegates=[first, second])


def test_a_provider_that_takes_no_node_says_so():
    class Idle(nnpkg.providers.Provider):
        name = "idle"

        def get_capability(self, graph):
            return []

    with pytest.warns(RuntimeWarning, match="'idle' takes no node"):
        same(run(chain("NEG"), [X], providers=[Idle()]), [-X])
    np.save("x.npy", X)
    write("k.py", "import nnpkg\nops = nnpkg.Registry()\nops.op('Op')(abs)")
    done = cli("run", chain("Op").save(), "--op", "k.py", "--provider", "engine")
    assert "warning: The provider 'engine' takes no node" in done.stderr
