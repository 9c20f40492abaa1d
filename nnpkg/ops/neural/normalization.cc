// The ops that scale and shift each channel: BiasAdd and batch normalization.
#include "op.h"

namespace {

using namespace neural;

// Walks a tensor in either layout, in loops that the compiler can vectorise.
class Channels {
 public:
  Channels(const tf::Tensor &x, bool first) : total_(x.count()), count_(x.dim(first ? 1 : -1)) {
    if (first && total_) inner_ = total_ / x.dim(0) / count_;
  }

  int64_t count() const { return count_; }

  // Calls body(position, channel) for each element.
  template <typename Body>
  void ForEach(Body body) const {
    for (int64_t start = 0; start < total_; start += count_ * inner_)
      if (inner_ == 1) {
        for (int64_t c = 0; c < count_; ++c) body(start + c, c);
      } else {
        for (int64_t c = 0; c < count_; ++c)
          for (int64_t i = 0; i < inner_; ++i) body(start + c * inner_ + i, c);
      }
  }

 private:
  int64_t total_, count_, inner_ = 1;
};

// Integers and complex numbers are left to Python.
struct BiasAdd : tf::Op {
  using Op::Op;

  RARELY void Plan(const Node &node) override {
    const tf::Tensor x = node.in(0);
    node.RequireDtype(node.in(1), x);
    node.RequireDtype(node.out(0), x);
    REQUIRE(x.rank() >= 2, "value must have 2 or more dimensions, not %d", x.rank());
    first_ = ChannelsFirst(node);
    RequireShape(node.in(1), {Channels(x, first_).count()}, "bias");
    node.SetShape(0, x.shape());
  }

  void Run(const Node &node) override {
    InItsType(node, [&](auto zero) {
      using T = decltype(zero);
      const StagedInput<T> x(node.in(0)), bias(node.in(1));
      const Staged<T> y(node.out(0));
      Tuned<T>([&] { Add(Channels(node.in(0), first_), x.data(), bias.data(), y.data()); });
      y.Finish();
    });
  }

 private:
  template <typename T>
  static void Add(Channels channels, const T *x, const T *__restrict bias, T *__restrict y) {
    channels.ForEach([=](int64_t at, int64_t c) { y[at] = x[at] + bias[c]; });
  }

  bool first_ = false;
};

class FusedBatchNorm : public tf::Op {
  // The positions of the inputs, and of the outputs after the first.
  enum { kScale = 1, kOffset, kMean, kVariance };
  enum { kNewMean = 1, kNewVariance, kUsedMean, kUsedVariance, kReserved };

 public:
  using Op::Op;

  RARELY void Plan(const Node &node) override {
    const tf::Tensor x = node.in(0);
    node.RequireDtype(node.out(0), x);
    REQUIRE(x.rank() == 4 || x.rank() == 5, "x must have 4 or 5 dimensions, not %d", x.rank());
    first_ = ChannelsFirst(node);
    is_training_ = node.Bool("is_training");
    epsilon_ = node.Float("epsilon");
    factor_ = node.Float("exponential_avg_factor");
    const Shape channels = {Channels(x, first_).count()};
    const char *names[] = {"x", "scale", "offset", "mean", "variance"};
    for (int i = kScale; i <= kVariance; ++i) {
      node.in(i).OfRank(1, names[i]);
      if (i < kMean || !is_training_ || factor_ != 1) RequireShape(node.in(i), channels, names[i]);
    }
    node.SetShape(0, x.shape());
    for (int i = kNewMean; i < node.num_outputs(); ++i)
      node.SetShape(i, i == kReserved ? Shape() : channels);
  }

  void Run(const Node &node) override {
    const Channels channels(node.in(0), first_);
    const StagedInput<float> x(node.in(0));
    const Staged<float> y(node.out(0));
    float *mean = node.out(kUsedMean).data<float>(),
          *variance = node.out(kUsedVariance).data<float>();
    if (is_training_) {
      Train(node, channels, x.data(), mean, variance);
    } else {
      for (int i = kNewMean; i <= kUsedVariance; ++i)
        std::copy_n(node.in(i % 2 ? kMean : kVariance).data<float>(), channels.count(),
                    node.out(i).data<float>());
    }
    if (node.num_outputs() > kReserved) *node.out(kReserved).data<float>() = 0;
    std::vector<float> gain(channels.count());
    for (int64_t c = 0; c < channels.count(); ++c)
      gain[c] = node.in(kScale).data<float>()[c] / std::sqrt(variance[c] + epsilon_);
    ops::Vectorised([&] {
      Normalize(channels, x.data(), mean, gain.data(), node.in(kOffset).data<float>(), y.data());
    });
    y.Finish();
  }

 private:
  static void Normalize(Channels channels, const float *x, const float *mean, const float *gain,
                        const float *offset, float *__restrict y) {
    channels.ForEach(
        [=](int64_t at, int64_t c) { y[at] = (x[at] - mean[c]) * gain[c] + offset[c]; });
  }

  // Finds the batch's mean and variance, and blends them into the running ones.
  void Train(const Node &node, Channels channels, const float *x, float *mean,
             float *variance) const {
    if (!channels.count()) return;
    const double samples = node.in(0).count() / channels.count();
    std::vector<double> sums(channels.count()), squares(channels.count());
    channels.ForEach([&](int64_t at, int64_t c) { sums[c] += x[at]; });
    for (double &sum : sums) sum /= samples;
    channels.ForEach(
        [&](int64_t at, int64_t c) { squares[c] += (x[at] - sums[c]) * (x[at] - sums[c]); });
    auto blend = [&](int input, int64_t c, double value) {
      return factor_ == 1 ? value
                          : (1 - factor_) * node.in(input).data<float>()[c] + factor_ * value;
    };
    for (int64_t c = 0; c < channels.count(); ++c) {
      mean[c] = sums[c];
      variance[c] = squares[c] / samples;
      const double unbiased = squares[c] / samples * (samples / std::max(1., samples - 1));
      node.out(kNewMean).data<float>()[c] = blend(kMean, c, sums[c]);
      node.out(kNewVariance).data<float>()[c] = blend(kVariance, c, unbiased);
    }
  }

  bool first_ = false, is_training_ = false;
  float epsilon_ = 0, factor_ = 1;
};

}  // namespace

#define BIAS_ADD "(" TF_FLOAT " value, " TF_FLOAT " bias) -> (any)"
#define BATCH_NORM                                                                              \
  "(float16|bfloat16|float32 x, float32 scale, float32 offset, float32 mean, float32 variance)" \
  " -> (any y, float32 batch_mean, float32 batch_variance, float32, float32"

NNPKG_LIBRARY(TF_OP("BiasAdd", BIAS_ADD, BiasAdd), TF_OP("BiasAddV1", BIAS_ADD, BiasAdd),
              TF_OP("FusedBatchNorm", BATCH_NORM ")", FusedBatchNorm),
              TF_OP("FusedBatchNormV2", BATCH_NORM ")", FusedBatchNorm),
              TF_OP("FusedBatchNormV3", BATCH_NORM ", float32)", FusedBatchNorm));
