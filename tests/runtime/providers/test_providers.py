"""Replaced builtins, super operators and execution providers."""

import json
import os
import shutil
import sys

import numpy as np
import pytest

import nnpkg
from nnpkg.providers import Provider
from nnpkg.testing import check_provider

from builder import Model, chain, counting_loop
from helpers import NATIVE, ROOT, SAMPLES, X, cli, registry, run, same, sh, shared_library, write


def test_a_builtin_is_replaced_where_its_condition_holds():
    ops, model = nnpkg.Registry(), Model()

    @ops.replace("LEAKY_RELU")
    def leaky(x, *, alpha):
        return x * 0 + alpha

    leaky.when(lambda node: node.options["alpha"] > 0.3)
    x = model.input()
    model.output(
        *(model.builtin("LEAKY_RELU", [x], table="LeakyReluOptions", alpha=a) for a in (0.5, 0.25))
    )
    same(run(model, [X], ops), [X * 0 + 0.5, np.maximum(X, X / 4)])
    with pytest.raises(nnpkg.KernelError, match="Did you mean CONV_2D"):
        ops.replace("Conv2D")(abs)


def test_a_c_kernel_gets_a_builtin_s_options(native):
    model = Model()
    model.output(model.builtin("LEAKY_RELU", [model.input()], table="LeakyReluOptions", alpha=0.5))
    same(run(model, [X], registry(native)), [X + 0.5])


def test_a_fused_activation_is_never_dropped():
    model = Model()
    x = model.input()
    model.output(model.builtin("ADD", [x, x], table="AddOptions", fusedActivationFunction=1))
    unaware, aware = nnpkg.Registry(), nnpkg.Registry()
    unaware.replace("ADD")(lambda a, b: a + b)
    aware.replace("ADD")(
        lambda a, b, *, fused_activation_function: a * len(fused_activation_function)
    )
    same(run(model, [X], unaware) + run(model, [X], aware), [np.maximum(2 * X, 0), X * len("RELU")])


def mul_add(second="ADD", leak=False):
    """The second node's other operand is ready later than the first node."""
    model = Model()
    x = model.input((-1,))
    product = model.builtin("MUL", [x, x])
    model.output(model.builtin(second, [model.builtin("NEG", [x]), product]))
    return model.output(product) if leak else model


@pytest.mark.parametrize("kind", ["python", "native", "packed python", "packed native"])
def test_a_pattern_runs_as_one_call_unless_its_inner_value_is_needed(kind, native):
    source = """
        import nnpkg
        ops = nnpkg.Registry()
        ops.replace("MUL", "ADD")(lambda x, a, b: x * a + b + 1000)"""
    kernel = native if "native" in kind else write("k.py", source)
    if "packed" in kind:
        nnpkg.pack(mul_add().save(), "p", ops=[kernel])
        with pytest.raises(nnpkg.TrustError):
            run("p", [X])
        same(run("p", [X], trust=True), [X * X - X + 1000])
        assert "call of 0, 2: MUL+ADD by package" in cli("inspect", "p").stdout
    else:
        same(run(mul_add(), [X], registry(kernel)), [X * X - X + 1000])
        same(run(mul_add(leak=True), [X], registry(kernel)), [X * X - X, X * X])


def test_the_longest_pattern_wins_and_operand_order_is_kept():
    ops = nnpkg.Registry()
    ops.replace("NEG")(lambda x: x + 1)
    ops.replace("NEG", "ABS", "NEG")(lambda x: x * 10)
    same(run(chain("NEG", "ABS", "NEG", "NEG"), [X], ops), [X * 10 + 1])
    ops = nnpkg.Registry()
    ops.replace("MUL", "SUB")(lambda x, a, b: x * a - b)
    same(run(mul_add("SUB"), [X], ops), [-X - X * X])


FUNCTIONS = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "NEG": np.negative,
    "ABS": np.abs,
    "TANH": np.tanh,
    "MAXIMUM": np.maximum,
    "SIN": np.sin,
}


class Numpy(Provider):
    def __init__(self, *ops, name="numpy"):
        self.ops, self.name, self.groups = ops or FUNCTIONS, name, []

    def get_capability(self, graph):
        plain = [
            n for n in graph.nodes if n.options.get("fused_activation_function", "NONE") == "NONE"
        ]
        return [node for node in plain if node.op in self.ops]

    def compile(self, group):
        self.groups.append([node.index for node in group.nodes])

        def kernel(*arrays):
            values = {tensor.index: array for tensor, array in zip(group.inputs, arrays)}
            for node in group.nodes:
                values[node.outputs[0].index] = FUNCTIONS[node.op](
                    *(values[t.index] for t in node.inputs)
                )
            return tuple(values[tensor.index] for tensor in group.outputs)

        return kernel


def test_groups_are_connected_and_form_no_cycle():
    model = Model()
    x = model.input()
    a = model.builtin("NEG", [x])
    b = model.builtin("ABS", [a])
    detour = model.builtin("SQUARE", [b])
    c = model.builtin("ADD", [b, detour])
    model.output(model.builtin("MUL", [c, model.builtin("NEG", [x])]), model.builtin("ABS", [x]))
    provider = Numpy()
    same(run(model, [X], providers=[provider]), [(abs(X) + X * X) * -X, abs(X)])
    assert sorted(provider.groups) == [[0, 1], [3, 4, 5], [6]]


