/* Runs a FillFrom package on onert. Link it with the package's archive and libonert.so. */
#include <nnfw_experimental.h>
#include <stdio.h>

void FillFromEval(nnfw_custom_kernel_params *params, char *userdata, size_t size);

#define CHECK(call)                         \
  if ((call) != NNFW_STATUS_NO_ERROR) {     \
    fprintf(stderr, "failed: %s\n", #call); \
    return 1;                               \
  }

int main(int argc, char **argv) {
  float x[10] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, y[10];
  custom_kernel_registration_info info = {FillFromEval};
  nnfw_session *session;
  if (argc != 2) {
    fprintf(stderr, "usage: %s PACKAGE_DIR\n", argv[0]);
    return 2;
  }
  CHECK(nnfw_create_session(&session));
  CHECK(nnfw_register_custom_op_info(session, "FillFrom", &info));
  CHECK(nnfw_load_model_from_file(session, argv[1]));
  CHECK(nnfw_prepare(session));
  CHECK(nnfw_set_input(session, 0, NNFW_TYPE_TENSOR_FLOAT32, x, sizeof x));
  CHECK(nnfw_set_output(session, 0, NNFW_TYPE_TENSOR_FLOAT32, y, sizeof y));
  CHECK(nnfw_run(session));
  for (int i = 0; i < 10; ++i) printf("%g%c", y[i], i < 9 ? ' ' : '\n');
  CHECK(nnfw_close_session(session));
  return 0;
}
