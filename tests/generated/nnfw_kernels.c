/* Reverse as an nnfw-style kernel, for float32 and int32. */
#include <nnfw_experimental.h>
#include <string.h>

void Reverse_nnfwInCEval(nnfw_custom_kernel_params *params, char *userdata, size_t userdata_size) {
  const nnfw_operand *x = params->inputs, *y = params->outputs;
  size_t count = 1;
  (void)userdata, (void)userdata_size;
  for (int32_t at = 0; at < y->type.rank; ++at) count *= (size_t)y->type.dims[at];
  for (size_t i = 0; i < count; ++i)
    memcpy((char *)y->allocation + 4 * i, (const char *)x->allocation + 4 * (count - 1 - i), 4);
}
