// Where a random op gets its generator from.
#pragma once

#include <random>

#include "philox.h"
#include "tensorflow.h"

namespace tf {

enum class Seeds {
  kAttributes,  // `seed` and `seed2`. The node keeps its generator from run to run.
  kInput,       // One input with two seeds.
  kKeyCounter,  // Three inputs: key, counter and algorithm.
};

constexpr int kPhilox = 1, kAnyAlgorithm = 3;

inline Philox FromSeedInput(const Tensor &seed) {
  REQUIRE(seed.shape() == Shape{2}, "seed must have the shape [2], not %s",
          Text(seed.shape()).c_str());
  return Philox::Scrambled(seed.Int(0), seed.Int(1));
}

class RandomOp : public Op {
 public:
  RandomOp(const Node &node, Seeds seeds) : Op(node), seeds_(seeds) {
    if (seeds != Seeds::kAttributes) return;
    start_.key = node.Int("seed");
    start_.high = node.Int("seed2");
    RandomOp::Reset();
  }

  void Reset() override {
    next_ = start_;
    if (seeds_ != Seeds::kAttributes || start_.key || start_.high) return;
    std::random_device entropy;
    for (uint64_t *half : {&next_.key, &next_.high}) *half = uint64_t{entropy()} << 32 | entropy();
  }

 protected:
  // The generator for this run. Any seeds start at `input`. A kept one moves on by `blocks`.
  Philox Take(const Node &node, int input, uint64_t blocks) {
    if (seeds_ == Seeds::kInput) return FromSeedInput(node.in(input));
    if (seeds_ == Seeds::kKeyCounter) {
      const Tensor key = node.in(input), counter = node.in(input + 1);
      const int64_t algorithm = node.in(input + 2).Scalar("alg").Int(0);
      REQUIRE(algorithm == kPhilox || algorithm == kAnyAlgorithm,
              "of the algorithms, it has only Philox, as TensorFlow has without XLA");
      REQUIRE(key.shape() == Shape{1} && counter.rank() == 1 && counter.count() >= 2,
              "key must have the shape [1], and counter [2]");
      return {*key.data<uint64_t>(), counter.data<uint64_t>()[0], counter.data<uint64_t>()[1]};
    }
    const Philox taken = next_;
    next_.Skip(blocks);
    return taken;
  }

 private:
  Seeds seeds_;
  Philox start_, next_;
};

}  // namespace tf
