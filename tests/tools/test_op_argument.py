"""--op, for the commands that run a model."""

import pytest

from builder import chain
from helpers import cli, write

KERNEL = """
    #include <nnfw_experimental.h>
    void which(nnfw_custom_kernel_params *p, char *options, size_t size) {
    #ifdef NDEBUG
      *(float *)p->outputs[0].allocation = 1;
    #else
      *(float *)p->outputs[0].allocation = 2;
    #endif
    }
"""


@pytest.mark.parametrize(("build_type", "result"), [("release", 1), ("debug", 2)])
def test_a_symbol_and_a_build_type(build_type, result):
    write("k.c", KERNEL)
    model = chain("Op", shape=(1,)).save()
    done = cli("run", model, "--op", "Op=k.c:which", "--build-type", build_type)
    assert done.stdout == f"y: float32[1]  {result}\n"
