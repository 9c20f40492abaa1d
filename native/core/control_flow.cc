// Corrections around the engine's ops that call subgraphs, which are wrong for some graphs.
//
// The engine still runs these ops. We only stand before their prepare and invoke.
#include <algorithm>

#include "delegate.h"

namespace nnpkg {
namespace {

CallSite &SiteOf(engine::Node *node) {
  return *static_cast<CallSite *>(const_cast<void *>(node->options));
}

// The engine takes a loop value that grows from [0, n] to [1, n], or shrinks so, for a
// scalar that became a vector of one, and then copies it as if its size stayed the same.
// It also overlooks that the size of a string tensor does not follow from its shape, and that an
// object cannot be shared like an array.
void NoticeChangingSizes(const CallSite &site, engine::Context *context, engine::Node *node) {
  const Subgraph &body = site.delegate->subgraphs[site.callees[1]];
  if (*site.is_dynamic || !body.context) return;
  auto same_size = [&](int input, int output) {
    const engine::Tensor &before = body.context->tensors[input],
                         &after = body.context->tensors[output];
    const int dtype = engine::FileType(before.type);
    return dtype != NNPKG_STRING && !HoldsObject(dtype) && Count(before.dims) == Count(after.dims);
  };
  if (std::equal(body.inputs.begin(), body.inputs.end(), body.outputs.begin(), body.outputs.end(),
                 same_size))
    return;
  *site.is_dynamic = true;
  for (int index : *node->outputs)
    if (index >= 0) MakeDynamic(context->tensors[index]);
}

engine::Status Prepare(engine::Context *context, engine::Node *node) {
  CallSite &site = SiteOf(node);
  for (int callee : site.callees) site.delegate->subgraphs[callee].HandTo(&site);
  if (const engine::Status status = site.prepare(context, node)) return status;
  if (site.is_loop) NoticeChangingSizes(site, context, node);
  return engine::kOk;
}

engine::Status InvokeLoop(CallSite &site, engine::Context *context, engine::Node *node) {
  return ForEngine(*site.delegate, context, [&] {
    const engine::Status status = site.invoke(context, node);
    if (status)
      for (int index : *node->outputs) ForgetShape(context, index);
    return status;
  });
}

engine::Status Invoke(engine::Context *context, engine::Node *node) {
  CallSite &site = SiteOf(node);
  // The engine assumes that a subgraph is as this node last left it.
  for (int callee : site.callees)
    if (site.delegate->subgraphs[callee].user != &site)
      if (const engine::Status status = Prepare(context, node)) return status;
  if (site.is_loop) return InvokeLoop(site, context, node);

  // For fixed shapes, the op would have its branch write straight into the node's outputs. That
  // loses an output that is listed twice or is computed in prepare, and leaves the branch with
  // a stale address once the shapes stop being fixed. Its other way, which copies, is sound.
  const bool was_dynamic = std::exchange(*site.is_dynamic, true);
  const engine::Status status = site.invoke(context, node);
  *site.is_dynamic = was_dynamic;
  return status;
}

// The op's flag for dynamic outputs, or null unless its state names the subgraphs that we expect.
bool *FindFlag(int code, void *user_data, const std::vector<int> &callees) {
  auto names = [&](const int *begin, const int *end) {
    return std::equal(begin, end, callees.begin(), callees.end());
  };
  auto lists = [&](auto *state) {
    return names(std::begin(state->subgraphs), std::end(state->subgraphs));
  };
  if (auto *state = static_cast<engine::IfState *>(user_data); code == engine::kIf)
    return lists(state) ? &state->is_dynamic : nullptr;
  if (auto *state = static_cast<engine::CompositeState *>(user_data); code == engine::kComposite)
    return lists(state) ? &state->is_dynamic : nullptr;
  if (auto *state = static_cast<engine::CaseState *>(user_data); code == engine::kCase)
    return names(state->begin, state->end) ? &state->is_dynamic : nullptr;
  auto *state = static_cast<engine::WhileState *>(user_data);
  return lists(state) ? &state->body_is_dynamic : nullptr;
}

}  // namespace

bool Subgraph::HandTo(const void *next) {
  if (std::exchange(user, next) == next || !context) return false;
  // A caller points the inputs at its own tensors, and never takes that back.
  for (int index : inputs) {
    engine::Tensor &tensor = context->tensors[index];
    // Without an address, a resize also restores the size of one that the caller found unused.
    if (tensor.allocation != engine::kBorrowed && tensor.allocation != engine::kArena) continue;
    tensor.allocation =
        engine::FileType(tensor.type) == NNPKG_STRING ? engine::kHeap : engine::kArena;
    tensor.data = nullptr;
  }
  return true;
}

bool CallSite::Intercept(engine::Context *context) {
  engine::Node *node = nullptr;
  engine::Registration *registration = nullptr;
  if (context->get_node(context, index, &node, &registration)) return false;
  if (registration->invoke == Invoke) return true;
  const int code = registration->code;
  is_loop = code == engine::kWhile || code == engine::kStablehloWhile;
  if (!is_loop && code != engine::kIf && code != engine::kComposite && code != engine::kCase)
    return true;  // The others call their subgraphs in ways of their own.
  if (!node->user_data || !(is_dynamic = FindFlag(code, node->user_data, callees))) return false;
  prepare = std::exchange(registration->prepare, Prepare);
  invoke = std::exchange(registration->invoke, Invoke);
  node->options = this;  // Only custom ops use this field.
  return true;
}

}  // namespace nnpkg

int32_t nnpkg_enter(nnpkg_delegate *delegate, int32_t subgraph) {
  return nnpkg::Delegate::Of(delegate).subgraphs[subgraph].HandTo(nullptr);
}
