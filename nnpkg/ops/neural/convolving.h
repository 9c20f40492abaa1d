// The arithmetic of a convolution and of its two gradients.
#pragma once

#include "window.h"
// It must come after tensorflow.h, which sets the kernel level.
#include "gemm.h"

namespace neural {

// A convolution relates three tensors, and each op finds one of them from the other two. The
// numbers are the tensors' positions among the inputs of a gradient op.
enum Part { kInput, kFilter, kOutput };

struct Sizes {
  Window window;
  int64_t groups, outputs;  // `outputs` counts the channels of all groups.
};

// The tensors by part. The one to be found is in `result` instead.
template <typename T>
struct Tensors {
  const T *x, *w, *y;
  T *result;
};

// Convolution as products of matrices, for a block of the output's pixels at a time. A row of
// `patches_` holds what one pixel's window covers in one group.
template <typename T>
class Products {
 public:
  Products(const Sizes &sizes, const Tensors<T> &tensors)
      : window_(sizes.window),
        tensors_(tensors),
        groups_(sizes.groups),
        outputs_(sizes.outputs),
        inputs_each_(window_.channels / groups_),
        outputs_each_(outputs_ / groups_),
        length_(window_.cells() * inputs_each_) {}

  __attribute__((noinline)) void Run(Part wanted, int64_t begin, int64_t end) {
    // Enough rows to repay the product's packing of the filter, and few enough to stay in cache.
    const int64_t block =
        std::min(end - begin, std::clamp<int64_t>((1 << 16) / length_ / 6, 8, 64) * 6);
    if (!IsPointwise()) patches_.reset(new T[tf::Count({block, length_})]);
    for (int64_t first = begin; first < end; first += block)
      for (int64_t group = 0; group < groups_; ++group)
        Block(wanted, first, std::min(block, end - first), group);
  }

 private:
  // Then the input's pixels are the patches.
  bool IsPointwise() const {
    for (const Axis *axis : {&window_.depth, &window_.height, &window_.width})
      if (axis->filter > 1 || axis->stride > 1 || axis->before || axis->after) return false;
    return true;
  }

  void Block(Part wanted, int64_t first, int64_t rows, int64_t group) {
    const int64_t column = group * outputs_each_,
                  x_at = first * window_.channels + group * inputs_each_;
    const int64_t y_at = first * outputs_ + column;
    const ptrdiff_t outputs = outputs_, stride = patches_ ? length_ : window_.channels;
    if (wanted == kInput) {
      T *patches = patches_ ? patches_.get() : tensors_.result + x_at;
      ops::Gemm<T>(rows, length_, outputs_each_, {tensors_.y + y_at, outputs},
                   {tensors_.w + column, 1, outputs}, patches, stride);
      if (patches_) Scatter(first, rows, tensors_.result + group * inputs_each_);
      return;
    }
    if (patches_) Gather(first, rows, tensors_.x + group * inputs_each_);
    const ops::Matrix<T> patches{patches_ ? patches_.get() : tensors_.x + x_at, stride};
    if (wanted == kOutput)
      ops::Gemm<T>(rows, outputs_each_, length_, patches, {tensors_.w + column, outputs},
                   tensors_.result + y_at, outputs);
    else
      ops::Gemm<T>(length_, outputs_each_, rows, patches.Transposed(), {tensors_.y + y_at, outputs},
                   tensors_.result + column, outputs, true);
  }

  // Calls body(part of a patch, its offset in the input, its length) for all that is no padding.
  template <typename Body>
  void ForPieces(T *patch, const Place &place, Body body) const {
    const bool joined = groups_ == 1 && window_.width.dilation == 1;
    const int64_t step = joined ? place.width.count : 1;
    window_.ForRows(place, [&](int64_t cell, int64_t pixel) {
      for (int64_t e = 0; e < place.width.count; e += step)
        body(patch + (cell + e) * inputs_each_,
             (pixel + e * window_.width.dilation) * window_.channels, step * inputs_each_);
    });
  }

  __attribute__((noinline)) void Gather(int64_t first, int64_t rows, const T *x) const {
    window_.ForPlaces(first, first + rows, [&](int64_t out, const Place &place) {
      T *patch = patches_.get() + (out - first) * length_;
      if (place.cells() < window_.cells()) std::memset(patch, 0, length_ * sizeof(T));
      ForPieces(patch, place, [&](T *piece, int64_t at, int64_t count) {
        std::memcpy(piece, x + at, count * sizeof(T));
      });
    });
  }

