// Ragged tensors in variants, which is how they pass through a loop such as tf.map_fn's.
#include "lists/elements.h"

namespace tf {
namespace {

constexpr char kRaggedKind[] = "nnpkg.Ragged";

struct Ragged {
  std::vector<Shape> splits;
  ElementRef values;

  int64_t Items(size_t level) const {
    if (level < splits.size()) return splits[level].size() - 1;
    REQUIRE(!values->shape.empty(), "a ragged tensor's values must not be a scalar");
    return values->shape[0];
  }
};

// Null unless the object stands for a vector of variants.
const List *VectorIn(const nnpkg_object *object) {
  if (!object || strcmp(object->kind, kListKind)) return nullptr;
  const List *list = static_cast<const List *>(object->value);
  return list->is_vector ? list : nullptr;
}

const nnpkg_object *ObjectAt(const List &list, int64_t index) {
  const ElementRef element = index >= 0 && index < list.size() ? list.Get(index) : nullptr;
  return element ? element->object.get() : nullptr;
}

void WriteIndices(const Node &node, int output, const Shape &values) {
  const Tensor out = node.out(output);
  REQUIRE(out.dtype() == NNPKG_INT32 || out.dtype() == NNPKG_INT64,
          "its sizes must be int32 or int64");
  node.SetShape(output, {static_cast<int64_t>(values.size())});
  if (out.dtype() == NNPKG_INT32)
    std::copy(values.begin(), values.end(), out.data<int32_t>());
  else
    std::copy(values.begin(), values.end(), out.data<int64_t>());
}

struct ToVariant : Op {
  explicit ToVariant(const Node &node) : Op(node), batched(node.Bool("batched_input")) {}
  bool ShapesInRun(const Node &) const override { return true; }

  void Run(const Node &node) override {
    REQUIRE(node.num_inputs(), "it needs values");
    const Tensor values = node.in(node.num_inputs() - 1);
    std::vector<Shape> splits(node.num_inputs() - 1);
    REQUIRE(values.rank() || (splits.empty() && !batched), "values must not be a scalar");
    int64_t items = values.rank() ? values.dim(0) : 0;
    for (int level = splits.size() - 1; level >= 0; --level) {
      const Tensor given = node.in(level).OfRank(1, "row splits");
      REQUIRE(given.dtype() == NNPKG_INT32 || given.dtype() == NNPKG_INT64,
              "row splits must be int32 or int64");
      const Shape &own = splits[level] = given.Ints();
      REQUIRE(
          !own.empty() && !own[0] && own.back() == items && std::is_sorted(own.begin(), own.end()),
          "row splits must rise from 0 to the number of items");
      items = own.size() - 1;
    }
    if (!batched) return Emit(node, {splits, Cut(values, values.shape())});
    List rows;
    rows.element_shape = Shape{};
    rows.Resize(items);
    for (int64_t row = 0; row < items; ++row) {
      Emit(node, Row(splits, values, row));  // Objects are made only in outputs.
      rows.Set(row, Cut(node.out(0), {}));
    }
    Give(node, AsVector(rows));
  }

  static Ragged Row(const std::vector<Shape> &splits, const Tensor &values, int64_t begin) {
    Ragged row;
    int64_t end = begin + 1;
    for (const Shape &level : splits) {
      if (&level != &splits[0]) {
        row.splits.emplace_back(&level[begin], &level[end] + 1);
        for (int64_t &split : row.splits.back()) split -= level[begin];
      }
      begin = level[begin], end = level[end];
    }
    Shape shape = values.shape();
    shape[0] = end - begin;
    if (splits.empty()) shape.erase(shape.begin());
    row.values = Cut(values, shape, values.count() ? values.count() / values.dim(0) * begin : 0);
    return row;
  }

  static void Emit(const Node &node, Ragged ragged) {
    auto destroy = [](void *value) { delete static_cast<Ragged *>(value); };
    Check(nnpkg_new_object(node.get(), 0, kRaggedKind, new Ragged(std::move(ragged)), destroy));
  }

  bool batched;
};

struct FromVariant : Op {
  using Op::Op;
  bool ShapesInRun(const Node &) const override { return true; }

