#include "model.h"

#include "text.h"

namespace nnpkg::capi {
namespace {

constexpr const char *kNewer = ". It needs a newer engine; export it with an older converter.";

[[noreturn]] void CircleOnly(const std::string &what) {
  Refuse("it uses ", what,
         ", which TFLite lacks. Run it on onert, or use the .tflite model that it came from.");
}

class Reader {
 public:
  explicit Reader(Model &model) : model_(model), budget_(model.file.bytes().size() + (64 << 20)) {}

  void Read() {
    const std::string_view bytes = model_.file.bytes();
    const std::string_view identifier = bytes.substr(std::min<size_t>(4, bytes.size()), 4);
    model_.is_circle = identifier == "CIR0";
    if (identifier != "TFL3" && !model_.is_circle)
      Refuse(StartsWith(bytes, "PK") ? "it is a zip. Unpack it, or run `nnpkg deploy` on it."
             : StartsWith(bytes, "version https:")
                 ? "it is a Git LFS pointer. Run `git lfs pull`."
                 : "it is not a TFLite or circle model. Check the file.");
    const Table root = Table::Root(bytes);
    if (const auto version = root.Scalar<uint32_t>(0); version != 3 && !model_.is_circle)
      Refuse("its schema version is ", version, ", not 3. Export the model again.");
    for (const Table &table : Children(root, 4)) buffers_.push_back(Bulk(table, 0, 1));
    for (const Table &table : Children(root, 1)) model_.codes.push_back(ReadCode(table));
    for (const Table &table : Children(root, 2)) model_.graphs.push_back(ReadGraph(table));
    // Older writers never say whether a tensor without a shape is a scalar.
    if (!states_ranks_ && (has_shapes_ || !root.Field(6)))
      for (Graph &graph : model_.graphs)
        for (Tensor &tensor : graph.tensors) tensor.has_rank = true;
    for (const Table &signature : Children(root, 7)) {
      if (signature.Scalar<uint32_t>(4)) continue;
      for (int side : {0, 1})
        for (const Table &entry : Children(signature, side))
          (side ? model_.output_names : model_.input_names)
              .emplace(String(entry, 0), entry.Scalar<int32_t>(1));
    }
  }

 private:
  // Tables may be shared, so a small file can stand for any amount of data.
  void Spend(uint64_t bytes) {
    if (bytes > budget_) Malformed("it repeats more of itself than any real model");
    budget_ -= bytes;
  }

  std::vector<Table> Children(const Table &table, int slot) {
    Spend(table.Vector(slot, 4).size * 8);
    return table.Children(slot);
  }

  template <typename T = int32_t>
  std::vector<T> Numbers(const Table &table, int slot) {
    Spend(table.Vector(slot, sizeof(T)).size);
    return table.Numbers<T>(slot);
  }

  std::string String(const Table &table, int slot) {
    const std::string_view text = table.String(slot).substr(0, 4096);
    Spend(text.size());
    return std::string(text);
  }

  Span Bulk(const Table &table, int slot, int distance_slot) {
    const auto distance = table.Scalar<uint64_t>(distance_slot);
    if (distance <= 1) return table.Vector(slot);  // 1 is the converter's placeholder.
    model_.distances[table.Field(distance_slot)] = distance;
    return table.Checked({distance, table.Scalar<uint64_t>(distance_slot + 1)});
  }

  OpCode ReadCode(const Table &table) {
    // Old files have only the byte, and new ones cap it at 127.
    const int byte = table.Scalar<int8_t>(0), wide = table.Scalar<int32_t>(3);
    const int stated = wide ? wide : byte, code = stated < 0 ? stated : std::max(byte, wide);
    if (static_cast<size_t>(code) >= std::size(kBuiltins)) {
      if (model_.is_circle) CircleOnly(Text("the op ", code));
      Refuse("it uses the unknown op ", code, kNewer);
    }
    const Builtin &builtin = kBuiltins[code];
    const bool is_custom = builtin.name == std::string_view("CUSTOM");
    return {table.at(), &builtin, is_custom ? String(table, 1) : builtin.name, is_custom,
            table.Scalar<int32_t>(2, 1)};
  }

  Graph ReadGraph(const Table &table) {
    if (model_.is_circle && table.Scalar<uint8_t>(5) == 1) CircleOnly("the channels-first format");
    Graph graph{table.at(),
                {},
                {},
                Numbers(table, 1),
                Numbers(table, 2),
                !StartsWith(table.String(4), "VALIDATION:")};
    for (const Table &each : Children(table, 0)) graph.tensors.push_back(ReadTensor(each));
    for (const Table &each : Children(table, 3)) graph.nodes.push_back(ReadOperator(each));
    return graph;
  }

