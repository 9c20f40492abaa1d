// One kernel's life: prepare, eval, and the host functions that it may call.
#include <sys/mman.h>

#include <algorithm>
#include <climits>
#include <exception>

#include "bridge.h"

namespace nnpkg {
namespace {

constexpr size_t kMaxElements = size_t{1} << 48, kHugePage = 2 << 20;

size_t Bits(int dtype) {
  constexpr uint8_t kBits[] = {32, 16, 32, 8,  64, 0, 8,  16, 64, 8, 64, 128,
                               64, 0,  0,  32, 16, 4, 16, 2,  4,  8, 8};
  return dtype >= 0 && static_cast<size_t>(dtype) < sizeof kBits ? kBits[dtype] : 0;
}

Value *Output(Step &step, int32_t index) {
  if (step.phase != Step::kIdle && index >= 0 && index < step.node.num_outputs)
    return step.outputs[index];
  step.Fail("there is no output " + std::to_string(index) + " to set here");
  return nullptr;
}

nnpkg_status HostFail(nnpkg_node *node, const char *message) {
  return Step::Of(node).Fail(message ? message : "");
}

nnpkg_status SetShape(nnpkg_node *node, int32_t index, int32_t rank, const int32_t *dims) {
  Step &step = Step::Of(node);
  Value *output = Output(step, index);
  if (!output) return NNPKG_ERROR;
  if (rank < 0 || (rank && !dims)) return step.Fail("it set a shape with no dimensions given");
  const bool running = step.phase == Step::kEvaluating;
  if (running && !output->dynamic) {
    if (std::equal(dims, dims + rank, output->dims.begin(), output->dims.end())) return NNPKG_OK;
    return step.Fail("it reshaped output " + std::to_string(index) +
                     " in eval; call nnpkg_set_dynamic for it in prepare");
  }
  if (!output->SetDims(dims, rank))
    return step.Fail("it gave output " + std::to_string(index) + " the impossible shape " +
                     Format(Dims(dims, dims + rank)));
  // A string output is complete only once it has its strings.
  output->shaped = !running || output->tensor.dtype != NNPKG_STRING;
  return running ? step.Allocate(*output) : NNPKG_OK;
}

nnpkg_status SetDynamic(nnpkg_node *node, int32_t index) {
  Step &step = Step::Of(node);
  if (step.phase != Step::kPreparing) return step.Fail("nnpkg_set_dynamic belongs in prepare");
  Value *output = Output(step, index);
  if (!output) return NNPKG_ERROR;
  output->dynamic = true;
  return NNPKG_OK;
}

nnpkg_status SetStrings(nnpkg_node *node, int32_t index, const nnpkg_string *strings) {
  Step &step = Step::Of(node);
  Value *output = Output(step, index);
  if (!output) return NNPKG_ERROR;
  nnpkg_tensor &tensor = output->tensor;
  if (step.phase != Step::kEvaluating || tensor.dtype != NNPKG_STRING)
    return step.Fail("nnpkg_set_strings belongs in eval, on a string output");
  if (tensor.count && !strings) return step.Fail("it gave nnpkg_set_strings no strings");
  const size_t header = 4 * (tensor.count + 2);
  size_t bytes = header;
  for (size_t i = 0; i < tensor.count && bytes <= INT_MAX; ++i)
    bytes += std::min<size_t>(strings[i].size, INT_MAX);
  if (bytes > INT_MAX) return step.Fail("a string tensor holds at most 2 GiB");
  tensor.bytes = bytes;
  NNPKG_TRY(step.Allocate(*output));
  if (!output->internal) {
    // The engine's resize leaves a string tensor's memory to its writer.
    engine::Tensor &target = step.context()->tensors[output->index];
    tensor.data = std::realloc(target.data, bytes + kPadding);
    if (!tensor.data) return step.Fail("out of memory");
    target.data = tensor.data;
    target.bytes = bytes;
  }
  auto *offsets = static_cast<int32_t *>(tensor.data);
  offsets[0] = static_cast<int32_t>(tensor.count);
  offsets[1] = static_cast<int32_t>(header);
  for (size_t i = 0; i < tensor.count; ++i) {
    std::copy_n(strings[i].data, strings[i].size,
                static_cast<char *>(tensor.data) + offsets[i + 1]);
    offsets[i + 2] = offsets[i + 1] + static_cast<int32_t>(strings[i].size);
  }
  output->shaped = true;
  return NNPKG_OK;
}

nnpkg_status RequestScratch(nnpkg_node *node, size_t bytes) {
  Step &step = Step::Of(node);
  if (step.phase != Step::kPreparing) return step.Fail("nnpkg_request_scratch belongs in prepare");
  step.scratch_bytes = bytes;
  if (step.bridge->scratch.Reserve(bytes)) return NNPKG_OK;
  return step.Fail("out of memory for " + std::to_string(bytes) + " bytes of scratch");
}

// A kernel may be C, whose frames an exception must not pass.
template <auto function, typename... Arguments>
nnpkg_status ForKernel(nnpkg_node *node, Arguments... arguments) {
  return Catching([&] { return function(node, arguments...); },
                  [&](const char *message) { return Step::Of(node).Fail(message); });
}

// The input whose change of shape makes the model's shape for an output stale, or -1.
int StaleBecauseOf(const Step &step, const Declared &output) {
  const bool free = std::count(output.signature.begin(), output.signature.end(), -1);
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const Declared &was = step.declared_inputs[i];
    if (!step.inputs[i] || step.inputs[i]->dims == was.shape) continue;
    const Dims &now = step.inputs[i]->dims;
    if (free || now.size() != was.shape.size() || now.size() != was.signature.size()) return i;
    for (size_t axis = 0; axis < now.size(); ++axis) {
      // Not every writer marks an output's free dimensions, so a like size is suspect.
      const bool follows = axis < output.shape.size() && output.shape[axis] == was.shape[axis];
      if (now[axis] != was.shape[axis] && (was.signature[axis] != -1 || follows)) return i;
    }
  }
  return -1;
}

}  // namespace

