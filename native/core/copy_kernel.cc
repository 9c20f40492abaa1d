// The kernel for the nodes that nnpkg adds to a model, to give a tensor memory of its own.
#include <algorithm>
#include <vector>

#include "core.h"

namespace {

nnpkg_status Prepare(nnpkg_node *node) {
  return nnpkg_set_shape(node, 0, node->inputs[0]->rank, node->inputs[0]->dims);
}

nnpkg_status Eval(nnpkg_node *node) {
  const nnpkg_tensor &source = *node->inputs[0];
  if (source.dtype != NNPKG_STRING) {
    std::copy_n(static_cast<const char *>(source.data), source.bytes,
                static_cast<char *>(node->outputs[0]->data));
    return NNPKG_OK;
  }
  std::vector<nnpkg_string> strings(source.count);
  for (size_t i = 0; i < source.count; ++i) strings[i] = nnpkg_string_at(&source, i);
  NNPKG_TRY(Prepare(node));
  return nnpkg_set_strings(node, 0, strings.data());
}

}  // namespace

const nnpkg_op nnpkg_copy_kernel = {sizeof(nnpkg_op), "", nullptr, Prepare, Eval, nullptr, nullptr};
