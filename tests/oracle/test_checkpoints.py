"""Checkpoints pass between nnpkg and TensorFlow, in both directions."""

import itertools

import numpy as np
import pytest

from oracle.calls import program, values
from oracle.cases.files import DTYPES, read, restore_v2, save, write
from oracle.checking import check_form
from oracle.client import Oracle


@pytest.fixture(scope="module")
def both():
    """Runs a case, and returns nnpkg's outputs and TensorFlow's."""

    def run(case):
        answer, found = oracle.ask(program(case)), []
        assert not answer.get("invalid") and not answer["error"], answer
        check_form(case.judged_by(lambda *sides: found.append(sides)), answer, "flex")
        return found[0]

    oracle = Oracle()
    yield run
    oracle.close()


@pytest.mark.parametrize(
    ("op", "files"), [("SaveSlices", ["c"]), ("SaveV2", ["c.index", "c.data-00000-of-00001"])]
)
def test_each_reads_what_either_wrote(both, op, files):
    rng = np.random.default_rng(0)
    dtypes = [*DTYPES, *["bfloat16", "uint32", "uint64"] * (op == "SaveV2")]
    # In a key, these names need escapes.
    names = [b"layer\0/%d" % at for at in range(len(dtypes))] + [b"long"]
    tensors = [values(rng, (3, 2), dtype) for dtype in dtypes] + [values(rng, (70_000, 2))]
    cuts = [0, 63, 64, 8192, 70_000]  # In a key, these take one, two and three bytes.
    parts = [tensors[-1][start:end] for start, end in itertools.pairwise(cuts)]
    slices = [f"70000 2 {start},{len(part)}:-" for start, part in zip(cuts, parts)]
    saved = save(
        op, "c", names[:-1] + names[-1:] * 4, tensors[:-1] + parts, [""] * len(dtypes) + slices
    )
    for contents in zip(*(both(read(name).after(saved)) for name in files)):
        written = [write(f"copy-{name}", data.item()) for name, (data,) in zip(files, contents)]
        for restored in both(restore_v2("copy-c", names, [*dtypes, "float32"]).after(*written)):
            for got, wanted in zip(restored, tensors, strict=True):
                np.testing.assert_array_equal(got, wanted, strict=True)
