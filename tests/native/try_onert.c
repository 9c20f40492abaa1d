/* Runs a package on onert with zeros, and says whether the kernel for an op was called. */
#include <nnfw_experimental.h>
#include <stdio.h>
#include <stdlib.h>

static int called;

static void kernel(nnfw_custom_kernel_params *params, char *userdata, size_t size) {
  (void)params, (void)userdata, (void)size;
  called = 1;
}

int main(int argc, char **argv) {
  enum { BYTES = 4096 };
  custom_kernel_registration_info info = {kernel};
  nnfw_session *session;
  nnfw_tensorinfo tensor;
  uint32_t inputs, outputs;
  if (argc != 3 || nnfw_create_session(&session) ||
      nnfw_register_custom_op_info(session, argv[2], &info) ||
      nnfw_load_model_from_file(session, argv[1]) || nnfw_prepare(session) ||
      nnfw_input_size(session, &inputs) || nnfw_output_size(session, &outputs))
    return 1;
  for (uint32_t i = 0; i < inputs; ++i)
    if (nnfw_input_tensorinfo(session, i, &tensor) ||
        nnfw_set_input(session, i, tensor.dtype, calloc(1, BYTES), BYTES))
      return 1;
  for (uint32_t i = 0; i < outputs; ++i)
    if (nnfw_output_tensorinfo(session, i, &tensor) ||
        nnfw_set_output(session, i, tensor.dtype, calloc(1, BYTES), BYTES))
      return 1;
  if (nnfw_run(session)) return 1;
  puts(called ? "kernel called" : "kernel not called");
  return 0;
}
