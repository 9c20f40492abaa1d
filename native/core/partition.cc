// A run of steps that the engine treats as one node.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "delegate.h"

namespace nnpkg {
namespace {

class Partition {
 public:
  Partition(engine::Context *context, const engine::DelegateParams &params)
      : delegate_(*static_cast<Delegate *>(params.delegate->data)), context_(context) {
    for (int node : *params.nodes)
      if (Step *step = delegate_.claiming[node]; step->nodes.back() == node) steps_.push_back(step);
    std::sort(steps_.begin(), steps_.end(), [](Step *a, Step *b) { return a->id < b->id; });
    const std::unordered_set<int> leaving(params.outputs->begin(), params.outputs->end());
    for (Step *step : steps_) Bind(*step, leaving);
    ++delegate_.references;
  }

  ~Partition() { delegate_.Release(); }

  Delegate &delegate() { return delegate_; }

  engine::Status Prepare() {
    for (Value *input : inputs_) Refresh(*input, false);
    for (Step *step : steps_) {
      step->prepared = false;
      step->late = std::any_of(step->inputs.begin(), step->inputs.end(),
                               [](Value *input) { return input && input->late; });
      if (!step->late && PrepareStep(*step)) return delegate_.Report(context_);
      for (Value *output : step->outputs) {
        output->late = (step->late || output->dynamic) && !HoldsObject(output->tensor.dtype);
        if (output->internal) continue;
        if (output->late) MakeDynamic(context_->tensors[output->index]);
        if (!output->late && step->Allocate(*output)) return delegate_.Report(context_);
      }
    }
    return Place() ? engine::kOk : delegate_.Report(context_);
  }

  engine::Status Invoke() {
    for (Value *input : inputs_) Refresh(*input, true);
    // The arena may have moved, and a loop may have taken an output's memory away.
    for (auto [step, output] : outputs_)
      if (!output->late && step->Allocate(*output)) return delegate_.Report(context_);
    bool ok = true;
    for (Step *step : steps_) {
      delegate_.Hold(step->lock);
      ok = !(step->late && CatchUp(*step)) &&
           !(delegate_.observed ? Observe(*step, &Step::Eval) : step->Eval());
      if (!ok) break;
    }
    delegate_.Hold(nullptr);
    if (ok) return engine::kOk;
    for (auto [step, output] : outputs_)
      if (output->late) ForgetShape(context_, output->index);
    return delegate_.Report(context_);
  }

 private:
  nnpkg_status PrepareStep(Step &step) {
    return delegate_.observed ? Observe(step, &Step::Prepare) : step.Prepare();
  }

  nnpkg_status CatchUp(Step &step) {
    if (!step.prepared || step.prepared_revision != step.InputRevision())
      NNPKG_TRY(PrepareStep(step));
    for (Value *output : step.outputs)
      if (!output->dynamic) NNPKG_TRY(step.Allocate(*output));
    return NNPKG_OK;
  }

  void Bind(Step &step, const std::unordered_set<int> &leaving) {
    step.inputs.clear();
    step.outputs.clear();
    step.tensors.clear();
    for (int index : step.input_indices) {
      const bool known = index < 0 || values_.count(index);
      Value *input = index < 0 ? nullptr : &Find(index);
      if (!known) inputs_.push_back(input);
      step.inputs.push_back(input);
      step.tensors.push_back(input ? &input->tensor : nullptr);
    }
    for (int index : step.output_indices) {
      Value &output = Find(index);
      output.internal = !leaving.count(index) && !(output.tensor.flags & NNPKG_VARIABLE);
      if (!output.internal) outputs_.emplace_back(&step, &output);
      step.outputs.push_back(&output);
      step.tensors.push_back(&output.tensor);
    }
    step.node.inputs = step.tensors.data();
    step.node.outputs = step.tensors.data() + step.inputs.size();
  }

