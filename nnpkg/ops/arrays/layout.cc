// The ops that lay a tensor's elements out anew: slices, transposes, joins, padding and rolls.
#include "items.h"

namespace tf {
namespace {

// The output is a strided view of the input.
class View : public Move {
 public:
  using Move::Move;
  bool ShapesRead(const Node &, int input) const override { return input > 0; }

 protected:
  Shape Take(const Shape &shape, const Shape &steps, int64_t first) {
    const Shape dense = Steps(shape);
    std::vector<Span> box(shape.size());
    for (size_t i = 0; i < box.size(); ++i) box[i] = {shape[i], steps[i], dense[i]};
    copy_ = StridedCopy(box, size_);
    first_ = Count(shape) ? first : 0;
    return shape;
  }

 private:
  void Write(const Node &node, char *to) override {
    copy_(Source(node.in(0)).data() + first_ * size_, to);
  }

  StridedCopy copy_;
  int64_t first_ = 0;
};

class StridedSlice : public View {
 public:
  explicit StridedSlice(const Node &node)
      : View(node),
        open_begin_(node.Int("begin_mask")),
        open_end_(node.Int("end_mask")),
        ellipsis_(node.Int("ellipsis_mask")),
        new_axis_(node.Int("new_axis_mask")),
        shrink_(node.Int("shrink_axis_mask")) {}

 private:
  Shape Arrange(const Node &node) override {
    const Shape sizes = node.in(0).shape(), dense = Steps(sizes);
    const Shape begins = Indices(node.in(1).OfRank(1, "begin"));
    const Shape ends = Indices(node.in(2).OfRank(1, "end"));
    const Shape strides = Indices(node.in(3).OfRank(1, "strides"));
    const int count = strides.size(), rank = sizes.size();
    REQUIRE(begins.size() == strides.size() && ends.size() == strides.size() && count < 32,
            "begin, end and strides must have one length, below 32");
    REQUIRE(!(ellipsis_ & (ellipsis_ - 1)), "a slice can have only one ellipsis");
    const int indexed = __builtin_popcount(~(ellipsis_ | new_axis_) & ((1u << count) - 1));
    REQUIRE(indexed <= rank, "it has %d indices for the shape %s", indexed, Text(sizes).c_str());

    Shape shape, steps;
    int axis = 0;
    int64_t first = 0;
    auto add = [&](int64_t size, int64_t step) { shape.push_back(size), steps.push_back(step); };
    for (int i = 0; i < count; ++i) {
      if (ellipsis_ >> i & 1) {
        for (int left = rank - indexed; left--; ++axis) add(sizes[axis], dense[axis]);
        continue;
      }
      if (new_axis_ >> i & 1) {
        add(1, 0);
        continue;
      }
      const int64_t size = sizes[axis], step = dense[axis++];
      const int64_t stride = std::clamp(strides[i], -kMaxElements, kMaxElements);
      REQUIRE(stride, "a stride cannot be 0");
      int64_t begin = begins[i] < 0 ? begins[i] + size : begins[i];
      int64_t end = ends[i] < 0 ? ends[i] + size : ends[i];
      if (shrink_ >> i & 1) {
        REQUIRE(stride > 0, "a single index cannot have a negative stride");
        REQUIRE(begin >= 0 && begin < size, "the index %lld is outside dimension %d of %s",
                static_cast<long long>(begins[i]), axis - 1, Text(sizes).c_str());
      } else {
        const bool backwards = stride < 0;
        const int64_t low = -backwards, high = size - backwards;
        begin = open_begin_ >> i & 1 ? (backwards ? high : low) : std::clamp(begin, low, high);
        end = open_end_ >> i & 1 ? (backwards ? low : high) : std::clamp(end, low, high);
        const int64_t length = std::max<int64_t>(backwards ? begin - end : end - begin, 0);
        add((length + std::abs(stride) - 1) / std::abs(stride), stride * step);
      }
      first += begin * step;
    }
    for (; axis < rank; ++axis) add(sizes[axis], dense[axis]);
    return Take(shape, steps, first);
  }

