/* One library that uses every part of nnpkg_kernel.h, and some kernels that are broken. */
#include <nnpkg_kernel.h>
#include <nnpkg_options.h>
#include <stdlib.h>

#define X ((const float *)node->inputs[0]->data)
#define Y ((float *)node->outputs[0]->data)
#define COUNT (node->inputs[0]->count)

static nnpkg_status same_shape(nnpkg_node *node) {
  return nnpkg_set_shape(node, 0, node->inputs[0]->rank, node->inputs[0]->dims);
}

static nnpkg_status dynamic(nnpkg_node *node) { return nnpkg_set_dynamic(node, 0); }

static double option(nnpkg_node *node, const char *name) {
  double value = -1;
  nnpkg_as_float(nnpkg_get(nnpkg_options(node->options, node->options_size), name), &value);
  return value;
}

static nnpkg_status add(nnpkg_node *node, float amount) {
  for (size_t i = 0; i < COUNT; ++i) Y[i] = X[i] + amount;
  return NNPKG_OK;
}

static nnpkg_status add_one(nnpkg_node *node) { return add(node, 1); }
static nnpkg_status add_two(nnpkg_node *node) { return add(node, 2); }
static nnpkg_status add_option(nnpkg_node *node) { return add(node, option(node, "amount")); }

static nnpkg_status copy(nnpkg_node *node) {
  if (COUNT) memcpy(node->outputs[0]->data, node->inputs[0]->data, node->inputs[0]->bytes);
  return NNPKG_OK;
}

int live_counters;

static nnpkg_status counter_create(nnpkg_node *node) {
  ++live_counters;
  node->state = calloc(1, sizeof(int));
  return option(node, "refuse") > 0 ? nnpkg_fail(node, "refused at %d%%", 100) : NNPKG_OK;
}

static nnpkg_status counter(nnpkg_node *node) { return add(node, ++*(int *)node->state); }
static nnpkg_status counter_reset(nnpkg_node *node) { return *(int *)node->state = NNPKG_OK; }

static void counter_destroy(nnpkg_node *node) {
  --live_counters;
  free(node->state);
}

static nnpkg_status live(nnpkg_node *node) { return add(node, live_counters); }

static nnpkg_status positive(nnpkg_node *node) {
  int32_t kept = 0;
  for (size_t i = 0; i < COUNT; ++i) kept += X[i] > 0;
  NNPKG_TRY(nnpkg_set_shape(node, 0, 1, &kept));
  for (size_t i = 0, at = 0; i < COUNT; ++i)
    if (X[i] > 0) Y[at++] = X[i];
  return NNPKG_OK;
}

static nnpkg_status reverse_prepare(nnpkg_node *node) {
  NNPKG_TRY(nnpkg_request_scratch(node, node->inputs[0]->bytes));
  return same_shape(node);
}

static nnpkg_status reverse(nnpkg_node *node) {
  float *scratch = (float *)node->scratch;
  if ((uintptr_t)scratch % 64) return nnpkg_fail(node, "misaligned");
  for (size_t i = 0; i < COUNT; ++i) scratch[i] = X[COUNT - 1 - i];
  memcpy(Y, scratch, node->inputs[0]->bytes);
  return NNPKG_OK;
}

static nnpkg_status drop_first_byte(nnpkg_node *node) {
  nnpkg_string strings[8];
  for (size_t i = 0; i < 8; ++i) {
    strings[i] = nnpkg_string_at(node->inputs[0], i);
    if (strings[i].size) ++strings[i].data, --strings[i].size;
  }
  NNPKG_TRY(same_shape(node));
  return nnpkg_set_strings(node, 0, strings);
}

static nnpkg_status facts(nnpkg_node *node) {
  const nnpkg_tensor *x = node->inputs[0];
  Y[0] = node->threads, Y[1] = node->version, Y[2] = x->flags, Y[3] = x->quantized_axis;
  Y[4] = x->num_scales, Y[5] = x->scales[x->num_scales - 1];
  Y[6] = x->zero_points[x->num_scales - 1], Y[7] = node->inputs[1] == NULL;
  return NNPKG_OK;
}

static nnpkg_status fail_if_negative(nnpkg_node *node) {
  return X[0] < 0 ? nnpkg_fail(node, "x[0] is %g", X[0]) : copy(node);
}

