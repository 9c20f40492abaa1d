"""An engine whose structs are not as the core expects gives an error, and no crash."""

import pytest

from builder import chain
from helpers import NATIVE, ROOT, python, shared_library

RUN_ON_CHANGED_ENGINES = """
    import ctypes
    from ai_edge_litert.interpreter import Interpreter

    library, struct = ctypes.CDLL(sys.argv[1]), sys.argv[2].encode()
    real_init = Interpreter.__init__

    def init(self, **options):
        for delegate in options["experimental_delegates"]:
            pointer = ctypes.c_void_p(delegate._get_native_delegate_pointer())
            library.intercept(pointer, struct, fields)
        real_init(self, **options)

    Interpreter.__init__ = init
    ops = nnpkg.Registry()
    ops.op("Op")(abs)
    for fields in (1, -1, 0):
        try:
            print(nnpkg.Session("model.tflite", ops=ops).run([[1, -2, 3, -4]])[0])
        except nnpkg.Error as error:
            print(repr(str(error)))"""


@pytest.fixture(scope="module")
def other_layout(tmp_path_factory):
    name = tmp_path_factory.mktemp("layout") / "libother_layout.so"
    return shared_library(NATIVE / "other_layout.cc", f"-I{ROOT / 'native/core'}", name=name)


@pytest.mark.parametrize("struct", ["Context", "Tensor", "Node"])
def test_another_struct_layout_is_an_error(struct, other_layout):
    chain("Op").save()
    longer, shorter, same = python(RUN_ON_CHANGED_ENGINES, other_layout, struct).stdout.splitlines()
    assert "struct layout differs" in longer and "struct layout differs" in shorter
    assert same == "[1. 2. 3. 4.]"