  uint32_t open_begin_, open_end_, ellipsis_, new_axis_, shrink_;  // A bit for each index.
};

class Transpose : public View {
  using View::View;
  Shape Arrange(const Node &node) override {
    const Shape sizes = node.in(0).shape(), dense = Steps(sizes);
    const Shape order = Indices(node.in(1).OfRank(1, "perm"));
    Shape shape(sizes.size()), steps(sizes.size()), seen(sizes.size());
    for (size_t i = 0; i < std::max(order.size(), sizes.size()); ++i) {
      const int axis = order.size() == sizes.size() ? Axis(order[i], sizes.size()) : -1;
      REQUIRE(axis >= 0 && !seen[axis]++, "perm must name each axis of %s once, and is %s",
              Text(sizes).c_str(), Text(order).c_str());
      shape[i] = sizes[axis];
      steps[i] = dense[axis];
    }
    return Take(shape, steps, 0);
  }
};

class ConcatV2 : public Move {
  using Move::Move;
  bool ShapesRead(const Node &node, int input) const override {
    return input == node.num_inputs() - 1;
  }

  Shape Arrange(const Node &node) override {
    const int parts = node.num_inputs() - 1, rank = node.in(0).rank();
    const int axis = Axis(Indices(node.in(parts).Scalar("axis"))[0], rank);
    Shape shape = node.in(0).shape();
    widths_.clear();
    int64_t total = 0;
    for (int i = 0; i < parts; ++i) {
      const Tensor part = node.in(i);
      node.RequireDtype(part, node.in(0));
      if (part.rank() == rank) shape[axis] = part.dim(axis);
      REQUIRE(part.shape() == shape, "it cannot join %s and %s on axis %d",
              Text(node.in(0).shape()).c_str(), Text(part.shape()).c_str(), axis);
      widths_.push_back(Product(shape, axis, shape.size()));
      total += shape[axis];
    }
    shape[axis] = total;
    rows_ = Count(shape) ? Product(shape, 0, axis) : 0;
    return shape;
  }

  void Write(const Node &node, char *to) override {
    if (!rows_) return;
    const int64_t total = node.out(0).count() / rows_;
    for (size_t i = 0; i < widths_.size(); to += widths_[i++] * size_)
      StridedCopy({{rows_, widths_[i], total}, {widths_[i], 1, 1}}, size_)(
          Source(node.in(i)).data(), to);
  }

  int64_t rows_ = 0;
  Shape widths_;  // Of each part's rows.
};

class Pad : public Move {
  using Move::Move;
  bool ShapesRead(const Node &, int input) const override { return input == 1; }

  Shape Arrange(const Node &node) override {
    const Shape sizes = node.in(0).shape(), pads = Indices(node.in(1));
    REQUIRE(node.in(1).shape() == (Shape{node.in(0).rank(), 2}),
            "paddings must have the shape [%d, 2]", node.in(0).rank());
    if (node.num_inputs() > 2) node.RequireDtype(node.in(2).Scalar("constant_values"), node.in(0));
    Shape shape = sizes;
    for (size_t i = 0; i < pads.size(); ++i) {
      REQUIRE(pads[i] >= 0 && pads[i] <= kMaxElements, "it cannot pad by %s", Text(pads).c_str());
      shape[i / 2] += pads[i];
    }
    const Shape from = Steps(sizes), to = Steps(shape);
    std::vector<Span> box(sizes.size());
    first_ = 0;
    for (size_t i = 0; i < box.size(); ++i) {
      box[i] = {sizes[i], from[i], to[i]};
      if (node.in(0).count()) first_ += pads[2 * i] * to[i];
    }
    copy_ = StridedCopy(box, size_);
    return shape;
  }

  void Write(const Node &node, char *to) override {
    const int64_t bytes = node.out(0).count() * size_;
    if (!bytes) return;
    if (node.num_inputs() > 2) {
      std::memcpy(to, Source(node.in(2)).data(), size_);
      // What is filled doubles, up to a block that stays in the cache.
      for (int64_t done = size_, block; done < bytes; done += block)
        std::memcpy(to + done, to, block = std::min({done, bytes - done, 4096 * size_}));
    } else {
      std::memset(to, 0, bytes);
    }
    copy_(Source(node.in(0)).data(), to + first_ * size_);
  }