  void Run(const Node &node) override {
    REQUIRE(node.num_outputs(), "it needs an output");
    splits.assign(node.num_outputs() - 1, {0});
    parts.clear();
    const auto *object = node.in(0).data<nnpkg_object>();
    Add(object, -1);
    for (size_t level = 0; level < splits.size(); ++level) WriteIndices(node, level, splits[level]);

    Shape shape = parts.empty() ? Shape{0} : parts[0]->shape;
    // Without a ragged dimension, dense tensors are stacked. With one, their rows are joined.
    const bool joins = !splits.empty(), stacks = !joins && VectorIn(object);
    for (const ElementRef &part : parts)
      REQUIRE(std::equal(shape.begin() + joins, shape.end(), part->shape.begin() + joins,
                         part->shape.end()),
              "the ragged tensors' values have different shapes");
    if (joins) shape[0] = splits.back().back();
    if (stacks && !parts.empty()) shape.insert(shape.begin(), parts.size());
    Writer writer(node, splits.size(), shape);
    for (const ElementRef &part : parts) writer.Add(part, Count(part->shape));
    writer.Finish();
  }

  // Appends a ragged tensor, or a list of them, as one row of this level. -1 is the whole.
  void Add(const nnpkg_object *object, int level) {
    const int levels = splits.size();
    if (const List *vector = VectorIn(object)) {
      REQUIRE(level < std::max(levels - 1, 0),
              "its input has too many dimensions for output_ragged_rank");
      if (level >= 0) Extend(level, vector->size());
      for (int64_t i = 0; i < vector->size(); ++i) Add(ObjectAt(*vector, i), level + 1);
      return;
    }
    REQUIRE(object && !strcmp(object->kind, kRaggedKind), "its input holds no ragged tensor");
    const Ragged &ragged = *static_cast<const Ragged *>(object->value);
    const int own = ragged.splits.size();
    REQUIRE(levels ? level + 1 + own == levels : !own, "a ragged tensor has another ragged rank");
    if (level >= 0 && levels) Extend(level, ragged.Items(0));
    for (const Shape &each : ragged.splits) {
      ++level;
      for (size_t i = 1; i < each.size(); ++i) Extend(level, each[i] - each[i - 1]);
    }
    parts.push_back(ragged.values);
  }

  void Extend(int level, int64_t length) {
    splits[level].push_back(Count({splits[level].back() + length}));
  }

  std::vector<Shape> splits;
  std::vector<ElementRef> parts;
};

// Picks one variant of a vector, or a vector of them.
struct Gather : Op {
  using Op::Op;

  void Run(const Node &node) override {
    const List &all = ListIn(node.in(0));
    const Tensor indices = node.in(1);
    REQUIRE(indices.rank() <= 1 && !node.in(2).Scalar("axis").Int(0) && !node.Int("batch_dims"),
            "it gathers variants only along axis 0, by a scalar or a vector");
    List picked;
    picked.Resize(indices.count());
    for (int64_t i = 0; i < indices.count(); ++i) {
      const int64_t index = indices.Int(i);
      const ElementRef element = index >= 0 && index < all.size() ? all.Get(index) : nullptr;
      REQUIRE(element && element->object, "there is no variant %lld",
              static_cast<long long>(index));
      if (!indices.rank()) return Check(nnpkg_set_object(node.get(), 0, element->object.get()));
      picked.Set(i, element);
    }
    Give(node, AsVector(picked));
  }
};

struct ShapeOf : Op {
  using Op::Op;
  bool ShapesInRun(const Node &) const override { return true; }

  void Run(const Node &node) override {
    Shape shape;
    const List *vector = VectorIn(node.in(0).data<nnpkg_object>());
    for (; vector; vector = VectorIn(ObjectAt(*vector, 0))) shape.push_back(vector->size());
    WriteIndices(node, 0, shape);
  }
};

}  // namespace

NNPKG_LIBRARY(TF_OP("RaggedTensorToVariant",
                    "(" TF_NUMBER "|bool|string... splits_and_values) -> (variant)", ToVariant),
              TF_OP("RaggedTensorFromVariant", "(variant) -> (any...)", FromVariant),
              TF_OP("Shape", "(variant) -> (" TF_INDEX ")", ShapeOf),
              TF_OP("GatherV2", "(variant, " TF_INDEX " indices, " TF_INDEX " axis) -> (variant)",
                    Gather));

}  // namespace tf