def test_priority_and_loop_bodies():
    first, second = Numpy("ABS", name="first"), Numpy(name="second")
    same(run(chain("NEG", "ABS", "NEG", "NEG"), [X], providers=[first, second]), [abs(X)])
    assert (first.groups, second.groups) == ([[1]], [[0], [2, 3]])
    same(
        run(
            counting_loop("Op"), [3, X], registry(Op=lambda x: x + 1), providers=[first := Numpy()]
        ),
        [X + 3],
    )
    assert first.groups == [[0]]


def test_the_conformance_check():
    assert check_provider(Numpy(), graphs=60) > 60

    class Wrong(Numpy):
        def kernel(self, node):
            return np.positive if node.op == "NEG" else None

    with pytest.raises(nnpkg.KernelError, match=r"differs from the CPU engine on graph \d+"):
        check_provider(Wrong())
    with pytest.raises(nnpkg.KernelError, match="took no node"):
        check_provider(Numpy("NOTHING"), graphs=1)


@pytest.mark.parametrize("stage", ["missing", "get_capability", "compile", "run"])
def test_a_failing_provider_is_an_error_unless_falling_back(stage):
    def fail(*_):
        raise OSError("device unplugged")

    provider = "nowhere" if stage == "missing" else Numpy()
    if stage != "missing":
        setattr(provider, *(("compile", lambda _: fail) if stage == "run" else (stage, fail)))
    reason = (
        "'nowhere'.*not installed.*opencl" if stage == "missing" else "'numpy'.*device unplugged"
    )
    with pytest.raises(nnpkg.KernelError, match=reason):
        run(chain("NEG"), [X], providers=[provider])
    with pytest.warns(RuntimeWarning, match=reason):
        same(run(chain("NEG"), [X], providers=[provider], fallback=True), [-X])


class Elsewhere(Provider):
    """A device that is no OpenCL one: its buffers are bytearrays."""

    name = "elsewhere"

    def __init__(self):
        self.memory, self.log = self, []

    def allocate(self, size):
        return bytearray(size)

    def upload(self, buffer, array):
        self.log.append("up")
        buffer[: array.nbytes] = array.tobytes()

    def download(self, buffer, array):
        self.log.append("down")
        array[...] = np.ndarray(array.shape, array.dtype, buffer)

    def get_capability(self, graph):
        return Numpy().get_capability(graph)

    def kernel(self, node):
        class Kernel:
            def prepare(self, inputs):
                self.shapes = [spec.shape for spec in inputs]
                return [np.broadcast_shapes(*self.shapes)]

            def launch(self, inputs, outputs):
                result = FUNCTIONS[node.op](*map(np.ndarray, self.shapes, ["f4"] * 2, inputs))
                outputs[0][: result.nbytes] = result.tobytes()

        return Kernel()


def test_any_device_fits_the_memory_interface():
    assert check_provider(Elsewhere(), graphs=40) > 40


def test_an_input_is_uploaded_once_for_all_its_readers_even_after_a_failure():
    model, device = Model(), Elsewhere()
    x = model.input()
    checked = model.custom("Check", [model.builtin("NEG", [x])])
    model.output(model.builtin("ADD", [checked, x]))
    ops = registry(Check=lambda x: x * (3 // int(x[0] < 0)))
    with nnpkg.Session(model.save(), ops=ops, providers=[device]) as session:
        with pytest.raises(nnpkg.KernelError):
            session.run([-X])
        device.log.clear()
        same(session.run([X]), [-2 * X])
    assert device.log == ["up", "down", "up", "down"]


def test_a_vendor_s_delegate():
    library = shared_library(NATIVE / "vendor_delegate.cc", "-std=c++17", f"-I{ROOT}/native/core")
    vendor = f"delegate:path={library},offset=100"
    path = chain("NEG", "Op", "edgetpu-custom-op", "ABS").save()
    ops = registry(Op=lambda x: x * 2)
    same(run(path, [X], ops, providers=[vendor]), [abs(100 - (100 - X) * 2)])
    same(run(path, [X], ops, providers=[Numpy("NEG"), vendor]), [100 + X * 2])
    nodes = json.loads(cli("inspect", path, "--provider", vendor, "--json").stdout)["models"][0][
        "nodes"
    ]
    assert [node["supplier"] for node in nodes] == ["delegate", None, "delegate", "engine"]
    for wrong, message in (
        (vendor.replace("100", "-1"), "failed"),
        ("delegate:path=libm.so.6", "exports no"),
    ):
        with pytest.raises(nnpkg.KernelError, match=message):
            run(path, [X], ops, providers=[wrong])


@pytest.mark.unsanitized
def test_the_sample_provider_installs_and_runs():
    shutil.copytree(SAMPLES / "provider", "source")
    sh(sys.executable, "-m", "pip", "install", "--target", "site", "./source")
    environment = os.environ | {"PYTHONPATH": os.path.abspath("site")}
    np.save("x.npy", X)
    command = [
        sys.executable,
        "-m",
        "nnpkg",
        "run",
        chain("ABS", "SQUARE", "NEG").save(),
        "-i",
        "x.npy",
    ]
    assert "-1 -4 -9 -16" in sh(*command, "--provider", "sample", env=environment).stdout
    code = "import nnpkg; print(nnpkg.testing.check_provider('sample'))"
    assert int(sh(sys.executable, "-c", code, env=environment).stdout) > 0