  Tensor ReadTensor(const Table &table) {
    Tensor tensor{};
    tensor.table = table.at();
    tensor.name = String(table, 3);
    tensor.dtype = table.Scalar<int8_t>(1);
    if (static_cast<size_t>(tensor.dtype) >= std::size(kDtypes)) {
      if (model_.is_circle) CircleOnly(Text("the tensor type ", tensor.dtype));
      Refuse("tensor '", tensor.name, "' has the unknown type ", tensor.dtype, kNewer);
    }
    tensor.shape = Numbers(table, 0);
    tensor.signature = Numbers(table, 7);
    if (tensor.signature.size() != tensor.shape.size()) tensor.signature = tensor.shape;
    const auto buffer = table.Scalar<uint32_t>(2);
    if (buffer && buffer >= buffers_.size()) Malformed("a tensor names no buffer");
    if (buffer) tensor.data = buffers_[buffer];
    tensor.has_rank = !tensor.shape.empty() || table.Scalar<uint8_t>(8);
    states_ranks_ |= table.Scalar<uint8_t>(8);
    has_shapes_ |= !tensor.shape.empty();
    tensor.is_variable = table.Scalar<uint8_t>(5);
    tensor.is_sparse = table.Field(6);
    const Table quantization = table.Child(4);
    tensor.scales = Numbers<float>(quantization, 2);
    for (int64_t zero : Numbers<int64_t>(quantization, 3)) tensor.zero_points.push_back(zero);
    if (tensor.zero_points.size() == 1 && !tensor.scales.empty())  // It stands for all.
      tensor.zero_points.resize(tensor.scales.size(), int32_t{tensor.zero_points[0]});
    tensor.axis = quantization.Scalar<int32_t>(6);
    const int details = quantization.Scalar<uint8_t>(4);
    tensor.is_blockwise = details == 2;
    if (model_.is_circle && details >= 2) CircleOnly("MX or blockwise quantization");
    if (model_.is_circle && table.Scalar<uint8_t>(10)) CircleOnly("compressed tensors");
    tensor.is_external = !model_.is_circle && table.Scalar<uint32_t>(10);
    return tensor;
  }

  Operator ReadOperator(const Table &table) {
    Operator node{table.at(),
                  table.Scalar<uint32_t>(0),
                  Numbers(table, 1),
                  Numbers(table, 2),
                  Numbers(table, 8),
                  {},
                  {},
                  Bulk(table, 5, 9)};
    Spend(node.custom_options.size);
    if (node.code >= model_.codes.size()) Malformed("a node names no operator code");
    // The engine ignores the options of another op.
    auto options = [&](int which, int tag) {
      const int slot = which == 1 ? 3 : 11;
      return table.Scalar<uint8_t>(slot) == tag ? table.Child(slot + 1) : Table();
    };
    const Builtin &builtin = *model_.Code(node).builtin;
    for (int slot = 0; builtin.positive_slots >> slot; ++slot)
      if (builtin.positive_slots >> slot & 1)
        node.must_be_positive.push_back(options(1, builtin.options_tag).Scalar<int32_t>(slot));
    for (int slot = 0; builtin.calls.slots >> slot; ++slot) {
      if (!(builtin.calls.slots >> slot & 1)) continue;
      const Table own = options(builtin.calls.options_union, builtin.calls.tag);
      if (builtin.calls.is_list)
        node.callees = Numbers(own, slot);
      else
        node.callees.push_back(own.at() ? own.Scalar<int32_t>(slot) : -1);
    }
    constexpr int kFullyConnectedOptions = 8, kShuffledFloat = 127;
    if (model_.is_circle && options(1, kFullyConnectedOptions).Scalar<int8_t>(1) == kShuffledFloat)
      CircleOnly("the weights format SHUFFLED16x1FLOAT32");
    return node;
  }

  Model &model_;
  uint64_t budget_;
  std::vector<Span> buffers_;
  bool states_ranks_ = false, has_shapes_ = false;
};

}  // namespace

Model::Model(const std::string &path, std::string place) : place(std::move(place)), file(path) {
  Reader(*this).Read();
  CheckModel(*this);
}

std::string Model::Label(size_t graph, size_t node) const {
  return Text(Code(graphs[graph].nodes[node]).name, " (node ", node,
              graph ? Text(" of subgraph ", graph) : "", ")");
}

}  // namespace nnpkg::capi
