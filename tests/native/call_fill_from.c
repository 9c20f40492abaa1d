/* Calls FillFromEval as a runtime would, with the options on stdin. */
#include <nnfw_experimental.h>
#include <stdio.h>

void FillFromEval(nnfw_custom_kernel_params *params, char *userdata, size_t size);

int main(void) {
  char options[256];
  float x[10] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, y[10];
  nnfw_operand input = {{NNFW_TYPE_TENSOR_FLOAT32, 1, {10}}, x}, output = input;
  nnfw_custom_kernel_params params = {1, &input, 1, &output};
  output.allocation = y;
  FillFromEval(&params, options, fread(options, 1, sizeof options, stdin));
  for (int i = 0; i < 10; ++i) printf("%g ", y[i]);
  return 0;
}
