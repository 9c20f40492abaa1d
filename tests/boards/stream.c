/* Runs a model of one int16 input and one int8 output on each frame of a file, in one session. */
#include <nnpkg.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) \
  if ((call) != NNFW_STATUS_NO_ERROR) return 1

int main(int argc, char **argv) {
  nnfw_session *session;
  nnpkg_tensor x = {.struct_size = sizeof x}, y = {.struct_size = sizeof y};
  if (argc != 4) return 2;
  FILE *frames = fopen(argv[2], "rb"), *results = fopen(argv[3], "wb");
  CHECK(nnfw_create_session(&session));
  CHECK(nnfw_load_model_from_file(session, argv[1]));
  CHECK(nnfw_prepare(session));
  CHECK(nnpkg_keep_outputs(session));
  CHECK(nnpkg_describe_input(session, 0, &x, NULL));
  void *frame = malloc(x.bytes);
  CHECK(nnfw_set_input(session, 0, NNFW_TYPE_TENSOR_QUANT16_SYMM_SIGNED, frame, x.bytes));
  while (fread(frame, x.bytes, 1, frames)) {
    CHECK(nnfw_run(session));
    CHECK(nnpkg_describe_output(session, 0, &y, NULL));
    fwrite(y.data, y.bytes, 1, results);
  }
  CHECK(nnfw_close_session(session));
  return fclose(results);
}
