/* Uses the core as a C program would, and prints each call that its kernel gets. */
#include <stdio.h>

#include "core.h"

static nnpkg_status create(nnpkg_node *node) {
  printf("create %s\n", (const char *)nnpkg_user_data(node));
  return node->version == 1 ? NNPKG_OK : nnpkg_fail(node, "no version %d", node->version);
}

static nnpkg_status eval(nnpkg_node *node) { return nnpkg_fail(node, "there is no engine"); }

static void destroy(nnpkg_node *node) {
  printf("destroy %s\n", (const char *)nnpkg_user_data(node));
}

static const nnpkg_op op = NNPKG_OP("Op", "", 1, 0, "", create, NULL, eval, NULL, destroy);

static void add_step(nnpkg_delegate *delegate, char *name, int32_t node, int32_t version) {
  const int32_t input = node, output = node + 1;
  const nnpkg_step step = {.op = &op,
                           .user_data = name,
                           .label = name,
                           .nodes = {&node, 1},
                           .inputs = {&input, 1},
                           .outputs = {&output, 1},
                           .version = version};
  if (nnpkg_add_step(delegate, &step) != NNPKG_OK) {
    int32_t failed;
    const char *message = nnpkg_take_failure(delegate, &failed);
    printf("step %d: %s\n", failed, message);
  }
}

int main(void) {
  const nnpkg_delegate_options options = {.threads = 1};
  const nnpkg_subgraph subgraph = {.offered = 1, .num_tensors = 3};
  nnpkg_delegate *delegate = nnpkg_delegate_create(&options);
  if (!delegate || !nnpkg_delegate_handle(delegate)) return 1;
  if (nnpkg_add_subgraph(delegate, &subgraph) != NNPKG_OK) return 2;
  add_step(delegate, "first", 0, 1);
  add_step(delegate, "second", 1, 7);
  puts("release");
  nnpkg_delegate_release(delegate);
  return 0;
}
