// FillFrom in the nnfw style, so that it builds for onert too: copies the elements
// before `idx`, and sets the rest to `val`. Throwing is that contract's only way to fail.
#include <nnfw_experimental.h>
#include <nnpkg_options.h>

#include <algorithm>
#include <stdexcept>

static int64_t Count(const nnfw_tensorinfo &type) {
  int64_t count = 1;
  for (int axis = 0; axis < type.rank; ++axis) count *= type.dims[axis];
  return count;
}

extern "C" void FillFromEval(nnfw_custom_kernel_params *params, char *userdata, size_t size) {
  const nnpkg_value options = nnpkg_options(userdata, size);
  int64_t idx;
  double val;
  if (!nnpkg_as_int(nnpkg_get(options, "idx"), &idx) ||
      !nnpkg_as_float(nnpkg_get(options, "val"), &val))
    throw std::runtime_error("FillFrom needs the options idx and val");
  if (params->ninputs != 1 || params->noutputs != 1)
    throw std::runtime_error("FillFrom takes one input and gives one output");

  const nnfw_operand &input = params->inputs[0], &output = params->outputs[0];
  const int64_t count = Count(input.type);
  if (input.type.dtype != NNFW_TYPE_TENSOR_FLOAT32 ||
      output.type.dtype != NNFW_TYPE_TENSOR_FLOAT32 || Count(output.type) != count)
    throw std::runtime_error("FillFrom needs float32 tensors of one size");
  if (idx < 0 || idx >= count) throw std::runtime_error("idx is out of range");

  auto *y = static_cast<float *>(output.allocation);
  std::copy_n(static_cast<const float *>(input.allocation), idx, y);
  std::fill(y + idx, y + count, static_cast<float>(val));
}
