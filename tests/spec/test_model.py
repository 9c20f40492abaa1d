"""A model, as it is read from its bytes."""

import gc
import weakref

import pytest

from nnpkg.spec.blob import Blob
from nnpkg.spec.builtin_ops import CODES
from nnpkg.spec.model import Model

from builder import chain, fill_from


@pytest.mark.parametrize(
    ("byte", "code", "expected"),
    [(CODES["ABS"], 1, CODES["ABS"]), (127, 150, 150), (5, 0, 5), (-4, 0, -4), (0, -4, -4)],
)
def test_the_larger_operator_code_counts_unless_it_is_circle_s(byte, code, expected):
    model = chain("NEG")
    entry = model.model.operatorCodes[0]
    entry.deprecatedBuiltinCode, entry.builtinCode = byte, code
    assert Model(Blob(model.bytes()), "m").codes.tolist() == [expected]


def test_a_model_s_bytes_are_freed_without_the_cycle_collector():
    gc.disable()
    try:
        model = Model(Blob(fill_from().bytes()), "m")
        (node,), blob = model.custom_nodes, weakref.ref(model.blob)
        del model
        assert blob() is None and node.options["idx"] == 3
    finally:
        gc.enable()
