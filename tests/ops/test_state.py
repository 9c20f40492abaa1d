"""Random numbers, printing and ragged rows: what a comparison with TensorFlow cannot show."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

import nnpkg

from builder import Model
from helpers import data

i32, i64, f32 = np.int32, np.int64, np.float32
TEXT = np.array(b"a\x1b[2Jb", object)


def node(op, inputs, *dtypes, **attributes):
    """A session for one node with constant inputs."""
    model = Model()
    given = [model.const(x, "string" if x.dtype == object else x.dtype.name) for x in inputs]
    outputs = [model.tensor((), dtype) for dtype in dtypes]
    model.custom(f"Flex{op}", given, outputs, bytes(flexbuffers.Dumps(attributes)))
    return nnpkg.Session(model.output(*outputs or [model.const(0)]).save())


@pytest.mark.parametrize("seed", [0, 7])
@pytest.mark.parametrize(("op", "rest"), [("RandomUniform", []), ("RandomGamma", [f32(2)])])
def test_only_a_seeded_node_repeats_itself(op, rest, seed):
    def draws(session):
        return [session.run([])[0].tolist() for _ in range(2)]

    session, other = (node(op, [i32([8]), *rest], "float32", seed=seed) for _ in range(2))
    first = draws(session)
    assert first[0] != first[1]
    session.reset()
    assert (draws(session) == first) == (draws(other) == first) == bool(seed)


def test_the_reported_agent_picks_cells_of_its_board():
    with nnpkg.Session(data("reported/planestrike_tf_agents.tflite")) as session:
        specs = session.signatures["action"].inputs
        inputs = [np.zeros(spec.shape, spec.dtype) for spec in specs]
        moves = {session.run(inputs, "action")[0].item() for _ in range(200)}
    assert moves and moves <= set(range(64))


def test_printing_goes_to_the_chosen_stream_with_escapes(capsys):
    node("PrintV2", [TEXT], output_stream="stdout", end="!").run([])
    assert capsys.readouterr().out == "a\\x1b[2Jb!"
    session = node("Print", [i32(1), i32([1, 2, 3, 4])], "int32", message="x is ", first_n=2)
    assert [session.run([])[0] for _ in range(3)] == [1, 1, 1]
    assert capsys.readouterr().err == "x is [1 2 3...]\n" * 2


def test_printing_to_a_file_is_refused(tmp_path):
    with pytest.raises(nnpkg.KernelError, match="only to stdout and stderr"):
        node("PrintV2", [TEXT], output_stream=f"file://{tmp_path}/log").run([])
    assert not (tmp_path / "log").exists()


def test_a_failed_assertion_shows_its_data():
    with pytest.raises(nnpkg.KernelError, match=r"assertion failed: \[too big\] \[3 4\]"):
        node("Assert", [np.False_, np.array(b"too big", object), i32([3, 4])]).run([])


SPLITS = {"row_partition_types": ["ROW_SPLITS"]}
IDS = {"row_partition_types": ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]}
ROWS = [i64(-1), f32([1, 2]), f32(0)]


@pytest.mark.parametrize(
    ("op", "inputs", "dtypes", "attributes", "why"),
    [
        ("RaggedTensorToTensor", [*ROWS, i64([0, 3])], ["float32"], SPLITS, "more values"),
        ("RaggedTensorToTensor", [*ROWS, i64([0, 2, 1])], ["float32"], SPLITS, "must not fall"),
        ("RaggedTensorToTensor", [*ROWS, i64([0, 2])], ["int8"], SPLITS, "dtypes must agree"),
        ("RaggedTensorToTensor", [*ROWS, i64([0, 2])], ["float32"], IDS, "must name each"),
        ("RaggedTensorToTensor", [*ROWS, i64(2), i64([0, -1])], ["float32"], IDS, "negative"),
        ("RaggedTensorToTensor", [*ROWS, i64(1 << 62), i64([0, 0])], ["float32"], IDS, "no tensor"),
        ("RaggedRange", [i64(-(2**63)), i64(2**63 - 1), i64(1)], ["int64"] * 2, {}, "too large"),
        ("RaggedRange", [f32(0), f32(np.inf), f32(1)], ["int64", "float32"], {}, "finite"),
        ("RandomUniform", [i32([1 << 30, 1 << 30])], ["float32"], {}, "too large"),
        ("RandomGamma", [i32([1 << 30]), f32([1] * 9)], ["float32"], {}, "too large"),
        ("Multinomial", [f32([[1]] * 9), i32(1 << 30)], ["int64"], {}, "too large"),
    ],
)
def test_impossible_sizes_are_errors(op, inputs, dtypes, attributes, why):
    with pytest.raises(nnpkg.KernelError, match=why):
        node(op, inputs, *dtypes, **attributes).run([])
