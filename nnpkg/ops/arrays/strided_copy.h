// Copies a box of elements between two layouts. It knows elements only by their size.
#pragma once

#include "tensorflow.h"

namespace tf {

// One dimension of the box. The steps count elements, and may be zero or negative.
struct Span {
  int64_t count, from_step, to_step;
};

// The steps of a row-major tensor. An empty one's are zero, since its other sizes can be anything.
inline Shape Steps(const Shape &shape) {
  Shape steps(shape.size());
  int64_t step = Count(shape) ? 1 : 0;
  for (size_t axis = shape.size(); axis--; step *= shape[axis]) steps[axis] = step;
  return steps;
}

// Calls body(size), where the size is a constant if it is a common one.
template <typename Body>
void WithSize(size_t size, Body body) {
  switch (size) {
    case 1:
      return body(std::integral_constant<size_t, 1>());
    case 2:
      return body(std::integral_constant<size_t, 2>());
    case 4:
      return body(std::integral_constant<size_t, 4>());
    case 8:
      return body(std::integral_constant<size_t, 8>());
    default:
      return body(size);
  }
}

class StridedCopy {
 public:
  StridedCopy() = default;

  // Reduces the box to as few and as long loops as it can.
  __attribute__((noinline)) StridedCopy(const std::vector<Span> &box, size_t item_size) {
    const int64_t size = item_size;
    for (const Span &span : box)
      if (!span.count) return;
    for (const Span &given : box) {
      if (given.count == 1) continue;
      const Span span{given.count, given.from_step * size, given.to_step * size};
      if (rank_ && spans_[rank_ - 1].from_step == span.from_step * span.count &&
          spans_[rank_ - 1].to_step == span.to_step * span.count)
        spans_[rank_ - 1] = {spans_[rank_ - 1].count * span.count, span.from_step, span.to_step};
      else
        spans_[rank_++] = span;
    }
    run_ = size;
    if (rank_ && spans_[rank_ - 1].from_step == size && spans_[rank_ - 1].to_step == size)
      run_ *= spans_[--rank_].count;
    for (; rank_ < 2; ++rank_) {
      spans_[1] = spans_[0];
      spans_[0] = {1, 0, 0};
    }
    // In a transpose, the two innermost loops are those that read and that write in order.
    for (int i = 0; i < rank_ - 2; ++i)
      if (spans_[i].from_step == run_) std::swap(spans_[i], spans_[rank_ - 2]);
  }

  void operator()(const char *from, char *to) const {
    if (rank_) Walk(0, from, to);
  }

 private:
  static constexpr int64_t kTile = 32;  // The cache lines of a tile stay in the first cache.
  typedef uint32_t Four __attribute__((vector_size(16)));

  __attribute__((noinline)) void Walk(int axis, const char *from, char *to) const {
    const Span rows = spans_[axis], columns = spans_[rank_ - 1];
    if (axis < rank_ - 2) {
      for (int64_t i = 0; i < rows.count; ++i)
        Walk(axis + 1, from + i * rows.from_step, to + i * rows.to_step);
    } else if (rows.from_step != run_ || columns.to_step != run_) {
      Plane(rows, columns, from, to);
    } else {
      for (int64_t i = 0; i < rows.count; i += kTile)
        for (int64_t j = 0; j < columns.count; j += kTile)
          Tile({std::min(kTile, rows.count - i), run_, rows.to_step},
               {std::min(kTile, columns.count - j), columns.from_step, run_},
               from + i * run_ + j * columns.from_step, to + i * rows.to_step + j * run_);
    }
  }

  __attribute__((noinline)) void Plane(Span rows, Span columns, const char *from, char *to) const {
    if (columns.count < 4 && rows.count > columns.count && rows.count <= kTile)
      std::swap(rows, columns);
    WithSize(run_, [=](auto size) {
      for (int64_t i = 0; i < rows.count; ++i)
        for (int64_t j = 0; j < columns.count; ++j)
          std::memcpy(to + i * rows.to_step + j * columns.to_step,
                      from + i * rows.from_step + j * columns.from_step, size);
    });
  }

  // Transposes 4-byte elements in registers, four by four, and leaves the rest to Plane.
  void Tile(Span rows, Span columns, const char *from, char *to) const {
    if (run_ != 4 || rows.count < 4 || columns.count < 4) return Plane(rows, columns, from, to);
    for (int64_t row = 0; row < rows.count; row += 4) {
      for (int64_t column = 0; column < columns.count; column += 4) {
        // The last block overlaps the one before it.
        const int64_t i = std::min(row, rows.count - 4), j = std::min(column, columns.count - 4);
        auto in = [&](int k) {
          Four value;
          std::memcpy(&value, from + 4 * i + (j + k) * columns.from_step, sizeof value);
          return value;
        };
        auto out = [&](int k, Four value) {
          std::memcpy(to + 4 * j + (i + k) * rows.to_step, &value, sizeof value);
        };
        auto low = [](Four a, Four b) { return Four{a[0], b[0], a[1], b[1]}; };
        auto high = [](Four a, Four b) { return Four{a[2], b[2], a[3], b[3]}; };
        const Four a = low(in(0), in(2)), b = low(in(1), in(3));
        const Four c = high(in(0), in(2)), d = high(in(1), in(3));
        out(0, low(a, b));
        out(1, high(a, b));
        out(2, low(c, d));
        out(3, high(c, d));
      }
    }
  }

  // In bytes. A tensor has under 2^31 elements, so at most 30 of its dimensions are above 1.
  Span spans_[32] = {};
  int rank_ = 0;     // 0 if there is nothing to copy.
  int64_t run_ = 0;  // The bytes that are copied at once.
};

}  // namespace tf
