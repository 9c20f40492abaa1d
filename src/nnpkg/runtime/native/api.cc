// The bridge object and its C interface.
#include <algorithm>

#include "bridge.h"

namespace nnpkg {

engine::IntArray *NewArray(const std::vector<int> &values) {
  auto *array = static_cast<engine::IntArray *>(std::malloc(sizeof(int) * (values.size() + 1)));
  if (!array) throw std::bad_alloc();
  array->size = static_cast<int>(values.size());
  std::copy(values.begin(), values.end(), array->begin());
  return array;
}

std::string Format(const Dims &dims) {
  std::string text;
  for (int32_t size : dims) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

static thread_local char engine_log[4096];

void Log(engine::Context *, const char *format, ...) {
  size_t used = std::strlen(engine_log);
  if (used > sizeof engine_log - 1024) used = 0;
  if (used) engine_log[used++] = ' ';
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(engine_log + used, sizeof engine_log - used, format, arguments);
  va_end(arguments);
}

Bridge::~Bridge() {
  for (auto &step : steps)
    if (step->op->destroy)
      step->Call([](nnpkg_node *node) -> nnpkg_status {
        Step::Of(node).op->destroy(node);
        return NNPKG_OK;
      });
}

void Bridge::Release() {
  if (--references == 0) delete this;
}

void Bridge::Fail(int step, std::string_view message) noexcept {
  if (failed) return;  // The first message is the nearest to the cause.
  failed = true;
  failed_step = step;
  failure[message.copy(failure, sizeof failure - 1)] = 0;
}

engine::Status Bridge::Report(engine::Context *context) const {
  context->report(context, "%s: %s", failed_step < 0 ? "nnpkg" : steps[failed_step]->label.c_str(),
                  failure);
  return engine::kError;
}

}  // namespace nnpkg

using nnpkg::Bridge;

Bridge *nnb_create(void *actions, void *raised, int32_t threads) {
  auto *bridge = new Bridge;
  bridge->delegate.data = bridge;
  bridge->delegate.prepare = nnpkg::Claim;
  // Without it the engine prepares the graph first, and stops at the unresolved op.
  bridge->delegate.flags = engine::kAllowDynamicTensors;
  bridge->actions = actions;
  bridge->raised = raised;
  bridge->threads = threads;
  return bridge;
}

void nnb_release(Bridge *bridge) {
  bridge->actions = nullptr;
  nnb_observe(bridge, 0, nullptr, -1);
  bridge->Release();
}

void nnb_add_subgraph(Bridge *bridge, int32_t offered, int32_t num_tensors,
                      const nnb_landmark *landmarks, int32_t num_landmarks) {
  nnpkg::Subgraph &subgraph = bridge->subgraphs.emplace_back();
  subgraph.offered = offered;
  subgraph.num_tensors = num_tensors;
  for (int32_t i = 0; i < num_landmarks; ++i)
    subgraph.landmarks.push_back({landmarks[i].name, landmarks[i].index, landmarks[i].dtype});
}

void nnb_add_call(Bridge *bridge, int32_t subgraph, int32_t node, int32_t is_loop, int32_t first,
                  int32_t second) {
  bridge->subgraphs[subgraph].calls.push_back({bridge, node, is_loop != 0, {first, second}});
}

void nnb_set_ends(Bridge *bridge, int32_t subgraph, const int32_t *indices, int32_t inputs,
                  int32_t outputs) {
  bridge->subgraphs[subgraph].inputs.assign(indices, indices + inputs);
  bridge->subgraphs[subgraph].outputs.assign(indices + inputs, indices + inputs + outputs);
}

int32_t nnb_enter(Bridge *bridge, int32_t subgraph) {
  return bridge->subgraphs[subgraph].HandTo(nullptr);
}

const nnpkg_op *nnb_copy_kernel() { return &nnpkg::kCopy; }

int32_t nnb_unclaimed(Bridge *bridge) {
  for (auto &step : bridge->steps)
    if (!step->claimed && bridge->subgraphs[step->subgraph].context) return step->id;
  return -1;
}

int32_t nnb_set_text(Bridge *bridge, int32_t subgraph, int32_t index, const char *data,
                     size_t bytes) {
  engine::Tensor &tensor = bridge->subgraphs[subgraph].context->tensors[index];
  void *memory = std::realloc(tensor.data, bytes + nnpkg::kPadding);
  if (!memory) return NNPKG_ERROR;
  tensor.data = std::memcpy(memory, data, bytes);
  tensor.bytes = bytes;
  return NNPKG_OK;
}

nnpkg_node *nnb_add_step(Bridge *bridge, const nnb_step *spec) {
  nnpkg::Step &step = *bridge->steps.emplace_back(new nnpkg::Step);
  bridge->subgraphs[spec->subgraph].steps.push_back(&step);
  step.bridge = bridge;
  step.id = static_cast<int>(bridge->steps.size()) - 1;
  step.op = spec->op ? spec->op : spec->eval ? &nnpkg::kNnfwAdapter : &nnpkg::kPythonAdapter;
  step.nnfw_eval = spec->eval;
  step.guard = spec->guard;
  step.flags = spec->flags;
  step.subgraph = spec->subgraph;
  step.label = spec->label;
  step.options.assign(spec->options, spec->options_size);
  const int32_t *inputs = spec->indices + spec->num_nodes, *outputs = inputs + spec->num_inputs;
  step.nodes.assign(spec->indices, inputs);
  step.input_indices.assign(inputs, outputs);
  step.output_indices.assign(outputs, outputs + spec->num_outputs);

  nnpkg_node &node = step.node;
  node.struct_size = sizeof node;
  node.host = &nnpkg::kHost;
  node.num_inputs = spec->num_inputs;
  node.num_outputs = spec->num_outputs;
  node.options = reinterpret_cast<const uint8_t *>(step.options.data());
  node.options_size = step.options.size();
  node.version = spec->version;
  node.threads = std::max(bridge->threads, 1);
  if (bridge->current) *bridge->current = step.id + 1;
  const bool created = !step.op->create || step.Call(step.op->create) == NNPKG_OK;
  if (bridge->current) *bridge->current = 0;
  return created ? &node : nullptr;
}

void *nnb_delegate(Bridge *bridge) { return &bridge->delegate; }

int32_t nnb_reset(Bridge *bridge) {
  for (auto &step : bridge->steps)
    if (step->op->reset) NNPKG_TRY(step->Call(step->op->reset));
  return NNPKG_OK;
}

void nnb_forget_views(Bridge *bridge) {
  for (auto &step : bridge->steps)
    if (step->op == &nnpkg::kPythonAdapter) step->op->reset(&step->node);
}

const char *nnb_take_log() {
  static thread_local char taken[sizeof nnpkg::engine_log];
  std::strcpy(taken, nnpkg::engine_log);
  nnpkg::engine_log[0] = 0;
  return taken;
}

const char *nnb_take_failure(Bridge *bridge, int32_t *step) {
  if (!bridge->failed) return nullptr;
  bridge->failed = false;
  *step = bridge->failed_step;
  return bridge->failure;
}

void nnb_tensor(Bridge *bridge, int32_t subgraph, int32_t index, nnpkg_tensor *result) {
  const engine::Tensor &tensor = bridge->subgraphs[subgraph].context->tensors[index];
  result->data = tensor.data;
  result->bytes = tensor.bytes;
  result->dims = tensor.dims->begin();
  result->rank = tensor.dims->size;
  result->dtype = engine::FileType(tensor.type);
}

int32_t nnb_in_arena(Bridge *bridge, int32_t subgraph, int32_t index) {
  return bridge->subgraphs[subgraph].context->tensors[index].allocation == engine::kArena;
}

int32_t nnb_is_static(Bridge *bridge, int32_t subgraph) {
  const engine::Context &context = *bridge->subgraphs[subgraph].context;
  return std::none_of(context.tensors, context.tensors + context.num_tensors,
                      [](const engine::Tensor &each) { return each.allocation == engine::kHeap; });
}

void nnb_survey(Bridge *bridge, void *delegate) {
  bridge->surveyed = static_cast<engine::Delegate *>(delegate);
}

const int32_t *nnb_surveyed(Bridge *bridge, int32_t subgraph, size_t *count) {
  const auto &nodes = bridge->subgraphs[subgraph].surveyed;
  *count = nodes.size();
  return nodes.data();
}

void nnb_observe(Bridge *bridge, int32_t timed, int32_t *current, int32_t poison) {
  bridge->timed = timed;
  bridge->current = current;
  bridge->poison = poison;
  bridge->observed = timed || current || poison >= 0;
}

const nnb_event *nnb_take_events(Bridge *bridge, size_t *count) {
  bridge->taken_events.swap(bridge->events);
  bridge->events.clear();
  *count = bridge->taken_events.size();
  return bridge->taken_events.data();
}
