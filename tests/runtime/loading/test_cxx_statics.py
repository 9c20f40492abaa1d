"""Each C++ kernel library runs on its own static data, whatever was loaded before."""

import pytest

import nnpkg
from nnpkg.platform.unique_symbols import unique_symbols, with_own_statics

from builder import chain
from helpers import X, registry, run, sh, shared_library, write

# Every test has names of its own, since a process never forgets a unique symbol.
DEFINITIONS = [
    ("inline float NAME[] = {VALUE};", "NAME[0]"),
    ("inline float &NAME() { static float v = VALUE; return v; }", "NAME()"),
    ("template <int> struct NAME { static inline thread_local float v = VALUE; };", "NAME<0>::v"),
]


def source(head, value):
    return f"""#include <nnfw_experimental.h>
{head}
extern "C" void OpEval(nnfw_custom_kernel_params *p, char *, size_t) {{
  *(float *)p->outputs[0].allocation = {value};
}}
"""


def result(library):
    return run(chain("Op"), [X], registry(library))[0][0]


@pytest.mark.parametrize("form", ["source", "package", "shared", "origin"])
def test_a_rebuilt_kernel_has_its_new_data(form):
    head, total = "", "0"
    for at, (definition, use) in enumerate(DEFINITIONS):
        head += definition.replace("NAME", f"{form}{at}") + "\n"
        total += "+" + use.replace("NAME", f"{form}{at}")
    for value in (100, 200):
        path = write("k.cc", source(head.replace("VALUE", str(value)), total))
        if form == "package":
            package = nnpkg.pack(chain("Op").save(), f"package{value}", ops=[path])
            assert run(package, [X], trust=True)[0][0] == 3 * value
            continue
        if form != "source":
            path = shared_library(path, *["-Wl,-rpath,$ORIGIN"] * (form == "origin"))
        assert result(path) == 3 * value


def test_kernels_share_a_dependencys_statics_until_it_is_rebuilt():
    def build(name):
        path = write(f"{name}.cc", source(f'#include "count.h"\nint {name};', "(step(), counter)"))
        return shared_library(path, "-Wl,--no-as-needed", "-L.", "-lcount", "-Wl,-rpath,$ORIGIN")

    for start in (100, 200):
        write("count.h", f"inline float counter = {start};\nvoid step();")
        shared_library(write("count.cc", '#include "count.h"\nvoid step() { ++counter; }'))
        assert result(build("first")) == start + 1
        if start == 100:
            assert result(build("second")) == start + 2


def test_only_the_bindings_change():
    path = shared_library(write("k.cc", source("inline float taps[1];", "taps[0]")))
    content, before = path.read_bytes(), sh("nm", "-D", path).stdout
    assert " u taps" in before
    path.write_bytes(with_own_statics(content))
    assert sh("nm", "-D", path).stdout == before.replace(" u taps", " V taps")
    for size in range(0, len(content) - 64, 97):
        assert not unique_symbols(content[:size])
