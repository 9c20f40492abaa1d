// Its kernel throws in the first two runs. Prints each run's status, with its error or its result.
#include <nnpkg.h>

#include <cstdio>
#include <stdexcept>

namespace {

int runs, cleanups;

struct Cleanup {
  ~Cleanup() { ++cleanups; }
};

void Eval(nnfw_custom_kernel_params *params, char *, size_t) {
  const Cleanup cleanup;
  if (++runs == 1) throw std::runtime_error("a reason");
  if (runs == 2) throw 42;
  *static_cast<float *>(params->outputs[0].allocation) = 7;
}

}  // namespace

int main(int, char **argv) {
  float x = 0, y = 0;
  custom_kernel_registration_info info = {Eval};
  nnfw_session *session;
  if (nnfw_create_session(&session) || nnfw_register_custom_op_info(session, "Throws", &info) ||
      nnfw_load_model_from_file(session, argv[1]) || nnfw_prepare(session) ||
      nnfw_set_input(session, 0, NNFW_TYPE_TENSOR_FLOAT32, &x, sizeof x) ||
      nnfw_set_output(session, 0, NNFW_TYPE_TENSOR_FLOAT32, &y, sizeof y))
    return 1;
  for (int run = 0; run < 3; ++run)
    if (const NNFW_STATUS status = nnfw_run(session))
      printf("status %d: %s\n", status, nnpkg_last_error(session));
  printf("y = %g after %d cleanups\n", y, cleanups);
  return nnfw_close_session(session);
}
