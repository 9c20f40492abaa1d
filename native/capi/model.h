// What the C library reads of a .tflite or .circle model.
#pragma once

#include <algorithm>
#include <memory>

#include "flatbuffer.h"
#include "system.h"

namespace nnpkg::capi {

struct Builtin {
  const char *name;
  int first_optional, least_inputs, least_outputs;
  int options_tag, positive_slots;  // The options that must be above 0, as a mask.
  struct {
    int options_union, tag, slots;  // The options that name subgraphs, as a mask.
    bool is_list;
  } calls;
};

struct Dtype {
  const char *name;
  int bits;
};

struct CompiledOp {
  const char *name, *hardware, *compiler;
};

struct Arch {
  const char *alias, *name;
};

#include "tables.inc"  // From write_tables.py.

struct Tensor {
  uint64_t table;  // Where it lies in the file.
  std::string name;
  int dtype;
  Shape shape, signature;  // The second has -1 for a free dimension.
  Span data;               // Not empty for a constant.
  bool has_rank;           // Or else the model leaves even that open.
  bool is_variable, is_sparse, is_external, is_blockwise;
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  int32_t axis;
};

struct Operator {
  uint64_t table;
  uint32_t code;  // A position in Model::codes.
  std::vector<int32_t> inputs, outputs, intermediates;
  std::vector<int32_t> callees;           // In the order of its options.
  std::vector<int32_t> must_be_positive;  // The values of such options.
  Span custom_options;
};

struct OpCode {
  uint64_t table;
  const Builtin *builtin;
  std::string name;  // A builtin's or a custom op's.
  bool is_custom;
  int32_t version;
};

struct Graph {
  uint64_t table;
  std::vector<Tensor> tensors;
  std::vector<Operator> nodes;
  std::vector<int32_t> inputs, outputs;
  bool is_offered;       // Whether the engine lets delegates see it.
  bool can_run = false;  // Whether the main graph reaches it.
};

struct Model {
  // Refuses a file that the engine would crash on, or would answer wrongly for.
  Model(const std::string &path, std::string place);

  const OpCode &Code(const Operator &node) const { return codes[node.code]; }
  std::string_view Options(const Operator &node) const {
    return file.bytes().substr(node.custom_options.at, node.custom_options.size);
  }
  std::string Label(size_t graph, size_t node) const;  // As in "ADD (node 3 of subgraph 1)".

  std::string place;
  File file;
  bool is_circle = false;
  std::vector<OpCode> codes;
  std::vector<Graph> graphs;
  // The names that signatures give to the main graph's tensors.
  std::multimap<std::string, int32_t> input_names, output_names;
  // Models over 2 GB keep bulk data at a distance from the file's start: its field, and its value.
  std::map<uint64_t, uint64_t> distances;
};

void CheckModel(Model &);  // It also sets `can_run`.

inline bool IsKnown(const Shape &shape) { return !std::count(shape.begin(), shape.end(), -1); }

inline double ElementCount(const Shape &shape) {
  double count = 1;
  for (int32_t size : shape) count *= size;
  return count;
}

}  // namespace nnpkg::capi
