"""The model checks against the stock engine: they pass what it runs, and stop what crashes it."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from builtin_samples import SAMPLES, sample

import nnpkg
from nnpkg.spec.blob import Blob
from nnpkg.spec.package import read_model

from builder import Model, chain
from helpers import X, cli, data, python, registry, run, same, stock


def faults(content):
    try:
        read_model(Blob(content), "model")
    except nnpkg.PackageError as error:
        return {finding.code for finding in error.findings}
    return set()


def variants(op):
    """The op's sample, then with each operand omitted or missing."""
    model = sample(op)
    node = model.graph.operators[0]
    inputs, outputs = node.inputs, node.outputs
    lists = [inputs, [*inputs, -1]]
    for at in range(len(inputs)):
        lists += [inputs[:at], [*inputs[:at], -1, *inputs[at + 1 :]]]
    for node.inputs in lists:
        yield f"{op} with the inputs {node.inputs}", model.bytes()
    node.inputs = inputs
    node.outputs = model.graph.outputs = outputs[:-1]
    yield f"{op} with an output less", model.bytes()


def engine_runs(content, xnnpack):
    resolver = OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    try:
        engine = Interpreter(model_content=content, experimental_op_resolver_type=resolver)
        engine.allocate_tensors()
        for detail in engine.get_input_details():
            engine.set_tensor(detail["index"], np.ones(detail["shape"], detail["dtype"]))
        engine.invoke()
    except (RuntimeError, ValueError):
        return False
    return True


def test_no_operand_list_that_passes_crashes_the_engine():
    done = python(
        """
        from spec.test_model_checks import SAMPLES, engine_runs, faults, variants

        for op in SAMPLES:
            for at, (what, content) in enumerate(variants(op)):
                print(what, flush=True)
                runs = not faults(content) and [engine_runs(content, xnn) for xnn in (True, False)]
                assert at or runs == [True, True], what
        """
    )
    assert len(done.stdout.splitlines()) > 5 * len(SAMPLES)


@pytest.mark.parametrize(
    ("op", "omitted"),
    [
        ("FULLY_CONNECTED", [2]), ("CONV_3D", [2]), ("TRANSPOSE_CONV", [3]), ("SVDF", [3]),
        ("CONV_3D_TRANSPOSE", [3]), ("PAD", [2]), ("PADV2", [2]), ("MIRROR_PAD", [2]),
        ("BATCH_MATMUL", [2]), ("SLICE", [3]), ("STRIDED_SLICE", [4]),
        ("LSTM", [1, 5, 9, 12]), ("UNIDIRECTIONAL_SEQUENCE_LSTM", [1, 5, 9, 10, 11, 12, 16, 17]),
        ("BIDIRECTIONAL_SEQUENCE_LSTM", [1, 5, 9, 12, 18, 22, 26, 29]),
    ],
)  # fmt: skip
def test_optional_operands(op, omitted):
    model = sample(op)
    for slot in omitted:
        model.graph.operators[0].inputs[slot : slot + 1] = [-1]
    inputs = [np.ones(model.graph.tensors[index].shape, "f4") for index in model.graph.inputs]
    expected = stock(model.save(), inputs)
    same(run(model, inputs), expected)


def declare(model, index, **fields):
    vars(model.graph.tensors[index]).update(fields)
    return index


def branch(model, arguments, uses_argument):
    """An IF on a subgraph of one input."""
    inputs, options = [model.const(True, "bool"), *arguments], "IfOptions"
    result = model.builtin(
        "IF", inputs, [model.tensor()], options, thenSubgraphIndex=1, elseSubgraphIndex=1
    )
    model.output(result).subgraph()
    x = model.input()
    model.output(model.builtin("NEG", [x if uses_argument else model.const(X)]))


def composite(model, inputs, outputs, subgraph):
    model.builtin("STABLEHLO_COMPOSITE", inputs, outputs)
    node = model.graph.operators[-1]
    node.builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
    node.builtinOptions2 = schema.StableHLOCompositeOptionsT("name", subgraph, [0])


def unused_custom_code_without_a_name(model):
    model.model.operatorCodes.append(schema.OperatorCodeT(32, "", 1, 32))


def unused_odd_tensors(model):
    model.tensor((1 << 20, 1 << 20))
    model.tensor((1,) * 70)
    model.tensor((), "int8", quant=([1, 2, 3], [0, 0, 0]))
    declare(model, model.tensor(), externalBuffer=1)


def huge_placeholder_for_an_output(model):
    declare(model, model.graph.outputs[0], shape=[2**31 - 1, 1 << 12])


def negative_size_of_strings(model):
    text, picked = model.input((2,), "string"), model.tensor((2,), "string")
    model.builtin("GATHER", [text, model.const([1, 0], "int32")], [picked])
    model.output(declare(model, picked, shape=[-1]))


def intermediates_that_the_op_ignores(model):
    model.graph.operators[0].intermediates = [-1, 99]


def reshape_with_a_dummy_shape(model):
    inputs, outputs = [0, model.tensor(())], [model.tensor((2, 2))]
    model.output(model.builtin("RESHAPE", inputs, outputs, "ReshapeOptions", newShape=[2, 2]))


def pad_without_its_value(model):
    model.output(model.builtin("PAD", [0, model.const([[1, 1]], "int32"), -1], [model.tensor([6])]))


def omitted_argument_that_no_branch_uses(model):
    branch(model, [-1], uses_argument=False)


