/* nnfw-style, so that onert runs the very same function. */
#include <nnfw_experimental.h>

void AddOneEval(nnfw_custom_kernel_params *params, char *userdata, size_t size) {
  const float *x = params->inputs[0].allocation;
  float *y = params->outputs[0].allocation;
  (void)userdata, (void)size;
  for (int i = 0; i < params->inputs[0].type.dims[0]; ++i) y[i] = x[i] + 1;
}

void call_often(int times) {
  float x[2000] = {0}, y[2000];
  nnfw_operand operands[] = {{{NNFW_TYPE_TENSOR_FLOAT32, 1, {2000}}, x},
                             {{NNFW_TYPE_TENSOR_FLOAT32, 1, {2000}}, y}};
  for (int turn = 0; turn < times; ++turn) {
    nnfw_custom_kernel_params params = {1, &operands[turn % 2], 1, &operands[1 - turn % 2]};
    AddOneEval(&params, NULL, 0);
  }
}
