// Checking the engine's structs against what the model file says, without
// following a pointer that may be none.
#include <algorithm>

#include "delegate.h"

namespace nnpkg {
namespace {

class Peek : platform::SafeReader {
 public:
  template <typename T>
  bool operator()(const void *address, T *result) const {
    return Read(address, result, sizeof *result);
  }

  bool Equals(const void *address, const char *expected, size_t bytes) const {
    char seen[256];
    bytes = std::min(bytes, sizeof seen);
    return Read(address, seen, bytes) && std::equal(seen, seen + bytes, expected);
  }
};

template <typename Function>
bool IsCode(Function *function) {
  return platform::IsCode(reinterpret_cast<void *>(function));
}

bool Holds(engine::IntArray *array, const std::vector<int> &values) {
  return std::equal(array->begin(), array->end(), values.begin(), values.end());
}

}  // namespace

bool LooksLikeContext(const engine::Context *context) {
  // IsCode scans symbol tables, and one engine stays the same in a process.
  static std::atomic<decltype(context->replace)> known{nullptr};
  if (context->replace && known == context->replace) return true;
  if (context->num_tensors > INT32_MAX || !IsCode(context->get_plan) || !IsCode(context->resize) ||
      !IsCode(context->report) || !IsCode(context->get_node) || !IsCode(context->replace))
    return false;
  known = context->replace;
  return true;
}

bool Matches(engine::Context *context, const Subgraph &subgraph) {
  if (context->num_tensors < subgraph.num_tensors) return false;
  const Peek peek;
  int size;
  for (const auto &[name, index, dtype] : subgraph.landmarks) {
    engine::Tensor tensor;
    if (!peek(context->tensors + index, &tensor) || engine::FileType(tensor.type) != dtype ||
        !peek(tensor.dims, &size) || size < 0 ||
        (!name.empty() && !peek.Equals(tensor.name, name.c_str(), name.size() + 1)))
      return false;
  }
  bool checked = false;
  for (const Step *step : subgraph.steps) {
    engine::Node *node = nullptr;
    engine::Registration *registration = nullptr;
    if (context->get_node(context, step->nodes.back(), &node, &registration)) return false;
    // One sound node shows the layout; the rest can be read directly.
    if (!checked && !(peek(node->inputs, &size) && peek(node->outputs, &size))) return false;
    checked = true;
    if (step->nodes.size() > 1) continue;
    if (!Holds(node->outputs, step->output_indices)) return false;
    if (!(step->flags & NNPKG_STEP_MODEL_OPTIONS)) continue;
    const std::string &options = step->options;
    if (!Holds(node->inputs, step->input_indices) ||
        static_cast<size_t>(node->options_size) != options.size() ||
        (!options.empty() && !peek.Equals(node->options, options.data(), options.size())))
      return false;
  }
  return true;
}

}  // namespace nnpkg
