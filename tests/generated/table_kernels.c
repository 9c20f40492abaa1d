/* The custom functions of evaluation.py as table kernels. */
#include <nnpkg_kernel.h>
#include <nnpkg_options.h>
#include <stdlib.h>

enum { MAX_RANK = 8, DIGITS = 12 };

static size_t item_size(const nnpkg_tensor *x) {
  if (x->dtype == NNPKG_STRING) return sizeof(nnpkg_string);
  return x->count ? x->bytes / x->count : 0;
}

static size_t items_size(const nnpkg_tensor *x) { return x->count * item_size(x); }

/* Lays the elements of x out at `to`, strings as nnpkg_string. */
static void gather(const nnpkg_tensor *x, int reversed, void *to) {
  size_t size = item_size(x);
  for (size_t i = 0; i < x->count; ++i) {
    size_t from = reversed ? x->count - 1 - i : i;
    if (x->dtype == NNPKG_STRING)
      ((nnpkg_string *)to)[i] = nnpkg_string_at(x, from);
    else
      memcpy((char *)to + i * size, (const char *)x->data + from * size, size);
  }
}

/* Fills an output, whose shape is set, from the scratch memory. */
static nnpkg_status emit(nnpkg_node *node, int32_t output) {
  const nnpkg_tensor *y = node->outputs[output];
  if (y->dtype == NNPKG_STRING) return nnpkg_set_strings(node, output, node->scratch);
  if (y->bytes) memcpy(y->data, node->scratch, y->bytes);
  return NNPKG_OK;
}

/* Output 0 is like the last input, and so on backwards. */
static nnpkg_status set_shapes(nnpkg_node *node, int strings_only) {
  for (int32_t at = 0; at < node->num_outputs; ++at) {
    const nnpkg_tensor *x = node->inputs[node->num_inputs - 1 - at];
    if (!strings_only || node->outputs[at]->dtype == NNPKG_STRING)
      NNPKG_TRY(nnpkg_set_shape(node, at, x->rank, x->dims));
  }
  return NNPKG_OK;
}

static nnpkg_status prepare_alike(nnpkg_node *node) {
  size_t bytes = 0;
  for (int32_t at = 0; at < node->num_inputs; ++at) bytes += items_size(node->inputs[at]);
  NNPKG_TRY(nnpkg_request_scratch(node, bytes));
  return set_shapes(node, 0);
}

static nnpkg_status reverse_each(nnpkg_node *node) {
  NNPKG_TRY(set_shapes(node, 1));
  for (int32_t at = 0; at < node->num_outputs; ++at) {
    gather(node->inputs[node->num_inputs - 1 - at], 1, node->scratch);
    NNPKG_TRY(emit(node, at));
  }
  return NNPKG_OK;
}

static nnpkg_status check(nnpkg_node *node) {
  if (getenv("NNPKG_GRAPH_KERNELS_FAIL")) return nnpkg_fail(node, "told to fail");
  NNPKG_TRY(set_shapes(node, 1));
  gather(node->inputs[0], 0, node->scratch);
  return emit(node, 0);
}

static nnpkg_status set_twice_shape(nnpkg_node *node) {
  const nnpkg_tensor *x = node->inputs[0];
  int32_t dims[MAX_RANK];
  for (int32_t at = 0; at < x->rank; ++at) dims[at] = x->dims[at] * (at ? 1 : 2);
  return nnpkg_set_shape(node, 0, x->rank, dims);
}

static nnpkg_status prepare_twice(nnpkg_node *node) {
  NNPKG_TRY(nnpkg_request_scratch(node, 2 * items_size(node->inputs[0])));
  return set_twice_shape(node);
}

static nnpkg_status twice(nnpkg_node *node) {
  const nnpkg_tensor *x = node->inputs[0];
  if (x->dtype == NNPKG_STRING) NNPKG_TRY(set_twice_shape(node));
  if (x->count) {
    gather(x, 0, node->scratch);
    gather(x, 1, (char *)node->scratch + items_size(x));
  }
  return emit(node, 0);
}

