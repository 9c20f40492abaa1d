// Max and average pooling in two and three dimensions, and their gradients.
#include <limits>

#include "pooling_winners.h"

namespace {

using namespace neural;

struct Maximum {
  // As in TensorFlow, NaN never wins, and neither does minus infinity.
  template <typename T>
  static constexpr T kStart = std::numeric_limits<T>::lowest();
  static constexpr bool kDivides = false;

  template <typename T>
  static void Take(T &best, const T &value) {
    best = value > best ? value : best;
  }
};

struct Average {
  template <typename T>
  static constexpr T kStart = 0;
  static constexpr bool kDivides = true;

  template <typename T>
  static void Take(T &sum, const T &value) {
    sum += value;
  }
};

// First pools whole rows of the input into `merged`, which is dense work for any number of
// channels, and then pools along that one row.
template <typename Kind, typename T>
void PoolRow(const Window &window, Place place, const T *x, T *__restrict merged, T *y) {
  const int64_t channels = window.channels, length = window.width.size * channels;
  std::fill_n(merged, length, Kind::template kStart<T>);
  window.ForRows(place, [&](int64_t, int64_t pixel) {
    const T *row = x + pixel * channels;
    for (int64_t i = 0; i < length; ++i) Kind::Take(merged[i], row[i]);
  });
  for (int64_t column = 0; column < window.width.out; ++column, y += channels) {
    place.width = window.width.Clip(column);
    const T *first = merged + place.width.at * channels;
    const T count = place.cells();
    ForChannels<T>(channels, [&](auto lanes, int64_t c) {
      auto result = At(lanes, first + c);
      for (int64_t e = 1; e < place.width.count; ++e) {
        const auto value = At(lanes, first + e * channels + c);
        Kind::Take(result, value);
      }
      At(lanes, y + c) = Kind::kDivides ? result / count : result;
    });
  }
}

template <typename Kind, typename T>
void PoolAll(const Node &node, const Window &window) {
  const StagedInput<T> x(node.in(0), window.channel_axis);
  const Staged<T> y(node.out(0), window.channel_axis);
  const int64_t length = window.width.size * window.channels;
  const int64_t rows = window.batch * window.depth.out * window.height.out;
  node.ParallelFor(rows, kGrain / length + 1, [&](size_t begin, size_t end, int) {
    const std::unique_ptr<T[]> merged(new T[length]);
    Tuned<T>([&] {
      for (size_t row = begin; row < end; ++row)
        PoolRow<Kind>(window, window.Row(row), x.data(), merged.get(),
                      y.data() + row * window.width.out * window.channels);
    });
  });
  y.Finish();
}

class Pool : public Pooling {
 public:
  Pool(const Node &node, int spatial, bool is_max)
      : Pooling(node, spatial, 1), is_max_(is_max), may_pool_channels_(is_max && spatial == 2) {}

  RARELY void Plan(const Node &node) override {
    const tf::Tensor x = node.in(0);
    node.RequireDtype(node.out(0), x);
    RequireSameQuantization(*x.get(), *node.out(0).get());
    const Shape size = List(node, "ksize", 0);
    if (may_pool_channels_ && !ChannelsFirst(node) && size.size() == 4 && size[3] > 1)
      return PlanChannels(node, size);
    node.SetShape(0, PlanWindow(node, x.shape()));
  }

  void Run(const Node &node) override {
    InItsType(node, [&](auto zero) {
      using T = decltype(zero);
      is_max_ ? PoolAll<Maximum, T>(node, window_) : PoolAll<Average, T>(node, window_);
    });
  }

 private:
  static void RequireSameQuantization(const nnpkg_tensor &x, const nnpkg_tensor &y) {
    if (!x.num_scales || !y.num_scales) return;
    REQUIRE(x.num_scales == 1 && y.num_scales == 1 && x.zero_points[0] == y.zero_points[0] &&
                std::abs(x.scales[0] - y.scales[0]) <= 1e-6,
            "the input and the output must have the same scale and zero point");
  }

  // Pooling over channels is pooling along rows that are one pixel's channels.
  void PlanChannels(const Node &node, const Shape &size) {
    Shape shape = node.in(0).OfRank(4, "the input").shape();
    REQUIRE(size == (Shape{1, 1, 1, size[3]}) && List(node, "strides", 1) == size &&
                shape[3] % size[3] == 0 && node.String("padding") != "EXPLICIT",
            "a window over channels must divide them, equal its stride and cover one pixel");
    window_ = Window();
    window_.batch = node.in(0).count() / std::max<int64_t>(1, shape[3]);
    window_.channels = 1;
    window_.width = {shape[3], size[3], size[3], 1, 0, 0, shape[3] / size[3]};
    shape[3] = window_.width.out;
    node.SetShape(0, shape);
  }

  bool is_max_, may_pool_channels_;
};

// Takes the input's shape and the gradient.
struct AvgPoolGrad : Pooling {
  AvgPoolGrad(const Node &node, int spatial) : Pooling(node, spatial, 2) {}