def composite_without_results(model):
    composite(model, [0], [], 1)
    model.subgraph()
    model.input()


def loop_without_values(model):
    model.builtin("WHILE", [], [], "WhileOptions", condSubgraphIndex=1, bodySubgraphIndex=2)
    model.subgraph()
    model.output(model.const([False], "bool")).subgraph()


def faults_in_a_subgraph_that_nothing_calls(model):
    model.subgraph()
    model.output(model.builtin("NEG", [model.tensor()]), model.tensor())
    model.builtin("MAX_POOL_2D", [model.input((1, 2, 2, 1))], table="Pool2DOptions")
    composite(model, model.graph.inputs, [model.tensor((1, 2, 2, 1))], 1)


@pytest.mark.parametrize(
    "change",
    [
        unused_custom_code_without_a_name,
        unused_odd_tensors,
        huge_placeholder_for_an_output,
        negative_size_of_strings,
        intermediates_that_the_op_ignores,
        reshape_with_a_dummy_shape,
        pad_without_its_value,
        omitted_argument_that_no_branch_uses,
        composite_without_results,
        loop_without_values,
        faults_in_a_subgraph_that_nothing_calls,
    ],
)
def test_odd_models_give_the_engines_answer(change):
    change(model := chain("NEG", "ABS"))
    inputs = [X, np.array([b"a", b"b"])][: len(model.model.subgraphs[0].inputs)]
    expected = stock(model.save(), inputs)
    same(run(model, inputs), expected)
    assert cli("inspect", "model.tflite").stdout and nnpkg.validate("model.tflite", strict=True)


def test_a_kernel_gives_strings_declared_with_a_negative_size():
    model = Model()
    result = declare(model, model.tensor((1,), "string"), shape=[-1])
    model.output(model.custom("Words", [model.input()], [result]))
    words = np.array([b"a", b"b", b"c"], object)
    same(run(model, [X], registry(Words=lambda x: words)), [words])


def written_twice(model):
    """With XNNPACK, the engine gives the sums of the second value."""
    model.output(model.builtin("CUMSUM", [1, model.const(0, "int32")]))
    model.output(model.builtin("NEG", [model.builtin("EXP", [0], [1])]))


def kernel_with_scales(model):
    scalar = model.const(1, "int8", quant=([1, 2, 3], [0, 0, 0]))
    model.custom("Op", [scalar])


@pytest.mark.parametrize(
    ("code", "change"),
    [
        ("model-order", written_twice),
        ("model-order", lambda m: m.graph.inputs.append(m.const(X))),
        ("model-order", lambda m: m.custom("Op", [m.tensor()])),
        ("model-order", lambda m: m.builtin("RESHAPE", [0, m.tensor((1,), "int32")])),
        ("model-order", lambda m: (m.subgraph(), m.output(m.tensor()), m.signature("s", {}, {}))),
        ("model-operand", lambda m: branch(m, [-1], uses_argument=True)),
        ("model-index", lambda m: m.signature("s", {"x": 0}, {"between": 1})),
        ("model-index", lambda m: m.signature("s", {"between": 1}, {"y": 2})),
        ("model-shape", lambda m: declare(m, m.tensor(dtype="int8"), shape=[-1])),
        ("model-shape", lambda m: m.custom("Op", [0], [m.tensor((1 << 20, 1 << 20))])),
        ("model-quantization", kernel_with_scales),
        ("model-op", lambda m: m.custom("", [0])),
        ("model-buffer", lambda m: m.output(declare(m, m.const(X), externalBuffer=1))),
    ],
)
def test_what_would_crash_or_be_wrong_is_refused(code, change):
    change(model := chain("NEG", "ABS"))
    assert faults(model.bytes()) == {code}


def test_every_real_model_passes():
    folder = data("models").parent
    paths = [*folder.glob("*/*.tflite"), *folder.glob("*/*.circle")]
    assert len(paths) > 50 and not [path for path in paths if faults(path.read_bytes())]


@pytest.mark.parametrize(
    ("name", "hardware", "compiler"),
    [("*_vela", "Arm's Ethos-U", "Vela"), ("*_neutron_*", "NXP's Neutron", "neutron-converter")],
)
def test_models_compiled_for_an_accelerator(name, hardware, compiler):
    path = data(f"reported/{name}.tflite")
    assert hardware in cli("inspect", path).stdout
    cli("pack", path, "-o", "package")
    for source in (path, "package"):
        message = cli("run", source, status=1).stderr
        assert hardware in message and "from before" in message and compiler in message


def test_an_accelerators_nodes_share_their_working_memory():
    model = Model()
    x, scratch = model.input(), model.tensor((64,), "uint8")
    for _ in range(2):
        x, _ = model.custom("NeutronGraph", [x], [model.like(x), scratch])
    assert not faults(model.output(x).bytes())
    assert faults(model.output(scratch).bytes()) == {"model-order"}


def test_a_kernel_in_a_recursion_that_nothing_calls():
    model = chain("Op")
    model.subgraph()
    inputs = [model.const(True, "bool"), model.custom("Op", [model.input(), model.tensor()])]
    options = {"thenSubgraphIndex": 1, "elseSubgraphIndex": 1}
    model.output(model.builtin("IF", inputs, [model.tensor()], "IfOptions", **options))
    same(run(model, [X], registry(Op=lambda x, *rest: -x)), [-X])