  __attribute__((noinline)) void Scatter(int64_t first, int64_t rows, T *x) const {
    window_.ForPlaces(first, first + rows, [&](int64_t out, const Place &place) {
      T *patch = patches_.get() + (out - first) * length_;
      ForPieces(patch, place, [&](const T *__restrict piece, int64_t at, int64_t count) {
        for (int64_t i = 0; i < count; ++i) x[at + i] += piece[i];
      });
    });
  }

  const Window &window_;
  const Tensors<T> tensors_;
  const int64_t groups_, outputs_, inputs_each_, outputs_each_, length_;
  std::unique_ptr<T[]> patches_;
};

// For groups with one input and one output each, whose matrices would be too thin.
inline void Depthwise(const Window &window, const Tensors<float> &t, Part wanted, int64_t begin,
                      int64_t end) {
  const int64_t channels = window.channels;
  // Where a cell of the window is in the input and in the filter.
  struct Tap {
    int64_t x, w;
  };
  std::vector<Tap> taps(window.cells());
  ops::Vectorised([&] {
    window.ForPlaces(begin, end, [&](int64_t out, const Place &place) {
      Tap *last = taps.data();
      window.ForCells(place, [&](int64_t cell, int64_t pixel) {
        *last++ = {pixel * channels, cell * channels};
      });
      const int64_t y = out * channels;
      if (wanted == kOutput)
        return ForChannels<float>(channels, [&](auto lanes, int64_t c) {
          decltype(+At(lanes, t.w)) sum = {};
          for (const Tap *tap = taps.data(); tap < last; ++tap)
            sum += At(lanes, t.x + tap->x + c) * At(lanes, t.w + tap->w + c);
          At(lanes, t.result + y + c) = sum;
        });
      for (const Tap *tap = taps.data(); tap < last; ++tap) {
        float *sums = t.result + (wanted == kInput ? tap->x : tap->w);
        const float *factors = wanted == kInput ? t.w + tap->w : t.x + tap->x;
        ForChannels<float>(channels, [&](auto lanes, int64_t c) {
          At(lanes, sums + c) += At(lanes, factors + c) * At(lanes, t.y + y + c);
        });
      }
    });
  });
}

template <typename T>
void Convolve(const Node &node, const Sizes &sizes, Part wanted, const Tensors<T> &tensors);

// A group with one input and several outputs is like several groups with a copy of that input.
inline void WithRepeatedChannels(const Node &node, Sizes sizes, Part wanted,
                                 Tensors<float> tensors) {
  Window &window = sizes.window;
  const int64_t count = window.batch * window.pixels_in() * window.channels,
                times = sizes.outputs / sizes.groups;
  std::vector<float> repeated(tf::Count({count, times}));
  float *result = tensors.result;
  if (wanted == kInput) {
    tensors.result = repeated.data();
  } else {
    for (int64_t k = 0; k < times; ++k)
      for (int64_t i = 0; i < count; ++i) repeated[i * times + k] = tensors.x[i];
    tensors.x = repeated.data();
  }
  sizes.groups = window.channels = sizes.outputs;
  Convolve(node, sizes, wanted, tensors);
  for (int64_t k = 0; wanted == kInput && k < times; ++k)
    for (int64_t i = 0; i < count; ++i) result[i] += repeated[i * times + k];
}

// No tensor may be empty. A gradient is added to the result.
template <typename T>
void Convolve(const Node &node, const Sizes &sizes, Part wanted, const Tensors<T> &tensors) {
  const Window &window = sizes.window;
  const bool is_depthwise =
      sizes.groups > 1 && sizes.groups == window.channels && sizes.outputs <= 8 * sizes.groups;
  if constexpr (std::is_same_v<T, float>)
    if (is_depthwise && sizes.outputs > sizes.groups)
      return WithRepeatedChannels(node, sizes, wanted, tensors);
  // Threads must not add to the same elements. Windows overlap within an image, and all of them
  // share the filter.
  const int64_t pixels = window.batch * window.pixels_out();
  const int64_t unit = wanted == kOutput ? 1 : wanted == kInput ? window.pixels_out() : pixels;
  const int64_t cost = window.cells() * (window.channels / sizes.groups) * sizes.outputs;
  node.ParallelFor(pixels / unit, 8 * kGrain / cost / unit + 1, [&](size_t begin, size_t end, int) {
    if constexpr (std::is_same_v<T, float>)
      if (is_depthwise) return Depthwise(window, tensors, wanted, begin * unit, end * unit);
    Products<T>(sizes, tensors).Run(wanted, begin * unit, end * unit);
  });
}

}  // namespace neural
