// An nnfw eval function, adapted to the kernel table.
#include <algorithm>

#include "delegate.h"

namespace nnpkg {
namespace {

struct NnfwState {
  std::vector<nnfw_operand> operands;
  std::string userdata;  // Writable, and writes last until reset.
};

NnfwState &StateOf(nnpkg_node *node) { return *static_cast<NnfwState *>(node->state); }

nnpkg_status NnfwReset(nnpkg_node *node) {
  StateOf(node).userdata = Step::Of(node).options;
  return NNPKG_OK;
}

nnpkg_status NnfwCreate(nnpkg_node *node) {
  node->state = new NnfwState;
  return NnfwReset(node);
}

nnpkg_status NnfwPrepare(nnpkg_node *node) {
  const auto &tensors = Step::Of(node).tensors;
  auto &operands = StateOf(node).operands;
  operands.assign(tensors.size(), {});
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i]) continue;
    if (tensors[i]->rank > NNFW_MAX_RANK)
      return nnpkg_fail(node, "a tensor has rank %d, and the nnfw interface stops at %d",
                        tensors[i]->rank, NNFW_MAX_RANK);
    // The plan refuses the types that nnfw lacks.
    operands[i].type.dtype = static_cast<NNFW_TYPE>(nnpkg_nnfw_type(tensors[i]->dtype));
    operands[i].type.rank = tensors[i]->rank;
    std::copy_n(tensors[i]->dims, tensors[i]->rank, operands[i].type.dims);
  }
  return NNPKG_OK;
}

nnpkg_status NnfwEval(nnpkg_node *node) {
  auto &state = StateOf(node);
  nnfw_operand *operands = state.operands.data();
  const size_t inputs = node->num_inputs, outputs = node->num_outputs;
  for (size_t i = 0; i < inputs + outputs; ++i)
    if (const nnpkg_tensor *tensor = node->inputs[i]) operands[i].allocation = tensor->data;
  nnfw_custom_kernel_params params{inputs, operands, outputs, operands + inputs};
  Step::Of(node).nnfw_eval(&params, state.userdata.data(), state.userdata.size());
  return NNPKG_OK;
}

void NnfwDestroy(nnpkg_node *node) { delete &StateOf(node); }

}  // namespace

const nnpkg_op kNnfwAdapter = {sizeof(nnpkg_op), "",        NnfwCreate, NnfwPrepare,
                               NnfwEval,         NnfwReset, NnfwDestroy};

}  // namespace nnpkg

int32_t nnpkg_nnfw_type(int32_t dtype) {
  switch (dtype) {
    case NNPKG_FLOAT32:
      return NNFW_TYPE_TENSOR_FLOAT32;
    case NNPKG_INT32:
      return NNFW_TYPE_TENSOR_INT32;
    case NNPKG_UINT8:
      return NNFW_TYPE_TENSOR_QUANT8_ASYMM;
    case NNPKG_BOOL:
      return NNFW_TYPE_TENSOR_BOOL;
    case NNPKG_INT64:
      return NNFW_TYPE_TENSOR_INT64;
    case NNPKG_INT8:
      return NNFW_TYPE_TENSOR_QUANT8_ASYMM_SIGNED;
    case NNPKG_INT16:
      return NNFW_TYPE_TENSOR_QUANT16_SYMM_SIGNED;
    default:
      return -1;
  }
}
