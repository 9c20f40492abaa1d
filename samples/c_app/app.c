/* Feeds 1, 2, 3... to a package with one float32 input, and prints the start of its first output.
 * A digest, which `nnpkg inspect` prints, lets the package's own code run. */
#include <nnpkg.h>
#include <stdio.h>
#include <stdlib.h>

static size_t count_of(const nnfw_tensorinfo *info) {
  size_t count = 1;
  for (int32_t axis = 0; axis < info->rank; ++axis) count *= (size_t)info->dims[axis];
  return count;
}

/* Each call returns 0 if it worked. */
static int run(nnfw_session *session, const char *path, const char *digest, float **x) {
  nnfw_tensorinfo info;
  nnpkg_tensor y = {.struct_size = sizeof y};
  if (digest && nnpkg_trust(session, digest)) return 1;
  if (nnfw_load_model_from_file(session, path) || nnfw_input_tensorinfo(session, 0, &info))
    return 1;
  for (int32_t axis = 0; axis < info.rank; ++axis)
    if (info.dims[axis] < 0) info.dims[axis] = 1; /* A free size, such as the batch. */
  if (nnfw_set_input_tensorinfo(session, 0, &info) || nnfw_prepare(session)) return 1;

  const size_t count = count_of(&info);
  if (!(*x = malloc(count * sizeof **x))) return 1;
  for (size_t i = 0; i < count; ++i) (*x)[i] = (float)(i + 1);
  if (nnfw_set_input(session, 0, NNFW_TYPE_TENSOR_FLOAT32, *x, count * sizeof **x) ||
      nnpkg_keep_outputs(session) || nnfw_run(session) ||
      nnpkg_describe_output(session, 0, &y, NULL))
    return 1;
  for (size_t i = 0; y.dtype == NNPKG_FLOAT32 && i < y.count && i < 10; ++i)
    printf("%g ", ((const float *)y.data)[i]);
  printf("(%zu values)\n", y.count);
  return 0;
}

int main(int argc, char **argv) {
  nnfw_session *session;
  float *x = NULL;
  if (argc < 2 || argc > 3) {
    fprintf(stderr, "usage: %s PACKAGE [sha256:DIGEST]\n", argv[0]);
    return 2;
  }
  if (nnfw_create_session(&session)) return 1;
  /* The library has printed the reason for a failure, and nnpkg_last_error returns it. */
  const int status = run(session, argv[1], argv[2], &x);
  nnfw_close_session(session);
  free(x);
  return status;
}
