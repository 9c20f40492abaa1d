// The ops that say, or depend on, which cell of a window has the maximum.
#pragma once

#include <utility>

#include "pooling.h"

namespace neural {

// Each window's maximum, and its position in the whole input. The first of equals wins.
template <typename T>
__attribute__((noinline)) void FindWinners(const Window &window, const T *x, T *values,
                                           int32_t *winners) {
  const int32_t channels = window.channels;
  Tuned<T>([&] {
    window.ForPlaces(0, window.batch * window.pixels_out(), [&](int64_t out, const Place &place) {
      T *__restrict best = values + out * channels;
      int32_t *__restrict winner = winners + out * channels;
      bool first = true;
      window.ForCells(place, [&](int64_t, int64_t pixel) {
        const int32_t start = pixel * channels;
        const T *__restrict cell = x + start;
        if (std::exchange(first, false)) {
          std::copy_n(cell, channels, best);
          std::fill_n(winner, channels, start);
          return;
        }
        const int32_t count = channels;  // Or clang fears that a store changes it.
        for (int32_t c = 0; c < count; ++c) {
          const int32_t mask = -(cell[c] > best[c]);  // Unlike a branch, this is vectorised.
          winner[c] = (start & mask) | (winner[c] & ~mask);
          best[c] = std::max(best[c], cell[c]);
        }
      });
      for (int32_t c = 0; c < channels; ++c) winner[c] += c;
    });
  });
}

struct MaxPoolWithArgmax : Pooling {
  explicit MaxPoolWithArgmax(const Node &node) : Pooling(node, 2, 1) {}

  RARELY void Plan(const Node &node) override {
    node.RequireDtype(node.out(0), node.in(0));
    const Shape pooled = PlanWindow(node, node.in(0).shape());
    REQUIRE(!window_.channels_first(), "it takes only NHWC");
    node.SetShape(0, pooled);
    node.SetShape(1, pooled);
    with_batch_ = node.Bool("include_batch_in_index");
  }

  void Run(const Node &node) override {
    const tf::Tensor indices = node.out(1);
    winners_.resize(indices.count());
    InItsType(node, [&](auto zero) {
      const StagedInput<decltype(zero)> x(node.in(0));
      const Staged<decltype(zero)> y(node.out(0));
      FindWinners(window_, x.data(), y.data(), winners_.data());
      y.Finish();
    });
    if (winners_.empty()) return;
    const int64_t each = indices.count() / window_.batch;
    for (int64_t image = 1; !with_batch_ && image < window_.batch; ++image) {
      const int32_t start = node.in(0).count() / window_.batch * image;
      for (int64_t i = image * each; i < (image + 1) * each; ++i) winners_[i] -= start;
    }
    if (indices.dtype() == NNPKG_INT32)
      std::copy(winners_.begin(), winners_.end(), indices.data<int32_t>());
    else
      std::copy(winners_.begin(), winners_.end(), indices.data<int64_t>());
  }

 private:
  bool with_batch_ = false;
  std::vector<int32_t> winners_;
};

// Takes the input, the gradient and the winners' positions.
struct MaxPoolGradWithArgmax : Pooling {
  explicit MaxPoolGradWithArgmax(const Node &node) : Pooling(node, 2, 3) {}

  RARELY void Plan(const Node &node) override {
    node.RequireDtype(node.out(0), node.in(1));
    const Shape pooled = PlanWindow(node, node.in(0).shape());
    RequireShape(node.in(1), pooled, "grad");
    RequireShape(node.in(2), pooled, "argmax");
    node.SetShape(0, node.in(0).shape());
    with_batch_ = node.Bool("include_batch_in_index");
  }

  void Run(const Node &node) override {
    InItsType(node, [&](auto zero) {
      const StagedInput<decltype(zero)> dy(node.in(1));
      const Staged<decltype(zero)> dx(node.out(0));
      const int64_t parts = with_batch_ ? 1 : window_.batch;
      const int64_t size = node.out(0).count() / parts, each = node.in(1).count() / parts;
      auto *part = dx.Zeroed();
      for (int64_t first = 0; first < node.in(1).count(); first += each, part += size)
        for (int64_t i = first; i < first + each; ++i) {
          const int64_t winner = node.in(2).Int(i);
          REQUIRE(winner >= 0 && winner < size, "argmax has %lld, which is outside the input",
                  static_cast<long long>(winner));
          part[winner] += dy.data()[i];
        }
      dx.Finish();
    });
  }

 private:
  bool with_batch_ = false;
};

// Takes the input, the pooled input, and a gradient. The first order's is shaped like the pooled
// input, and the second order's like the input.
class MaxPoolGrad : public Pooling {
 public:
  MaxPoolGrad(const Node &node, int spatial, int order)
      : Pooling(node, spatial, 3), is_flat_(spatial == 2), is_second_(order == 2) {}

  RARELY void Plan(const Node &node) override {
    for (int i = 0; i < 3; ++i) node.RequireDtype(node.out(0), node.in(i));
    const Shape input = node.in(0).shape(), pooled = PlanWindow(node, input);
    RequireShape(node.in(1), pooled, "orig_output");
    RequireShape(node.in(2), is_second_ ? input : pooled, "grad");
    node.SetShape(0, is_second_ ? pooled : input);
  }

  void Run(const Node &node) override {
    InItsType(node, [&](auto zero) {
      using T = decltype(zero);
      const int axis = window_.channel_axis;
      const StagedInput<T> x(node.in(0), axis), y(node.in(1), axis), given(node.in(2), axis);
      const Staged<T> result(node.out(0), axis);
      T *sums = result.Zeroed();
      const int64_t pooled = node.in(1).count();
      if (pooled && is_flat_ && !is_second_) {
        std::vector<T> values(pooled);
        std::vector<int32_t> winners(pooled);
        FindWinners(window_, x.data(), values.data(), winners.data());
        for (int64_t i = 0; i < pooled; ++i) sums[winners[i]] += given.data()[i];
      } else if (pooled) {
        ByValue(x.data(), y.data(), given.data(), sums);
      }
      result.Finish();
    });
  }

 private:
  // These forms look for the pooled value. As in TensorFlow, the second order takes the first cell
  // that equals it, and 3-D pooling gives the whole gradient to every cell that is close to it.
  template <typename T>
  RARELY void ByValue(const T *x, const T *y, const T *given, T *result) const {
    const int64_t channels = window_.channels;
    std::vector<char> found(channels);
    window_.ForPlaces(
        0, window_.batch * window_.pixels_out(), [&](int64_t out, const Place &place) {
          std::fill(found.begin(), found.end(), false);
          window_.ForCells(place, [&](int64_t, int64_t pixel) {
            const int64_t from = pixel * channels, to = out * channels;
            for (int64_t c = 0; c < channels; ++c)
              if (!is_second_) {
                result[from + c] += given[to + c] * T(std::abs(x[from + c] - y[to + c]) < 1e-5f);
              } else if (!found[c] && x[from + c] == y[to + c]) {
                found[c] = true;
                result[to + c] = given[from + c];
              }
          });
        });
  }

  bool is_flat_, is_second_;
};

}  // namespace neural