  bool ShapesRead(const Node &, int input) const override { return input == 0; }

  RARELY void Plan(const Node &node) override {
    node.RequireDtype(node.out(0), node.in(1));
    const Shape input = node.in(0).OfRank(1, "orig_input_shape").Ints();
    RequireShape(node.in(1), PlanWindow(node, input), "grad");
    node.SetShape(0, input);
  }

  void Run(const Node &node) override {
    InItsType(node, [&](auto zero) {
      using T = decltype(zero);
      const StagedInput<T> dy(node.in(1), window_.channel_axis);
      const Staged<T> dx(node.out(0), window_.channel_axis);
      T *sums = dx.Zeroed();
      const int64_t channels = window_.channels, pixels = node.in(1).count() / channels;
      window_.ForPlaces(0, pixels, [&](int64_t out, const Place &place) {
        const T share = T(1) / place.cells(), *__restrict from = dy.data() + out * channels;
        window_.ForCells(place, [&](int64_t, int64_t pixel) {
          T *__restrict to = sums + pixel * channels;
          for (int64_t c = 0; c < channels; ++c) to[c] += share * from[c];
        });
      });
      dx.Finish();
    });
  }
};

template <int kSpatial>
using MaxPool = With<Pool, kSpatial, true>;
template <int kSpatial>
using AvgPool = With<Pool, kSpatial, false>;

}  // namespace

#define SIZES ", int32 ksize, int32 strides"
#define BACKWARD(dtypes) "(" dtypes " orig_input, " dtypes " orig_output, " dtypes " grad"
#define OPTIONS ", *, int[] ksize, int[] strides, str padding"
#define LITE_3D "(float32|int8|int16 input" OPTIONS ", str data_format) -> (float32|int8|int16)"

// One of TFLite's own custom ops, which has TensorFlow's attributes but not its `T`.
#define LITE_OP(name, schema, ...)                                                               \
  NNPKG_OP(name, "", 1, 1, schema, (tf::Op::Create<__VA_ARGS__>), tf::Op::Prepare, tf::Op::Eval, \
           tf::Op::Forget, tf::Op::Destroy)

NNPKG_LIBRARY(
    TF_OP("MaxPool", "(" TF_REAL " input) -> (any)", MaxPool<2>),
    TF_OP("MaxPoolV2", "(" TF_REAL " input" SIZES ") -> (any)", MaxPool<2>),
    TF_OP("MaxPool3D", "(" TF_FLOAT " input) -> (any)", MaxPool<3>),
    TF_OP("AvgPool", "(" TF_FLOAT " value) -> (any)", AvgPool<2>),
    TF_OP("AvgPool3D", "(" TF_FLOAT " input) -> (any)", AvgPool<3>),
    TF_OP("MaxPoolWithArgmax", "(" TF_REAL " input) -> (any, " TF_INDEX " argmax)",
          MaxPoolWithArgmax),
    TF_OP("MaxPoolGrad", BACKWARD(TF_REAL) ") -> (any)", With<MaxPoolGrad, 2, 1>),
    TF_OP("MaxPoolGradV2", BACKWARD(TF_REAL) SIZES ") -> (any)", With<MaxPoolGrad, 2, 1>),
    TF_OP("MaxPoolGradGrad", BACKWARD(TF_REAL) ") -> (any)", With<MaxPoolGrad, 2, 2>),
    TF_OP("MaxPoolGradGradV2", BACKWARD(TF_REAL) SIZES ") -> (any)", With<MaxPoolGrad, 2, 2>),
    TF_OP("MaxPool3DGrad", BACKWARD(TF_FLOAT) ") -> (any)", With<MaxPoolGrad, 3, 1>),
    TF_OP("MaxPool3DGradGrad", BACKWARD(TF_FLOAT) ") -> (any)", With<MaxPoolGrad, 3, 2>),
    TF_OP("MaxPoolGradWithArgmax",
          "(" TF_REAL " input, " TF_REAL " grad, " TF_INDEX " argmax) -> (any)",
          MaxPoolGradWithArgmax),
    TF_OP("AvgPoolGrad", "(int32 orig_input_shape, " TF_FLOAT " grad) -> (any)",
          With<AvgPoolGrad, 2>),
    TF_OP("AvgPool3DGrad", "(int32 orig_input_shape, " TF_FLOAT " grad) -> (any)",
          With<AvgPoolGrad, 3>),
    LITE_OP("MaxPool3D", LITE_3D, MaxPool<3>), LITE_OP("AveragePool3D", LITE_3D, AvgPool<3>),
    LITE_OP("AvgPool3D", LITE_3D, AvgPool<3>),
    LITE_OP("MaxPoolWithArgmax",
            "(float32 input" OPTIONS ", bool include_batch_in_index) -> (float32, int32 argmax)",
            MaxPoolWithArgmax));
