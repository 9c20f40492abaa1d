/* Built against the frozen level 1 header beside it. Neither file may ever change. */
#include <stdlib.h>

#include "nnpkg_kernel.h"

static nnpkg_status create(nnpkg_node *node) {
  node->state = calloc(1, sizeof(float));
  return node->options_size == 2 && node->options[1] == 7 ? NNPKG_OK : nnpkg_fail(node, "options");
}

static nnpkg_status prepare(nnpkg_node *node) {
  NNPKG_TRY(nnpkg_request_scratch(node, 10 * sizeof(float)));
  NNPKG_TRY(nnpkg_set_dynamic(node, 0));
  return NNPKG_OK;
}

static nnpkg_status eval(nnpkg_node *node) {
  const nnpkg_tensor *x = node->inputs[0];
  const nnpkg_string text = {"level 1", 7};
  const int32_t size = 10;
  float *seen = (float *)node->scratch;
  seen[0] = ++*(float *)node->state;
  seen[1] = x->scales[0] * (((const int8_t *)x->data)[1] - x->zero_points[0]);
  seen[2] = x->dims[x->rank - 1], seen[3] = x->count + x->bytes, seen[4] = x->dtype;
  seen[5] = x->flags + x->num_scales + x->quantized_axis, seen[6] = node->version;
  seen[7] = node->threads, seen[8] = node->num_inputs, seen[9] = node->num_outputs;
  NNPKG_TRY(nnpkg_set_shape(node, 0, 1, &size));
  memcpy(node->outputs[0]->data, seen, node->outputs[0]->bytes);
  NNPKG_TRY(nnpkg_set_shape(node, 1, 0, NULL));
  return nnpkg_set_strings(node, 1, &text);
}

static nnpkg_status reset(nnpkg_node *node) {
  *(float *)node->state = 0;
  return NNPKG_OK;
}

static void destroy(nnpkg_node *node) { free(node->state); }

NNPKG_LIBRARY(NNPKG_OP("Frozen", "old", 2, 3, "(int8 x) -> (float32, string)", create, prepare,
                       eval, reset, destroy));
