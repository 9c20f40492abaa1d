/* Table kernels for a builtin and for a chain of builtins. */
#include <nnpkg_kernel.h>

static nnpkg_status prepare(nnpkg_node *node) {
  return nnpkg_set_shape(node, 0, node->inputs[0]->rank, node->inputs[0]->dims);
}

static nnpkg_status negate(nnpkg_node *node) {
  const float *x = node->inputs[0]->data;
  float *y = node->outputs[0]->data;
  for (size_t i = 0; i < node->outputs[0]->count; ++i) y[i] = -x[i];
  return NNPKG_OK;
}

static nnpkg_status negative_part(nnpkg_node *node) {
  const float *x = node->inputs[0]->data;
  float *y = node->outputs[0]->data;
  for (size_t i = 0; i < node->outputs[0]->count; ++i) y[i] = x[i] < 0 ? -x[i] : 0;
  return NNPKG_OK;
}

NNPKG_LIBRARY(NNPKG_REPLACE("NEG", "(float32) -> (float32)", NULL, prepare, negate, NULL, NULL),
              NNPKG_REPLACE("NEG RELU", "(float32) -> (float32)", NULL, prepare, negative_part,
                            NULL, NULL));