  StridedCopy copy_;
  int64_t first_ = 0;
};

class Roll : public Move {
  using Move::Move;
  Shape Arrange(const Node &node) override {
    REQUIRE(node.in(0).rank(), "it cannot roll a scalar");
    REQUIRE(node.in(1).rank() <= 1 && node.in(1).shape() == node.in(2).shape(),
            "shift and axis must be scalars, or vectors of one length");
    return node.in(0).shape();
  }

  void Write(const Node &node, char *to) override {
    const Shape amounts = Indices(node.in(1)), axes = Indices(node.in(2)), steps = Steps(shape_);
    shifts_.assign(shape_.size(), 0);
    for (size_t i = 0; i < axes.size(); ++i) {
      const int axis = Axis(axes[i], shape_.size());
      const int64_t size = std::max<int64_t>(shape_[axis], 1);
      shifts_[axis] = (shifts_[axis] + amounts[i] % size + size) % size;
    }
    box_.resize(shape_.size());
    for (size_t i = 0; i < box_.size(); ++i) box_[i] = {shape_[i], steps[i], steps[i]};
    if (node.out(0).count()) Swap(0, Source(node.in(0)).data(), to);
  }

  // Each shifted axis cuts the box in two parts, which change places.
  __attribute__((noinline)) void Swap(size_t axis, const char *from, char *to) {
    while (axis < shape_.size() && !shifts_[axis]) ++axis;
    if (axis == shape_.size()) return StridedCopy(box_, size_)(from, to);
    const int64_t shift = shifts_[axis], rest = shape_[axis] - shift;
    const int64_t step = box_[axis].to_step * size_;
    box_[axis].count = rest;
    Swap(axis + 1, from, to + shift * step);
    box_[axis].count = shift;
    Swap(axis + 1, from + rest * step, to);
  }

  Shape shifts_;
  std::vector<Span> box_;
};

class MatrixBandPart : public Move {
  using Move::Move;
  Shape Arrange(const Node &node) override {
    REQUIRE(node.in(0).rank() >= 2, "the input needs at least two dimensions, and has the shape %s",
            Text(node.in(0).shape()).c_str());
    return node.in(0).shape();
  }

  void Write(const Node &node, char *to) override {
    const Tensor x = node.in(0);
    const int64_t rows = x.dim(-2), columns = x.dim(-1);
    const int64_t lower = node.in(1).Scalar("num_lower").Int(0);
    const int64_t upper = node.in(2).Scalar("num_upper").Int(0);
    REQUIRE(lower <= rows && upper <= columns, "the band is wider than the matrices in %s",
            Text(shape_).c_str());
    if (!x.count()) return;
    const Source source(x);
    std::memset(to, 0, x.count() * size_);
    for (int64_t at = 0, row = 0; at < x.count();
         at += columns, row = row + 1 < rows ? row + 1 : 0) {
      const int64_t begin = lower < 0 ? 0 : std::max<int64_t>(row - lower, 0);
      const int64_t end = upper < 0 ? columns : std::min(row + upper + 1, columns);
      const int64_t first = (at + begin) * size_;
      if (begin < end) std::memcpy(to + first, source.data() + first, (end - begin) * size_);
    }
  }
};

}  // namespace

#define X "(" TF_VALUE " x, "
#define TO_ONE ") -> (any)"
#define BOUND "int16|" TF_INDEX
#define BAND "(" TF_NUMBER "|bool x, " TF_INDEX " num_lower, " TF_INDEX " num_upper" TO_ONE

NNPKG_LIBRARY(TF_OP("StridedSlice", X BOUND " begin, " BOUND " end, " BOUND " strides" TO_ONE,
                    StridedSlice),
              TF_OP("Transpose", X TF_INDEX " perm" TO_ONE, Transpose),
              TF_OP("ConcatV2", X "any second, any... others_and_axis" TO_ONE, ConcatV2),
              TF_OP("Pad", X TF_INDEX " paddings" TO_ONE, Pad),
              TF_OP("PadV2", X TF_INDEX " paddings, any constant_values" TO_ONE, Pad),
              TF_OP("Roll", X TF_INDEX " shift, " TF_INDEX " axis" TO_ONE, Roll),
              TF_OP("MatrixBandPart", BAND, MatrixBandPart),
              TF_OP("BatchMatrixBandPart", BAND, MatrixBandPart));

}  // namespace tf
