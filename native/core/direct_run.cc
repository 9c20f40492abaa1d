// Running a subgraph's nodes one after another, which is all that the engine does for a static one.
// LiteRT's own call takes several times as long as a small model.
#include <algorithm>

#include "delegate.h"
#include "float_mode.h"

using nnpkg::Delegate;

int32_t nnpkg_plan_direct_runs(nnpkg_delegate *delegate, int32_t index) {
  nnpkg::Subgraph &subgraph = Delegate::Of(delegate).subgraphs[index];
  subgraph.direct.clear();
  engine::IntArray *plan = nullptr;
  if (!nnpkg::kFlushingBits || !subgraph.calls.empty() || !nnpkg_is_static(delegate, index) ||
      subgraph.get_plan(subgraph.context, &plan))
    return false;
  auto add = [&](int at) {
    engine::Node *node = nullptr;
    engine::Registration *kernel = nullptr;
    // The first of those fields leads to a kernel of another interface.
    if (subgraph.get_node(subgraph.context, at, &node, &kernel) || !kernel->invoke ||
        kernel->zero[0])
      return false;
    subgraph.direct.emplace_back(kernel->invoke, node);
    return true;
  };
  return nnpkg::Catching([&] { return std::all_of(plan->begin(), plan->end(), add); },
                         [](const char *) { return false; });
}

nnpkg_status nnpkg_run_directly(nnpkg_delegate *delegate, int32_t index, uint32_t flushing) {
  const nnpkg::Subgraph &subgraph = Delegate::Of(delegate).subgraphs[index];
  const nnpkg::ScopedFlushing mode(flushing);
  for (const auto &[invoke, node] : subgraph.direct)
    if (invoke(subgraph.context, node)) return NNPKG_ERROR;
  return NNPKG_OK;
}

uint32_t nnpkg_flushing() { return nnpkg::FloatControl() & nnpkg::kFlushingBits; }
