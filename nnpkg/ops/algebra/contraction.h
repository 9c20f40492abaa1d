// Sums of products over labelled axes, as a batch of matrix products.
#pragma once

#include "gemm.h"

namespace tf {

enum Operand { kA, kB, kResult };

// An index that runs up to `size`. Its stride is 0 in a tensor that does not have it.
struct Label {
  int64_t size = 1;
  int64_t strides[3] = {};
};

using Labels = std::vector<Label>;

// Moves elements between a tensor and a dense copy of it.
struct Rearrangement {
  struct Axis {
    int64_t size, from, to;
  };
  std::vector<Axis> axes;
  int64_t count = 0;  // Of the copy. 0 if none is needed.

  // Adds each element to its place. Where `to` has a stride of 0, that makes a sum.
  template <typename T>
  __attribute__((noinline)) void Add(const T *from, T *to, size_t depth = 0) const {
    const Axis axis = depth < axes.size() ? axes[depth] : Axis{1, 0, 0};
    if (depth + 1 < axes.size()) {
      for (int64_t i = 0; i < axis.size; ++i)
        Add(from + i * axis.from, to + i * axis.to, depth + 1);
    } else {
      for (int64_t i = 0; i < axis.size; ++i) to[i * axis.to] += from[i * axis.from];
    }
  }
};

class Contraction {
 public:
  Contraction() = default;

  // No label may be empty. Without a second operand, it only rearranges and sums the first.
  __attribute__((cold)) Contraction(const Labels &labels, bool has_b) : has_b_(has_b) {
    Labels rows, columns, depth, summed[2];
    for (const Label &label : labels) {
      if (label.size == 1) continue;
      const auto [in_a, in_b, in_result] = label.strides;
      if (!has_b) moves_[kResult].axes.push_back({label.size, in_a, in_result});
      Labels &kept = in_a && in_b ? batch_ : in_a ? rows : columns;
      (in_result ? kept : in_a && in_b ? depth : summed[in_a ? kA : kB]).push_back(label);
    }
    if (!has_b) return;
    // The result's rows must be dense. Its transpose is the product of the operands' transposes.
    if ((swapped_ = !rows.empty() && rows.back().strides[kResult] == 1 && !columns.empty())) {
      for (Labels *group : {&batch_, &rows, &columns, &depth, &summed[kA], &summed[kB]})
        for (Label &label : *group) std::swap(label.strides[kA], label.strides[kB]);
      rows.swap(columns), summed[kA].swap(summed[kB]);
    }
    Arrange(kA, rows, depth, summed[kA]);
    Arrange(kB, depth, columns, summed[kB]);
    Arrange(kResult, rows, columns, {});
    m_ = Merged(rows), n_ = Merged(columns), k_ = Merged(depth);
    for (const Label &label : batch_) batches_ *= label.size;
  }

  template <typename T>
  void Run(const Node &node, const T *a, const T *b, T *result, int64_t count) {
    if (!has_b_ || moves_[kResult].count) std::fill_n(result, count, T());
    if (!has_b_) return moves_[kResult].Add(a, result);
    if (swapped_) std::swap(a, b);
    if (T *copy = Room<T>(kA)) moves_[kA].Add(a, copy), a = copy;
    if (T *copy = Room<T>(kB)) moves_[kB].Add(b, copy), b = copy;
    T *copy = Room<T>(kResult), *c = copy ? copy : result;
    // A label that the result has twice leaves all but a diagonal unwritten.
    if (!copy && batches_ * m_.size * n_.size < count) std::fill_n(result, count, T());

    // An item of work is one row of one product.
    const size_t grain = std::max<int64_t>(kWorkForAThread / (n_.size * k_.size), 6);
    node.ParallelFor(batches_ * m_.size, grain, [&](int64_t begin, int64_t end, int) {
      for (int64_t rows; begin < end; begin += rows) {
        const Label at = Offsets(begin);
        rows = std::min(at.size, end - begin);
        ops::Gemm<T>(rows, n_.size, k_.size,
                     {a + at.strides[kA], ptrdiff_t(m_.strides[kA]), ptrdiff_t(k_.strides[kA])},
                     {b + at.strides[kB], ptrdiff_t(k_.strides[kB]), ptrdiff_t(n_.strides[kB])},
                     c + at.strides[kResult], m_.strides[kResult]);
      }
    });
    if (copy) moves_[kResult].Add(copy, result);
  }

 private:
  static constexpr int64_t kWorkForAThread = 1 << 18;

  static bool CanMerge(const Labels &group, Operand operand) {
    for (size_t i = 1; i < group.size(); ++i)
      if (group[i - 1].strides[operand] != group[i].strides[operand] * group[i].size) return false;
    return true;
  }

  static Label Merged(const Labels &group) {
    Label merged = group.empty() ? Label{1, {1, 1, 1}} : group.back();
    for (size_t i = 1; i < group.size(); ++i) merged.size *= group[i - 1].size;
    return merged;
  }

  // Unless the operand is a batch of matrices as it lies, plans a copy that is.
  __attribute__((cold, noinline)) void Arrange(Operand operand, Labels &outer, Labels &inner,
                                               const Labels &summed) {
    const bool dense = operand != kResult || Merged(inner).strides[kResult] == 1;
    if (dense && summed.empty() && CanMerge(outer, operand) && CanMerge(inner, operand)) return;
    Rearrangement &move = moves_[operand];
    move.count = 1;
    for (Labels *group : {&inner, &outer, &batch_})
      for (auto label = group->rbegin(); label != group->rend(); ++label) {
        int64_t &stride = label->strides[operand];
        move.axes.push_back({label->size, stride, move.count});
        if (operand == kResult) std::swap(move.axes.back().from, move.axes.back().to);
        stride = move.count, move.count *= label->size;
      }
    for (const Label &label : summed) move.axes.push_back({label.size, label.strides[operand], 0});
    std::reverse(move.axes.begin(), move.axes.end());
  }

  // Where an item of work starts in each operand, and how many rows its product has from there.
  __attribute__((noinline)) Label Offsets(int64_t item) const {
    Label at{m_.size - item % m_.size};
    auto advance = [&](const Label &label) {
      for (int i : {kA, kB, kResult}) at.strides[i] += item % label.size * label.strides[i];
      item /= label.size;
    };
    advance(m_);
    std::for_each(batch_.rbegin(), batch_.rend(), advance);
    return at;
  }

  // Zeros for an operand's copy, if it needs one.
  template <typename T>
  T *Room(Operand operand) {
    if (!moves_[operand].count) return nullptr;
    copies_[operand].assign(moves_[operand].count * sizeof(T), 0);
    return reinterpret_cast<T *>(copies_[operand].data());
  }

  bool has_b_ = false, swapped_ = false;
  Labels batch_;
  Label m_, n_, k_;
  int64_t batches_ = 1;
  Rearrangement moves_[3];
  std::vector<char> copies_[3];
};

}  // namespace tf