  Value &Find(int index) {
    auto [entry, added] = values_.try_emplace(index);
    Value &value = entry->second;
    if (!added) return value;
    const engine::Tensor &source = context_->tensors[index];
    nnpkg_tensor &tensor = value.tensor;
    value.index = index;
    tensor.struct_size = sizeof tensor;
    tensor.dtype = engine::FileType(source.type);
    tensor.flags = source.is_variable ? NNPKG_VARIABLE : 0;
    const engine::Affine *affine =
        source.quantization_kind == engine::kAffine ? source.quantization : nullptr;
    if (affine && affine->scale && affine->scale->size && affine->zero_point) {
      // The engine may hold one zero point for all the scales.
      value.zero_points.assign(affine->zero_point->begin(), affine->zero_point->end());
      value.zero_points.resize(affine->scale->size,
                               value.zero_points.empty() ? 0 : int32_t{value.zero_points[0]});
      tensor.num_scales = affine->scale->size;
      tensor.scales = affine->scale->begin();
      tensor.zero_points = value.zero_points.data();
      tensor.quantized_axis = affine->axis;
    }
    return value;
  }

  void Refresh(Value &value, bool running) {
    const engine::Tensor &source = context_->tensors[value.index];
    // A persistent constant is computed again after a resize, and so is prepare.
    const bool constant =
        source.allocation == engine::kConstant || source.allocation == engine::kPersistentConstant;
    value.SetDims(source.dims->begin(), source.dims->size);
    value.tensor.flags = (value.tensor.flags & NNPKG_VARIABLE) | (constant ? NNPKG_CONSTANT : 0);
    value.tensor.data = running || constant ? source.data : nullptr;
    if (value.tensor.dtype == NNPKG_STRING)
      value.tensor.bytes = value.tensor.data ? source.bytes : 0;
    if (HoldsObject(value.tensor.dtype)) value.tensor.data = running ? ObjectIn(source) : nullptr;
  }

  // Gives internal values memory, which passes on once their last reader has run.
  bool Place() {
    std::unordered_map<Value *, Step *> last_use;
    for (Step *step : steps_) {
      for (Value *value : step->inputs) last_use[value] = step;
      for (Value *value : step->outputs) last_use[value] = step;
    }
    std::unordered_map<Value *, size_t> slot_of;
    std::vector<size_t> vacant, sizes;
    for (Step *step : steps_) {
      for (Value *value : step->outputs) {
        if (!value->internal || value->late || HoldsObject(value->tensor.dtype)) continue;
        if (vacant.empty()) {
          vacant.push_back(sizes.size());
          sizes.push_back(0);
        }
        const size_t slot = slot_of[value] = vacant.back();
        vacant.pop_back();
        sizes[slot] = std::max(sizes[slot], value->tensor.bytes);
      }
      for (const auto *values : {&step->inputs, &step->outputs})
        for (Value *value : *values)
          if (slot_of.count(value) && last_use[value] == step) {
            vacant.push_back(slot_of[value]);
            last_use[value] = nullptr;
          }
    }
    slots_.resize(sizes.size());
    for (size_t slot = 0; slot < sizes.size(); ++slot)
      if (!slots_[slot].Reserve(sizes[slot])) {
        delegate_.Fail(-1,
                       "out of memory for a tensor of " + std::to_string(sizes[slot]) + " bytes");
        return false;
      }
    for (auto [value, slot] : slot_of) value->tensor.data = slots_[slot].data();
    return true;
  }

  Delegate &delegate_;
  engine::Context *context_;
  std::vector<Step *> steps_;
  std::unordered_map<int, Value> values_;
  std::vector<Value *> inputs_;
  std::vector<std::pair<Step *, Value *>> outputs_;
  std::vector<Buffer> slots_;
};

template <engine::Status (Partition::*action)()>
engine::Status Forward(engine::Context *context, engine::Node *node) {
  auto *partition = static_cast<Partition *>(node->user_data);
  if (!partition) {
    context->report(context, "nnpkg: out of memory");
    return engine::kError;
  }
  return ForEngine(partition->delegate(), context, [&] { return (partition->*action)(); });
}

}  // namespace

const engine::Registration kPartition = {
    [](engine::Context *context, const char *params, size_t) -> void * {
      const auto &given = *reinterpret_cast<const engine::DelegateParams *>(params);
      return Catching([&]() -> void * { return new Partition(context, given); },
                      [](const char *) -> void * { return nullptr; });
    },
    [](engine::Context *, void *partition) { delete static_cast<Partition *>(partition); },
    Forward<&Partition::Prepare>,
    Forward<&Partition::Invoke>,
    nullptr,
    engine::kDelegateCode,
    "nnpkg",
    1,
    {},
    0};

}  // namespace nnpkg