const nnpkg_host kHost = {sizeof(nnpkg_host),    HostFail,
                          ForKernel<SetShape>,   ForKernel<SetDynamic>,
                          ForKernel<SetStrings>, ForKernel<RequestScratch>};

bool Buffer::Reserve(size_t bytes) {
  if (data_ && bytes <= capacity_) return true;
  void *memory = nullptr;
  const bool huge = bytes >= kHugePage;
  if (bytes > SIZE_MAX / 2 || posix_memalign(&memory, huge ? kHugePage : 64, bytes + kPadding))
    return false;
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);  // Only advice: failure changes nothing.
  data_.reset(memory);
  capacity_ = bytes;
  return true;
}

bool Value::SetDims(const int32_t *values, int rank) {
  if (revision && std::equal(values, values + rank, dims.begin(), dims.end())) return true;
  size_t count = 1;
  for (int i = 0; i < rank; ++i)
    if (values[i] < 0 || __builtin_mul_overflow(count, values[i], &count) || count > kMaxElements)
      return false;
  dims = Dims(values, values + rank);  // `values` may point into dims.
  ++revision;
  tensor.dims = dims.data();
  tensor.rank = rank;
  tensor.count = count;
  tensor.bytes = (count * Bits(tensor.dtype) + 7) / 8;
  return true;
}

engine::Context *Step::context() const { return bridge->subgraphs[subgraph].context; }

nnpkg_status Step::Fail(std::string_view message) {
  bridge->Fail(id, message);
  return NNPKG_ERROR;
}

nnpkg_status Step::Call(nnpkg_status (*function)(nnpkg_node *)) {
  struct Frame {
    nnpkg_status (*function)(nnpkg_node *);
    nnpkg_node *node;
    nnpkg_status status;
  } frame{function, &node, NNPKG_ERROR};
  bridge->failed = false;
  auto call = [&]() -> nnpkg_status {
    if (!guard) return function(&node);
    char message[512];
    auto body = [](void *argument) {
      auto &inner = *static_cast<Frame *>(argument);
      inner.status = inner.function(inner.node);
    };
    return guard(body, &frame, message, sizeof message) ? Fail(message) : frame.status;
  };
  const nnpkg_status status = Catching(call, [&](const char *message) { return Fail(message); });
  // A refused host call counts even if the kernel ignored its status.
  if (status == NNPKG_OK && !bridge->failed) return NNPKG_OK;
  return Fail("it returned an error without a message");
}

