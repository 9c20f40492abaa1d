/* Kernels that use what level 2 adds: objects, threads, and TensorFlow's attributes. */
#define NNPKG_LEVEL 2
#include <nnpkg_kernel.h>
#include <nnpkg_options.h>
#include <stdlib.h>

static int live_objects;

static void drop(void *value) {
  --live_objects;
  free(value);
}

static nnpkg_status give(nnpkg_node *node, float value) {
  float *box = malloc(sizeof *box);
  if (!box) return nnpkg_fail(node, "out of memory");
  *box = value;
  ++live_objects;
  return nnpkg_new_object(node, 0, "test.Box", box, drop);
}

static float first(nnpkg_node *node) { return *(const float *)node->inputs[0]->data; }

static nnpkg_status box(nnpkg_node *node) { return give(node, first(node)); }

static nnpkg_status twice(nnpkg_node *node) {
  const float *value = nnpkg_object_value(node->inputs[0], "test.Box");
  return value ? give(node, 2 * *value) : nnpkg_fail(node, "its input is no box");
}

static nnpkg_status unbox(nnpkg_node *node) {
  const float *value = nnpkg_object_value(node->inputs[0], "test.Box");
  if (!value) return nnpkg_fail(node, "its input is no box");
  *(float *)node->outputs[0]->data = *value;
  return NNPKG_OK;
}

static nnpkg_status pass(nnpkg_node *node) {
  return nnpkg_set_object(node, 0, node->inputs[0]->data);
}

static nnpkg_status forget(nnpkg_node *node) {
  (void)node;
  return NNPKG_OK;
}

static nnpkg_status total(nnpkg_node *node) {
  nnpkg_object *known = nnpkg_shared(node, "total");
  if (known) return nnpkg_set_object(node, 0, known);
  NNPKG_TRY(give(node, 0));
  return nnpkg_share(node, "total", node->outputs[0]->data);
}

static nnpkg_status add_to(nnpkg_node *node) {
  float *value = nnpkg_object_value(node->inputs[0], "test.Box");
  if (!value) return nnpkg_fail(node, "its input is no box");
  *value += *(const float *)node->inputs[1]->data;
  return NNPKG_OK;
}

static nnpkg_status count_live(nnpkg_node *node) {
  *(float *)node->outputs[0]->data = (float)live_objects;
  return NNPKG_OK;
}

/* Adds to each element, so that a range that is done twice shows. It also notes the thread. */
static void mark(void *context, size_t begin, size_t end, int32_t thread) {
  nnpkg_node *node = context;
  for (size_t i = begin; i < end; ++i) {
    ((float *)node->outputs[0]->data)[i] += ((const float *)node->inputs[0]->data)[i];
    ((int32_t *)node->outputs[1]->data)[i] = thread;
  }
}

static nnpkg_status spread(nnpkg_node *node) {
  memset(node->outputs[0]->data, 0, node->outputs[0]->bytes);
  return nnpkg_parallel_for(node, node->inputs[0]->count, 100, mark, node);
}

static nnpkg_status read_alpha(nnpkg_node *node) {
  double alpha = -1;
  nnpkg_as_float(nnpkg_get(nnpkg_options(node->options, node->options_size), "alpha"), &alpha);
  *(float *)node->outputs[0]->data = (float)alpha;
  return NNPKG_OK;
}

#define OP(name, eval) NNPKG_OP(name, "", 1, 0, "", NULL, NULL, eval, NULL, NULL)
NNPKG_LIBRARY(OP("Box", box), OP("Twice", twice), OP("Unbox", unbox), OP("Pass", pass),
              OP("Forget", forget), OP("Total", total), OP("AddTo", add_to), OP("Live", count_live),
              OP("Spread", spread), OP("FlexLeakyRelu", read_alpha));
