// RaggedTensorToTensor, which pads or cuts the rows of a ragged tensor to one length.
#include "arrays/items.h"

namespace tf {
namespace {

constexpr int kFirstPartition = 3;  // The inputs before it are shape, values and default_value.

// Items that follow one another in a row of the dimension above.
struct Span {
  int64_t row, begin, length;
};

struct Partition {
  std::vector<Span> spans;
  int64_t rows = 0, items = 0, widest = 0;

  void Add(int64_t row, int64_t end) {
    REQUIRE(row >= 0 && end >= items, "row splits must not fall, nor row ids be negative");
    REQUIRE(row < kMaxElements && end <= kMaxElements, "its rows are too many or too long");
    if (end > items) spans.push_back({row, items, end - items});
    widest = std::max(widest, end - items);
    rows = std::max(rows, row + 1);
    items = end;
  }

  void Read(const Tensor &tensor, bool is_splits) {
    const int64_t count = tensor.OfRank(1, "a row partition").count();
    spans.clear();
    rows = items = widest = 0;
    if (is_splits) {
      REQUIRE(count && !tensor.Int(0), "row splits must start with 0");
      for (int64_t i = 1; i < count; ++i) Add(i - 1, tensor.Int(i));
    } else {
      for (int64_t i = 1; i <= count; ++i)
        if (i == count || tensor.Int(i) != tensor.Int(i - 1)) Add(tensor.Int(i - 1), i);
    }
  }
};

// Repeats the default value, which broadcasts to `element`, over the whole output.
void FillWithDefault(const Tensor &given, const Shape &element, char *out, size_t bytes) {
  const Source value(given);
  const size_t item = SizeOfItem(given);
  const int64_t count = Count(element);
  for (int64_t i = 0; i < count; ++i) {
    int64_t rest = i, source = 0, stride = 1;
    for (int axis = -1; axis >= -given.rank(); --axis) {
      const int64_t size = element.end()[axis];
      source += rest % size % given.dim(axis) * stride;
      rest /= size;
      stride *= given.dim(axis);
    }
    memcpy(out + i * item, value.data() + source * item, item);
  }
  for (size_t done = count * item; done < bytes; done *= 2)
    memcpy(out + done, out, std::min(done, bytes - done));
}

class ToTensor : public Op {
 public:
  explicit ToTensor(const Node &node) : Op(node) {
    const nnpkg_value types = node.Attribute("row_partition_types");
    for (size_t i = 0; i < nnpkg_length(types); ++i) {
      const char *data = "";
      size_t size = 0;
      nnpkg_as_string(nnpkg_at(types, i), &data, &size);
      types_.emplace_back(data, size);
    }
  }

  bool ShapesInRun(const Node &) const override { return true; }

  void Run(const Node &node) override {
    const Tensor values = node.in(1), fill = node.in(2), out = node.out(0);
    node.RequireDtype(fill, values);
    node.RequireDtype(out, values);
    REQUIRE(values.rank() > fill.rank(), "values must have more dimensions than default_value");
    const Shape natural = ReadPartitions(node);
    const Shape element(natural.begin() + 1 + levels_.size(), natural.end());
    for (int axis = -fill.rank(); axis < 0; ++axis)
      REQUIRE(fill.dim(axis) == 1 || fill.dim(axis) == values.dim(axis),
              "default_value %s does not fit values %s", Text(fill.shape()).c_str(),
              Text(values.shape()).c_str());
    const Shape shape = OutputShape(node.in(0), natural);
    node.SetShape(0, shape);

    const size_t item = SizeOfItem(values);
    std::vector<nnpkg_string> strings(out.dtype() == NNPKG_STRING ? out.count() : 0);
    char *target = strings.empty() ? out.data<char>() : reinterpret_cast<char *>(strings.data());
    if (out.count()) {
      FillWithDefault(fill, element, target, out.count() * item);
      CopyRows(shape, Source(values).data(), Count(element) * item, target);
    }
    if (out.dtype() == NNPKG_STRING) Check(nnpkg_set_strings(node.get(), 0, strings.data()));
  }

 private:
  // Returns the smallest shape that holds all values.
  Shape ReadPartitions(const Node &node) {
    const int count = types_.size(), first = count && types_[0] == "FIRST_DIM_SIZE";
    REQUIRE(count > first && count == node.num_inputs() - kFirstPartition,
            "row_partition_types must name each of its row partitions");
    REQUIRE(first || types_[0] == "ROW_SPLITS",
            "the first row partition must be ROW_SPLITS or FIRST_DIM_SIZE");
    levels_.resize(count - first);
    Shape shape(1);
    for (int i = first; i < count; ++i) {
      REQUIRE(types_[i] == "ROW_SPLITS" || types_[i] == "VALUE_ROWIDS",
              "a row partition cannot be %s", types_[i].c_str());
      levels_[i - first].Read(node.in(kFirstPartition + i), types_[i] == "ROW_SPLITS");
      shape.push_back(levels_[i - first].widest);
    }
    shape[0] = first ? node.in(kFirstPartition).Scalar("nrows").Int(0) : levels_[0].rows;
    int64_t available = shape[0];
    for (const Partition &level : levels_) {
      REQUIRE(level.rows <= available, "a row partition has more rows than the one before says");
      available = level.items;
    }
    const Shape values = node.in(1).shape();
    REQUIRE(available <= values[0], "its rows have more values than it was given");
    shape.insert(shape.end(), values.begin() + 1, values.end());
    return shape;
  }

  Shape OutputShape(const Tensor &wanted, Shape shape) const {
    if (!wanted.rank() && wanted.Int(0) == -1) return shape;
    const Shape sizes = wanted.OfRank(1, "shape").Ints();
    bool fits = sizes.size() == shape.size();
    for (size_t i = 0; fits && i < sizes.size(); ++i)
      fits = sizes[i] == -1 || i <= levels_.size() || sizes[i] == shape[i];
    REQUIRE(fits, "the shape %s does not fit a ragged tensor of %s", Text(sizes).c_str(),
            Text(shape).c_str());
    for (size_t i = 0; i < sizes.size(); ++i)
      if (sizes[i] != -1) shape[i] = sizes[i];
    return shape;
  }

  // Where the output has this row of a level, counted in such rows. -1 if it is cut off.
  int64_t Place(const Shape &shape, size_t level, int64_t row) const {
    if (!level) return row < shape[0] ? row : -1;
    const std::vector<Span> &spans = levels_[level - 1].spans;
    auto ends_before = [&](const Span &span) { return span.begin + span.length <= row; };
    const Span &span = *std::partition_point(spans.begin(), spans.end(), ends_before);
    const int64_t above = Place(shape, level - 1, span.row), column = row - span.begin;
    return above < 0 || column >= shape[level] ? -1 : above * shape[level] + column;
  }

  void CopyRows(const Shape &shape, const char *values, size_t element_bytes, char *out) const {
    const int64_t width = shape[levels_.size()];
    for (const Span &span : levels_.back().spans)
      if (const int64_t place = Place(shape, levels_.size() - 1, span.row); place >= 0)
        memcpy(out + place * width * element_bytes, values + span.begin * element_bytes,
               std::min(span.length, width) * element_bytes);
  }

  std::vector<std::string> types_;
  std::vector<Partition> levels_;
};

}  // namespace

NNPKG_LIBRARY(TF_OP("RaggedTensorToTensor",
                    "(" TF_INDEX " shape, " TF_VALUE " values, any default_value, " TF_INDEX
                    "... partitions) -> (any)",
                    ToTensor));

}  // namespace tf
