// What must hold before the engine sees a model: the rules of nnpkg/spec/model_checks/.
#include "core.h"
#include "model.h"
#include "text.h"

namespace nnpkg::capi {
namespace {

constexpr size_t kMaxRank = 64, kMaxCallDepth = 256;
constexpr double kMaxElements = 0x1p40;

template <typename... Parts>
[[noreturn]] void Unsound(const Parts &...parts) {
  Refuse(parts..., ". Export the model again.");
}

bool IsCompiled(const OpCode &code) {
  return std::any_of(std::begin(kCompiledOps), std::end(kCompiledOps),
                     [&](const CompiledOp &op) { return code.name == op.name; });
}

bool Has(const std::vector<int32_t> &list, int32_t index) {
  return std::count(list.begin(), list.end(), index);
}

class GraphChecker {
 public:
  GraphChecker(const Model &model, size_t number)
      : model_(model),
        number_(number),
        graph_(model.graphs[number]),
        uses_(graph_.tensors.size()) {}

  void CheckIndices() {
    for (int32_t index : graph_.inputs) Use(index).is_input = true;
    for (int32_t index : graph_.outputs) Use(index).is_output = Use(index).is_read = true;
    for (size_t at = 0; at < graph_.nodes.size(); ++at) {
      const Operator &node = graph_.nodes[at];
      const OpCode &code = model_.Code(node);
      for (int32_t index : node.inputs)
        if (index != -1) Use(index).is_read = true, Use(index).is_at_kernel |= code.is_custom;
      for (int32_t index : node.outputs) {
        Use(index).writer = at, ++Use(index).writes;
        Use(index).is_from_kernel |= code.is_custom;
      }
      if (code.name == "LSTM" || code.name == "UNIDIRECTIONAL_SEQUENCE_LSTM")
        for (int32_t index : node.intermediates) Use(index);
      for (size_t callee : node.callees)
        if (callee >= model_.graphs.size())
          Unsound(Node(at), " calls a subgraph that is not there");
    }
  }

  void CheckTensors() const {
    for (size_t index = 0; index < uses_.size(); ++index) {
      CheckShapeAndData(index);
      CheckQuantization(index);
    }
  }

  void CheckNodes(const std::vector<GraphChecker> &all) const {
    for (size_t at = 0; at < graph_.nodes.size(); ++at) {
      CheckOperands(at, all);
      if (!IsCompiled(model_.Code(graph_.nodes[at]))) CheckOrder(at);  // Those share scratch.
    }
    for (int32_t index : graph_.outputs)
      if (graph_.can_run && !uses_[index].writes && !NeedsNoWriter(index))
        Unsound("nothing writes the output ", Name(index));
  }

 private:
  struct Uses {
    bool is_input, is_output, is_read, is_at_kernel, is_from_kernel;
    size_t writer, writes;
  };

  Uses &Use(int32_t index) {
    if (static_cast<size_t>(index) >= uses_.size())
      Unsound("subgraph ", number_, " names tensor ", index, ", which does not exist");
    return uses_[index];
  }

  std::string Node(size_t at) const { return model_.Label(number_, at); }
  std::string Name(size_t index) const {
    return Text("tensor ", index, number_ ? Text(" of subgraph ", number_) : "", " '",
                graph_.tensors[index].name.substr(0, 100), "'");
  }

  bool NeedsNoWriter(size_t index) const {
    const Tensor &tensor = graph_.tensors[index];
    return uses_[index].is_input || tensor.data.size || tensor.is_variable ||
           (!uses_[index].writes && Has(tensor.shape, 0));
  }

  void CheckShapeAndData(size_t index) const {
    const Tensor &tensor = graph_.tensors[index];
    const Uses &uses = uses_[index];
    const Shape &shape = tensor.shape;
    const double count = ElementCount(shape);
    const int bits = kDtypes[tensor.dtype].bits;
    const bool overflows =
        !(count < 0x1p60) || std::any_of(shape.begin(), shape.end(), [](int n) { return n < 0; });
    // A builtin op shapes its outputs anew, and so does any op that makes strings.
    const bool is_relied_on =
        uses.is_input || tensor.data.size || tensor.is_variable || (uses.is_from_kernel && bits);
    if (((overflows || count >= kMaxElements || shape.size() > kMaxRank) && is_relied_on) ||
        (overflows && bits))
      Unsound(Name(index), " has an impossible shape");
    const double needed = tensor.dtype == NNPKG_STRING ? 4 * count + 8 : count * bits / 8;
    if (tensor.data.size && !tensor.is_sparse && tensor.data.size < needed)
      Unsound(Name(index), " needs more than the ", tensor.data.size, " bytes of its buffer");
    if (tensor.data.size && (tensor.is_variable || uses.is_input))
      Unsound(Name(index), " is a constant, and also an input or a variable");
    if (tensor.is_external && uses.is_read)
      Refuse(Name(index), " keeps its data in another file. Export it with its weights inside.");
  }

