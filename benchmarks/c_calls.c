/* Repeats a call, so that Python's own time stays out of a measurement. */
#include <stddef.h>

int repeat_nnfw(int (*run)(void *), void *session, int count) {
  int status = 0;
  while (count--) status |= run(session);
  return status;
}

int repeat_litert(int (*run)(void *, size_t, size_t, void **, size_t, void **), void *model,
                  void **input, void **output, int count) {
  int status = 0;
  while (count--) status |= run(model, 0, 1, input, 1, output);
  return status;
}