uint64_t Step::InputRevision() const {
  uint64_t sum = 0;
  for (const Value *input : inputs) sum += input ? input->revision : 0;
  return sum;
}

nnpkg_status Step::Prepare() {
  prepared = has_dynamic = false;
  scratch_bytes = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Dims &shape = declared_outputs[i].shape;
    outputs[i]->SetDims(shape.data(), shape.size());
    outputs[i]->shaped = false;
    outputs[i]->dynamic = outputs[i]->tensor.dtype == NNPKG_STRING;
    outputs[i]->tensor.data = nullptr;
  }
  phase = kPreparing;
  bridge->failed = false;
  const bool ok = (!(flags & NNB_PYTHON_PREPARE) || CallPython(NNB_PREPARE) == NNPKG_OK) &&
                  (!op->prepare || Call(op->prepare) == NNPKG_OK);
  phase = kIdle;
  if (!ok) return NNPKG_ERROR;
  for (size_t i = 0; i < outputs.size(); ++i) {
    Value &output = *outputs[i];
    const int culprit =
        output.shaped || output.dynamic ? -1 : StaleBecauseOf(*this, declared_outputs[i]);
    if (culprit >= 0 && !(flags & NNB_MAY_BE_DYNAMIC))
      return Fail("input " + std::to_string(culprit) + " is now " + Format(inputs[culprit]->dims) +
                  " where the model has " + Format(declared_inputs[culprit].shape) +
                  ", so the shape of output " + std::to_string(i) +
                  " is unknown; attach a shape function to the kernel, or set shapes in prepare");
    output.dynamic |= culprit >= 0;
    has_dynamic |= output.dynamic;
  }
  prepared = true;
  prepared_revision = InputRevision();
  return NNPKG_OK;
}

nnpkg_status Step::Eval() { return EvalWith(bridge->scratch.data()); }

nnpkg_status Step::EvalWith(void *scratch) {
  node.scratch = scratch;
  if (has_dynamic)
    for (Value *output : outputs)
      if (output->dynamic) {
        output->shaped = false;
        output->tensor.data = nullptr;
      }
  phase = kEvaluating;
  const nnpkg_status status = Call(op->eval);
  phase = kIdle;
  if (has_dynamic && status == NNPKG_OK)
    for (size_t i = 0; i < outputs.size(); ++i)
      if (outputs[i]->dynamic && !outputs[i]->shaped)
        return Fail("output " + std::to_string(i) + " is dynamic, and eval did not set its " +
                    (outputs[i]->tensor.dtype == NNPKG_STRING ? "strings" : "shape"));
  return status;
}

nnpkg_status Step::Allocate(Value &output) {
  if (output.internal) {
    if (!output.own.Reserve(output.tensor.bytes))
      return Fail("out of memory for an output of shape " + Format(output.dims));
    output.tensor.data = output.own.data();
    return NNPKG_OK;
  }
  engine::Context *engine = context();
  engine::Tensor &target = engine->tensors[output.index];
  const bool same = target.dims && std::equal(target.dims->begin(), target.dims->end(),
                                              output.dims.begin(), output.dims.end());
  const bool lacks_memory = target.allocation == engine::kHeap && !target.data;
  if ((!same || lacks_memory) && engine->resize(engine, &target, NewArray(output.dims)))
    return Fail("the engine cannot hold an output of shape " + Format(output.dims));
  output.tensor.data = target.data;
  if (target.allocation == engine::kHeap && !target.data && output.tensor.bytes &&
      output.tensor.dtype != NNPKG_STRING)
    return Fail("out of memory for an output of shape " + Format(output.dims));
  return NNPKG_OK;
}

}  // namespace nnpkg