  void CheckQuantization(size_t index) const {
    const Tensor &tensor = graph_.tensors[index];
    const size_t scales = tensor.scales.size(), zeros = tensor.zero_points.size();
    const size_t rank = tensor.shape.size(), axis = rank > 1 ? tensor.axis : 0;
    const bool fits_axis = axis < rank && static_cast<size_t>(tensor.shape[axis]) == scales;
    if (!scales || (zeros == scales && (scales == 1 || fits_axis))) return;
    // The engine does not count the scales of some. A custom kernel or the app would rely on them.
    const Uses &uses = uses_[index];
    if (uses.is_input || uses.is_output || uses.is_at_kernel || uses.is_from_kernel ||
        !(tensor.is_blockwise || (!rank && zeros == scales)))
      Unsound(Name(index), " has ", scales, " scales and ", zeros, " zero points for axis ",
              tensor.axis, " of the shape ", tensor.shape);
  }

  bool NeedsInput(const Operator &node, int slot, const std::vector<GraphChecker> &all) const {
    const std::string_view op = model_.Code(node).builtin->name;
    // An LSTM may do without its input gate, but not with half of it.
    if (EndsWith(op, "LSTM") && (slot == 12 || (slot == 29 && StartsWith(op, "BI"))))
      return node.inputs[slot - 11] >= 0;
    if (op != "IF" && op != "STABLEHLO_CASE" && op != "STABLEHLO_COMPOSITE")
      return slot < model_.Code(node).builtin->first_optional;
    const size_t argument = slot - (op != "STABLEHLO_COMPOSITE");
    return argument == SIZE_MAX ||
           std::any_of(node.callees.begin(), node.callees.end(), [&](int32_t callee) {
             const std::vector<int32_t> &inputs = all[callee].graph_.inputs;
             return argument >= inputs.size() || all[callee].uses_[inputs[argument]].is_read;
           });
  }

  void CheckOperands(size_t at, const std::vector<GraphChecker> &all) const {
    const Operator &node = graph_.nodes[at];
    const OpCode &code = model_.Code(node);
    const int inputs = node.inputs.size(), outputs = node.outputs.size();
    if (code.name.empty() || code.name.size() > 1024) Unsound(Node(at), " has no usable name");
    if (inputs < code.builtin->least_inputs)
      Unsound(Node(at), " needs at least ", code.builtin->least_inputs, " inputs");
    if (outputs < code.builtin->least_outputs) Unsound(Node(at), " has no outputs");
    for (int slot = 0; slot < inputs; ++slot)
      if (node.inputs[slot] < 0 && NeedsInput(node, slot, all))
        Unsound(Node(at), " omits input ", slot, ", which it needs");
    for (int32_t value : node.must_be_positive) {
      if (value <= 0 && graph_.can_run)
        Unsound(Node(at), " has a stride, size or count that is not positive");
      if (value > 0 && value != outputs && code.name == "SPLIT")
        Unsound(Node(at), " has ", outputs, " outputs for ", value, " parts");
    }
  }

  void CheckOrder(size_t at) const {
    const Operator &node = graph_.nodes[at];
    for (int32_t index : node.outputs) {
      const Tensor &tensor = graph_.tensors[index];
      const bool is_filled = uses_[index].is_input || tensor.data.size;
      if (uses_[index].writes + is_filled > 1 && !tensor.is_variable)
        Unsound(Node(at), " writes ", Name(index), ", which has a value from elsewhere");
    }
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      const int32_t index = node.inputs[slot];
      if (index < 0 || NeedsNoWriter(index)) continue;
      if (uses_[index].writes && uses_[index].writer >= at)
        Unsound(Node(at), " reads ", Name(index), ", which is written only later");
      // RESHAPE takes the shape from its options, unless its second input is a vector.
      const bool is_ignored = slot == 1 && model_.Code(node).name == "RESHAPE" &&
                              graph_.tensors[index].shape.size() != 1;
      if (!uses_[index].writes && !is_ignored && graph_.can_run)
        Unsound(Node(at), " reads ", Name(index), ", which nothing writes");
    }
  }

  const Model &model_;
  size_t number_;
  const Graph &graph_;
  std::vector<Uses> uses_;
};

// The engine prepares both branches of an IF, so even a recursion that would end never does.
void MarkRunnable(Model &model, int32_t number, std::vector<int32_t> &callers) {
  if (Has(callers, number) || callers.size() > kMaxCallDepth)
    Refuse("subgraph ", number, " calls itself, or is nested too deeply for the engine. ",
           "Write it as a loop, and export the model again.");
  Graph &graph = model.graphs[number];
  if (graph.can_run) return;
  graph.can_run = true;
  callers.push_back(number);
  for (const Operator &node : graph.nodes)
    for (int32_t callee : node.callees) MarkRunnable(model, callee, callers);
  callers.pop_back();
}

}  // namespace

void CheckModel(Model &model) {
  if (model.graphs.empty()) Unsound("it has no subgraphs");
  if (!model.graphs[0].is_offered) Refuse("its main subgraph is named VALIDATION:. Rename it.");
  std::vector<GraphChecker> checkers;
  for (size_t number = 0; number < model.graphs.size(); ++number)
    checkers.emplace_back(model, number).CheckIndices();
  std::vector<int32_t> callers;
  MarkRunnable(model, 0, callers);
  for (const GraphChecker &checker : checkers) {
    checker.CheckTensors();
    checker.CheckNodes(checkers);
  }
}

}  // namespace nnpkg::capi