static nnpkg_status fused(nnpkg_node *node) {
  const float *a = (const float *)node->inputs[1]->data, *b = (const float *)node->inputs[2]->data;
  for (size_t i = 0; i < COUNT; ++i) Y[i] = X[i] * a[i] + b[i] + 1000;
  return NNPKG_OK;
}

static nnpkg_status leaky(nnpkg_node *node) { return add(node, option(node, "alpha")); }

static nnpkg_status too_long(nnpkg_node *node) {
  const int32_t size = COUNT + 1;
  return nnpkg_set_shape(node, 0, 1, &size);
}

static nnpkg_status changes_input(nnpkg_node *node) {
  copy(node);
  return *(float *)node->inputs[0]->data = NNPKG_OK;
}

static nnpkg_status skips_last(nnpkg_node *node) {
  memcpy(Y, X, node->inputs[0]->bytes - sizeof(float));
  return NNPKG_OK;
}

static nnpkg_status overruns(nnpkg_node *node) {
  Y[COUNT] = 0;
  return copy(node);
}

static nnpkg_status overruns_dynamic(nnpkg_node *node) {
  NNPKG_TRY(same_shape(node));
  return overruns(node);
}

static nnpkg_status overruns_scratch(nnpkg_node *node) {
  ((float *)node->scratch)[COUNT] = 0;
  return copy(node);
}

static nnpkg_status overreads(nnpkg_node *node) {
  for (size_t i = 0; i < COUNT; ++i) Y[i] = -X[i + 1];
  return NNPKG_OK;
}

static nnpkg_status drifts(nnpkg_node *node) {
  static int calls;
  return add(node, ++calls);
}

static nnpkg_status crashes(nnpkg_node *node) {
  if (X[0] < 0) abort();
  return copy(node);
}

static nnpkg_status hangs(nnpkg_node *node) {
  while (*(const volatile float *)X < 0) continue;
  return copy(node);
}

static nnpkg_status silent(nnpkg_node *node) { return node ? NNPKG_ERROR : NNPKG_OK; }

#define PLAIN(name, prepare, eval) NNPKG_OP(name, "", 1, 0, "", NULL, prepare, eval, NULL, NULL)

NNPKG_LIBRARY(
    NNPKG_OP("AddOne", "", 1, 2, "(float32 x) -> (float32)", NULL, same_shape, add_one, NULL, NULL),
    NNPKG_OP("AddOne", "", 3, 0, "(float32 x) -> (float32)", NULL, same_shape, add_two, NULL, NULL),
    NNPKG_OP("AddSome", "", 1, 0, "(float32, *, float amount = 0.5) -> (float32)", NULL, same_shape,
             add_option, NULL, NULL),
    NNPKG_OP("Gelu", "acme", 1, 0, "", NULL, same_shape, add_one, NULL, NULL),
    NNPKG_OP("Gelu", "zenith", 1, 0, "", NULL, same_shape, add_two, NULL, NULL),
    NNPKG_OP("Counter", "", 1, 0, "", counter_create, same_shape, counter, counter_reset,
             counter_destroy),
    NNPKG_REPLACE("MUL ADD", "(float32, float32, float32) -> (float32)", NULL, same_shape, fused,
                  NULL, NULL),
    NNPKG_REPLACE("LEAKY_RELU", "(float32) -> (float32)", NULL, same_shape, leaky, NULL, NULL),
    PLAIN("Live", same_shape, live), PLAIN("Copy", same_shape, copy), PLAIN("NoShapes", NULL, copy),
    PLAIN("Positive", dynamic, positive), PLAIN("Reverse", reverse_prepare, reverse),
    PLAIN("DropFirstByte", NULL, drop_first_byte), PLAIN("Facts", NULL, facts),
    PLAIN("FailIfNegative", same_shape, fail_if_negative), PLAIN("TooLong", too_long, copy),
    PLAIN("ChangesInput", NULL, changes_input), PLAIN("SkipsLast", NULL, skips_last),
    PLAIN("Overruns", NULL, overruns), PLAIN("OverrunsDynamic", dynamic, overruns_dynamic),
    PLAIN("OverrunsScratch", reverse_prepare, overruns_scratch),
    PLAIN("Overreads", NULL, overreads), PLAIN("Drifts", NULL, drifts),
    PLAIN("Crashes", NULL, crashes), PLAIN("Hangs", NULL, hangs), PLAIN("Silent", NULL, silent),
    PLAIN("ReshapesLate", NULL, too_long), PLAIN("NeverShapes", dynamic, dynamic));
