// Reading and writing a tensor's slices by index.
#include "items.h"

namespace tf {
namespace {

class Gather : public Move {
  using Move::Move;
  bool ShapesRead(const Node &, int input) const override { return input == 2; }

  Shape Arrange(const Node &node) override {
    const Shape sizes = node.in(0).shape(), picks = node.in(1).shape();
    const bool has_axis = node.num_inputs() > 2;
    const int rank = sizes.size(), picks_rank = picks.size();
    const int axis = Axis(has_axis ? node.in(2).Scalar("axis").Int(0) : 0, rank);
    int64_t shared = has_axis ? node.Int("batch_dims") : 0;
    if (shared < 0) shared += picks_rank;
    REQUIRE(shared >= 0 && shared <= std::min(axis, picks_rank) &&
                std::equal(picks.begin(), picks.begin() + shared, sizes.begin()),
            "batch_dims must count the sizes that %s and %s share before axis %d",
            Text(sizes).c_str(), Text(picks).c_str(), axis);
    batches_ = Product(sizes, 0, shared);
    rows_ = Product(sizes, shared, axis);
    choices_ = sizes[axis];
    slice_ = Product(sizes, axis + 1, rank) * size_;
    Shape shape(sizes.begin(), sizes.begin() + axis);
    shape.insert(shape.end(), picks.begin() + shared, picks.end());
    shape.insert(shape.end(), sizes.begin() + axis + 1, sizes.end());
    return shape;
  }

  void Write(const Node &node, char *to) override {
    if (!node.out(0).count()) return;
    const Shape indices = Indices(node.in(1));
    for (int64_t index : indices)
      REQUIRE(index >= 0 && index < choices_, "the index %lld is not in [0, %lld)",
              static_cast<long long>(index), static_cast<long long>(choices_));
    const Source source(node.in(0));
    const int64_t count = indices.size() / batches_;
    WithSize(slice_, [&](auto size) {
      char *target = to;
      for (int64_t row = 0; row < batches_ * rows_; ++row) {
        const int64_t *index = &indices[row / rows_ * count], *const end = index + count;
        const char *from = source.data() + row * choices_ * size;
        for (; index < end; ++index, target += size)
          std::memcpy(target, from + *index * size, size);
      }
    });
  }

  int64_t batches_ = 0, rows_ = 0, choices_ = 0;
  int64_t slice_ = 0;  // In bytes.
};

class TensorScatterUpdate : public Move {
 public:
  explicit TensorScatterUpdate(const Node &node) : Move(node) {
    const std::string policy = node.String("bad_indices_policy");
    skips_bad_ = policy == "IGNORE";
    REQUIRE(skips_bad_ || policy.empty() || policy == "DEFAULT" || policy == "ERROR",
            "bad_indices_policy must be DEFAULT, ERROR or IGNORE");
  }

 private:
  Shape Arrange(const Node &node) override {
    const Tensor x = node.in(0), indices = node.in(1), updates = node.in(2);
    node.RequireDtype(updates, x);
    const Shape sizes = x.shape();
    REQUIRE(
        indices.rank() >= 2 && indices.dim(-1) <= x.rank() && (indices.dim(-1) || !updates.count()),
        "indices must be rows of positions in %s, and has the shape %s", Text(sizes).c_str(),
        Text(indices.shape()).c_str());
    Shape wanted = indices.shape();
    wanted.pop_back();
    wanted.insert(wanted.end(), sizes.begin() + indices.dim(-1), sizes.end());
    REQUIRE(updates.shape() == wanted, "updates must have the shape %s, not %s",
            Text(wanted).c_str(), Text(updates.shape()).c_str());
    REQUIRE(x.count() || !indices.count(), "it cannot update an empty tensor");
    return sizes;
  }

  void Write(const Node &node, char *to) override {
    if (!node.in(0).count()) return;
    std::memcpy(to, Source(node.in(0)).data(), node.in(0).count() * size_);
    const Shape indices = Indices(node.in(1));
    const Source updates(node.in(2));
    const size_t depth = node.in(1).dim(-1);
    WithSize(Product(shape_, depth, shape_.size()) * size_, [&](auto size) {
      const char *from = updates.data();
      for (size_t at = 0; at < indices.size(); at += depth, from += size)
        if (const int64_t slice = Locate(&indices[at], depth); slice >= 0)
          std::memcpy(to + slice * size, from, size);
    });
  }

  // The number of the slice at a position, or -1 for one to skip.
  int64_t Locate(const int64_t *position, size_t depth) const {
    int64_t slice = 0;
    for (size_t axis = 0; axis < depth; ++axis) {
      if (position[axis] < 0 || position[axis] >= shape_[axis]) return Outside(position, depth);
      slice = slice * shape_[axis] + position[axis];
    }
    return slice;
  }

  __attribute__((noinline)) int64_t Outside(const int64_t *position, size_t depth) const {
    REQUIRE(skips_bad_, "the index %s is outside the shape %s",
            Text({position, position + depth}).c_str(), Text(shape_).c_str());
    return -1;
  }

  bool skips_bad_;
};

}  // namespace

#define X "(" TF_VALUE " x, "

NNPKG_LIBRARY(TF_OP("Gather", X TF_INDEX " indices) -> (any)", Gather),
              TF_OP("GatherV2", X "int16|" TF_INDEX " indices, " TF_INDEX " axis) -> (any)",
                    Gather),
              TF_OP("TensorScatterUpdate",
                    X "int16|uint16|" TF_INDEX " indices, any updates) -> (any)",
                    TensorScatterUpdate));

}  // namespace tf
