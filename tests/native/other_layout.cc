// Stands between the engine and a delegate, and shows one of the engine's structs as a later
// engine might have it: with one more field at the start, or one less.
#include <cstring>

#include "engine_abi.h"

namespace {

using engine::Context;

const char *changed_struct;
int change;  // In fields: 1, -1, or 0 for none.
decltype(engine::Delegate::prepare) real_prepare;
Context *real_context;

// The copy is never freed, so that nothing depends on when the delegate last reads it.
template <typename T>
T *Shown(const char *name, const T *items, size_t count = 1) {
  const int shift = std::strcmp(name, changed_struct) ? 0 : change * int{sizeof(void *)};
  const size_t stride = sizeof(T) + shift;
  char *copy = new char[stride * count + sizeof(T)]();
  for (size_t i = 0; i < count; ++i) {
    const char *item = reinterpret_cast<const char *>(items + i);
    if (shift < 0)
      std::memcpy(copy + i * stride, item - shift, stride);
    else
      std::memcpy(copy + i * stride + shift, item, sizeof(T));
  }
  return reinterpret_cast<T *>(copy);
}

engine::Status GetNode(Context *, int index, engine::Node **node, engine::Registration **op) {
  const engine::Status status = real_context->get_node(real_context, index, node, op);
  if (status == engine::kOk) *node = Shown("Node", *node);
  return status;
}

engine::Status Prepare(Context *context, engine::Delegate *delegate) {
  if (!change) return real_prepare(context, delegate);
  Context shown = *(real_context = context);
  shown.tensors = Shown("Tensor", context->tensors, context->num_tensors);
  shown.get_node = GetNode;
  return real_prepare(Shown("Context", &shown), delegate);
}

}  // namespace

extern "C" void intercept(engine::Delegate *delegate, const char *name, int fields) {
  changed_struct = name;
  change = fields;
  real_prepare = delegate->prepare;
  delegate->prepare = Prepare;
}