static nnpkg_status prepare_pick(nnpkg_node *node) {
  NNPKG_TRY(nnpkg_request_scratch(node, items_size(node->inputs[0])));
  NNPKG_TRY(nnpkg_set_dynamic(node, 0));
  return nnpkg_set_shape(node, 1, 0, NULL);
}

static nnpkg_status pick(nnpkg_node *node) {
  const nnpkg_tensor *x = node->inputs[0], *key = node->inputs[1];
  size_t sum = 0;
  for (size_t i = 0; i < key->count; ++i) sum += (size_t)abs(((const int32_t *)key->data)[i]);
  int32_t count = (int32_t)(sum % (x->count + 1));
  gather(x, 0, node->scratch);
  NNPKG_TRY(nnpkg_set_shape(node, 0, 1, &count));
  *(int32_t *)node->outputs[1]->data = count;
  return emit(node, 0);
}

static nnpkg_status add(nnpkg_node *node, int32_t amount) {
  const nnpkg_tensor *x = node->inputs[0], *y = node->outputs[0];
  for (size_t i = 0; i < x->count; ++i) {
    if (x->dtype == NNPKG_FLOAT32)
      ((float *)y->data)[i] = ((const float *)x->data)[i] + (float)amount;
    else
      ((int32_t *)y->data)[i] = ((const int32_t *)x->data)[i] + amount;
  }
  return NNPKG_OK;
}

static nnpkg_status shift(nnpkg_node *node) {
  int64_t by = 0;
  nnpkg_as_int(nnpkg_get(nnpkg_options(node->options, node->options_size), "by"), &by);
  return add(node, (int32_t)by);
}

static nnpkg_status create_tally(nnpkg_node *node) {
  node->state = calloc(1, sizeof(int32_t));
  return node->state ? NNPKG_OK : nnpkg_fail(node, "out of memory");
}

static nnpkg_status tally(nnpkg_node *node) { return add(node, ++*(int32_t *)node->state); }

static nnpkg_status reset_tally(nnpkg_node *node) {
  *(int32_t *)node->state = 0;
  return NNPKG_OK;
}

static void destroy_tally(nnpkg_node *node) { free(node->state); }

static nnpkg_status lengths(nnpkg_node *node) {
  for (size_t i = 0; i < node->inputs[0]->count; ++i)
    ((int32_t *)node->outputs[0]->data)[i] = (int32_t)nnpkg_string_at(node->inputs[0], i).size;
  return NNPKG_OK;
}

static nnpkg_status prepare_spell(nnpkg_node *node) {
  return nnpkg_request_scratch(node, node->inputs[0]->count * (sizeof(nnpkg_string) + DIGITS));
}

static nnpkg_status spell(nnpkg_node *node) {
  const nnpkg_tensor *x = node->inputs[0];
  nnpkg_string *strings = node->scratch;
  for (size_t i = 0; i < x->count; ++i) {
    char *text = (char *)(strings + x->count) + i * DIGITS;
    strings[i].data = text;
    strings[i].size = (size_t)snprintf(text, DIGITS, "%d", ((const int32_t *)x->data)[i]);
  }
  NNPKG_TRY(set_shapes(node, 1));
  return emit(node, 0);
}

#define STATELESS(name, prepare, eval) \
  NNPKG_OP(name "_native", "", 1, 0, "", NULL, prepare, eval, NULL, NULL)

NNPKG_LIBRARY(STATELESS("Reverse", prepare_alike, reverse_each),
              STATELESS("Swap", prepare_alike, reverse_each),
              STATELESS("Check", prepare_alike, check), STATELESS("Twice", prepare_twice, twice),
              STATELESS("Pick", prepare_pick, pick), STATELESS("Shift", prepare_alike, shift),
              STATELESS("Lengths", prepare_alike, lengths),
              STATELESS("Spell", prepare_spell, spell),
              NNPKG_OP("Tally_native", "", 1, 0, "", create_tally, prepare_alike, tally,
                       reset_tally, destroy_tally));
