#include <math.h>
#include <nnpkg_kernel.h>

/* Zeros, so that later nodes meet no NaN or subnormal. */
static nnpkg_status nothing(nnpkg_node *node) {
  memset(node->outputs[0]->data, 0, node->outputs[0]->bytes);
  return NNPKG_OK;
}

static nnpkg_status eight(nnpkg_node *node) {
  const float *restrict x = node->inputs[0]->data;
  float *restrict y = node->outputs[0]->data, k[6];
  const size_t count = node->outputs[0]->count;
  for (int i = 0; i < 6; ++i) k[i] = *(const float *)node->inputs[i + 1]->data;
  for (size_t i = 0; i < count; ++i)
    y[i] = -((fabsf(x[i] * k[0] + k[1]) - k[2]) * k[3] + k[4]) * k[5];
  return NNPKG_OK;
}

#define NOTHING(name) NNPKG_OP(name, "", 1, 0, "", NULL, NULL, nothing, NULL, NULL)

NNPKG_LIBRARY(NOTHING("Landmarks2TransformMatrix"), NOTHING("TransformTensorBilinear"),
              NOTHING("TransformLandmarks"),
              NNPKG_REPLACE("MUL ADD ABS SUB MUL ADD NEG MUL", "", NULL, NULL, eight, NULL, NULL));
