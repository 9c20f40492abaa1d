/* nnfw-style, so that onert runs the very same function. */
#include <nnfw_experimental.h>

void AddOneEval(nnfw_custom_kernel_params *params, char *userdata, size_t size) {
  const float *x = params->inputs[0].allocation;
  float *y = params->outputs[0].allocation;
  (void)userdata, (void)size;
  for (int i = 0; i < params->inputs[0].type.dims[0]; ++i) y[i] = x[i] + 1;
}
