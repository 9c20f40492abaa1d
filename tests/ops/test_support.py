"""The helpers that the C++ ops share, called with no runtime behind them to catch anything."""

from helpers import ROOT, STRICT, need_tool, sh, write

PROGRAM = """
#include <stdexcept>
#include "support.h"

struct Huge : ops::Stateless {
  Huge() { throw std::bad_alloc(); }
  nnpkg_status Prepare(nnpkg_node *) { return NNPKG_OK; }
};

struct Thrower {
  nnpkg_status Prepare(nnpkg_node *) { throw std::length_error("in prepare"); }
  nnpkg_status Eval(nnpkg_node *) { throw std::bad_alloc(); }
  void Reset() { throw std::runtime_error("100%s in reset"); }
};

int main() {
  nnpkg_host host{};
  host.fail = [](nnpkg_node *, const char *message) -> nnpkg_status {
    puts(message);
    return NNPKG_ERROR;
  };
  host.set_shape = [](nnpkg_node *, int32_t, int32_t rank, const int32_t *dims) -> nnpkg_status {
    for (int i = 0; i < rank; ++i) printf("%d,", dims[i]);
    return NNPKG_OK;
  };
  nnpkg_node node{};
  node.host = &host;
  int failures = ops::Entry<Huge>::Create(&node);
  ops::Entry<Huge>::Destroy(&node);
  using Entry = ops::Entry<Thrower>;
  for (auto call : {Entry::Create, Entry::Prepare, Entry::Eval, Entry::Reset})
    failures += call(&node);
  Entry::Destroy(&node);
  ops::SetShape(&node, 0, {1, 2, 3, 4, 5, 6, 7, 8, int64_t{1} << 32});
  return failures;
}
"""


def test_exceptions_become_failures_and_shapes_have_any_rank():
    folders = [f"-I{ROOT}/nnpkg/{folder}" for folder in ("ops", "runtime/include")]
    flags = ["-std=c++17", "-fstack-protector-all", *STRICT, *folders]
    sh(need_tool("c++"), *flags, write("main.cc", PROGRAM), "-o", "main")
    assert sh("./main", status=4).stdout.splitlines() == [
        "it ran out of memory",
        "in prepare",
        "it ran out of memory",
        "100%s in reset",
        "1,2,3,4,5,6,7,8,-1,",
    ]
