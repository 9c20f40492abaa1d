// Reads an input in the order of an output that it is broadcast to.
#pragma once

#include "tensorflow.h"

namespace tf {

inline Shape BroadcastShape(const Shape &x, const Shape &y) {
  Shape shape = x.size() < y.size() ? y : x;
  const Shape &shorter = x.size() < y.size() ? x : y;
  int64_t *size = shape.data() + (shape.size() - shorter.size());
  for (int64_t other : shorter) {
    REQUIRE(*size == other || *size == 1 || other == 1, "the shapes %s and %s do not broadcast",
            Text(x).c_str(), Text(y).c_str());
    if (*size == 1) *size = other;
    ++size;
  }
  return shape;
}

class BroadcastReader {
 public:
  void Plan(const Tensor &input, const Tensor &output) {
    rank_ = 0;
    if (input.count() == output.count() || output.count() == 0) return;
    size_t stride = ItemSize(input.dtype());
    for (int back = 1; back <= output.rank(); ++back) {
      const size_t size = output.dim(-back);
      if (size == 1) continue;
      const bool repeats = back > input.rank() || input.dim(-back) == 1;
      if (rank_ && repeats == !axes_[rank_ - 1].stride)
        axes_[rank_ - 1].size *= size;
      else
        axes_[rank_++] = {size, repeats ? 0 : stride};
      if (!repeats) stride *= size;
    }
  }

  // The values for `count` elements of the output, side by side: in the input if it has them so,
  // and otherwise in the buffer.
  const void *Read(const Tensor &input, size_t first, size_t count, char *buffer) const {
    const size_t item = ItemSize(input.dtype());
    const char *row = input.data<char>();
    if (!rank_) return row + first * item;
    size_t index[kMaxRank];
    for (int axis = 0; axis < rank_; first /= axes_[axis++].size) {
      index[axis] = first % axes_[axis].size;
      if (axis) row += index[axis] * axes_[axis].stride;
    }
    const auto [length, step] = axes_[0];
    if (step && count <= length - index[0]) return row + index[0] * step;
    for (char *to = buffer;; index[0] = 0) {
      const size_t run = std::min(count, length - index[0]);
      if (step)
        memcpy(to, row + index[0] * step, run * item);
      else
        Repeat(row, item, run, to);
      if (!(count -= run)) return buffer;
      to += run * item;
      int axis = 1;
      for (; ++index[axis] == axes_[axis].size; index[axis++] = 0)
        row -= (axes_[axis].size - 1) * axes_[axis].stride;
      row += axes_[axis].stride;
    }
  }

 private:
  static constexpr int kMaxRank = 31;  // Each axis at least doubles the count of elements.

  template <size_t kItem>
  static void Repeat(const char *__restrict value, size_t count, char *__restrict to) {
    for (size_t i = 0; i < count; ++i) memcpy(to + i * kItem, value, kItem);
  }

  static void Repeat(const char *value, size_t item, size_t count, char *to) {
    if (item == 4) return Repeat<4>(value, count, to);
    if (item == 8) return Repeat<8>(value, count, to);
    if (item == 2) return Repeat<2>(value, count, to);
    (item == 1 ? Repeat<1> : Repeat<16>)(value, count, to);
  }

  // The output's axes from the last, with neighbours merged if both repeat or neither does. There
  // are none if nothing repeats. A stride is in bytes, and 0 for an axis that repeats.
  struct {
    size_t size, stride;
  } axes_[kMaxRank];
  int rank_ = 0;
};

}  // namespace tf
