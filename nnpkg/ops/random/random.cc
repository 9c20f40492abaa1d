// The random ops that give TensorFlow's own numbers for the same seeds.
#include <numeric>

#include "arrays/items.h"
#include "distributions.h"
#include "seeds.h"

namespace tf {
namespace {

// The base of the ops whose first input is the output's shape.
struct Shaped : RandomOp {
  using RandomOp::RandomOp;
  bool ShapesRead(const Node &, int input) const override { return !input; }
  void Plan(const Node &node) override { node.SetShape(0, node.in(0).OfRank(1, "shape").Ints()); }
  Philox Generator(const Node &node) {
    return Take(node, 1, node.out(0).count() * kBlocksPerValue);
  }
};

struct Filled : Shaped {
  using Filler = void (*)(Philox, const Tensor &);
  Filled(const Node &node, Seeds seeds, Filler filler) : Shaped(node, seeds), fill(filler) {}
  void Run(const Node &node) override { fill(Generator(node), node.out(0)); }
  Filler fill;
};

struct Integers : Shaped {
  using Shaped::Shaped;
  void Run(const Node &node) override {
    const Tensor out = node.out(0), first = node.in(node.num_inputs() - 2).Scalar("minval"),
                 last = node.in(node.num_inputs() - 1).Scalar("maxval");
    node.RequireDtype(first, out);
    node.RequireDtype(last, out);
    const int64_t low = first.Int(0), high = last.Int(0);
    REQUIRE(low < high || !out.count(), "minval must be below maxval");
    FillIntegers(Generator(node), out, low, static_cast<uint64_t>(high) - low);
  }
};

double FloatAt(const Tensor &tensor, int64_t index) {
  if (tensor.dtype() == NNPKG_FLOAT32) return tensor.data<float>()[index];
  if (tensor.dtype() == NNPKG_FLOAT64) return tensor.data<double>()[index];
  if (tensor.dtype() == NNPKG_FLOAT16) return float(tensor.data<Float16>()[index]);
  return float(tensor.data<BFloat16>()[index]);
}

struct Multinomial : RandomOp {
  using RandomOp::RandomOp;
  bool ShapesRead(const Node &, int input) const override { return input == 1; }

  void Plan(const Node &node) override {
    REQUIRE(node.in(0).OfRank(2, "logits").dim(1), "logits must have at least one class");
    node.SetShape(0, {node.in(0).dim(0), node.in(1).Scalar("num_samples").Int(0)});
  }

  void Run(const Node &node) override {
    const Tensor logits = node.in(0), out = node.out(0);
    const int64_t rows = out.dim(0), samples = out.dim(1), classes = logits.dim(1);
    Stream stream(Take(node, 2, rows * ((samples + 3) / 4 * 8) * kBlocksPerValue));
    for (int64_t row = 0; row < rows; ++row) {
      Accumulate(logits, row * classes);
      for (int64_t i = row * samples; i < (row + 1) * samples; ++i) {
        const double drawn = stream.Double() * sums.back();
        const int64_t chosen = std::upper_bound(sums.begin(), sums.end(), drawn) - sums.begin();
        if (out.dtype() == NNPKG_INT64)
          out.data<int64_t>()[i] = chosen;
        else
          out.data<int32_t>()[i] = chosen;
      }
    }
  }

  // The running sums of one row's weights. A logit that is not finite has none.
  void Accumulate(const Tensor &logits, int64_t index) {
    sums.resize(logits.dim(1));
    double top = -INFINITY, total = 0;
    for (double &logit : sums)
      if (std::isfinite(logit = FloatAt(logits, index++))) top = std::max(top, logit);
    for (double &logit : sums) logit = total += std::isfinite(logit) ? std::exp(logit - top) : 0;
  }

  std::vector<double> sums;
};

struct Shuffle : RandomOp {
  using RandomOp::RandomOp;
  bool ShapesInRun(const Node &node) const override { return node.in(0).dtype() == NNPKG_STRING; }

  void Plan(const Node &node) override {
    node.RequireDtype(node.out(0), node.in(0));
    node.SetShape(0, node.in(0).shape());
  }

  void Run(const Node &node) override {
    const Tensor in = node.in(0);
    const size_t rows = in.count() > 1 ? in.dim(0) : 1, bytes = in.count() / rows * SizeOfItem(in);
    Stream stream(Take(node, 1, (rows + 2) / 4));
    std::vector<uint32_t> order(rows);
    std::iota(order.begin(), order.end(), 0);
    for (size_t i = 0; i + 1 < rows; ++i)
      std::swap(order[i], order[i + stream.Word() % (rows - i)]);

    const Source source(in);
    const bool is_text = in.dtype() == NNPKG_STRING;
    std::vector<nnpkg_string> strings(is_text ? in.count() : 0);
    char *out = is_text ? reinterpret_cast<char *>(strings.data()) : node.out(0).data<char>();
    for (size_t i = 0; bytes && i < rows; ++i)
      memcpy(out + i * bytes, source.data() + order[i] * bytes, bytes);
    if (is_text) Check(nnpkg_set_strings(node.get(), 0, strings.data()));
  }
};

// Gives a key and a counter if it has a seed, and the algorithm if it has an output left.
struct Describe : Op {
  using Op::Op;
  void Plan(const Node &node) override {
    for (int i = 0; i < node.num_outputs(); ++i)
      node.SetShape(i, i < 2 * node.num_inputs() ? Shape{i + 1} : Shape{});
  }

  void Run(const Node &node) override {
    if (node.num_outputs() != 2) *node.out(node.num_outputs() - 1).data<int32_t>() = kPhilox;
    if (!node.num_inputs()) return;
    const Philox generator = FromSeedInput(node.in(0));
    *node.out(0).data<uint64_t>() = generator.key;
    node.out(1).data<uint64_t>()[0] = generator.low;
    node.out(1).data<uint64_t>()[1] = generator.high;
  }
};

template <typename Kind, Seeds kSeeds, auto... kRest>
struct With : Kind {
  explicit With(const Node &node) : Kind(node, kSeeds, kRest...) {}
};

}  // namespace

#define SEED ", " TF_INDEX " seed"
#define KEY ", uint64 key, uint64 counter, int32 alg"
#define SHAPE "(" TF_INDEX " shape"
#define BOUNDS ", " TF_INDEX " minval, " TF_INDEX " maxval) -> (" TF_INDEX ")"
#define FLOATS ") -> (" TF_FLOAT ")"
#define BITS ") -> (int32|int64|uint32|uint64)"
#define LOGITS "(" TF_FLOAT " logits, int32 num_samples"

// An op with a generator of its own, and its two stateless forms.
#define THREE_FORMS(name, stateless, fill)                                    \
  TF_OP(name, SHAPE FLOATS, With<Filled, Seeds::kAttributes, fill>),          \
      TF_OP(stateless, SHAPE SEED FLOATS, With<Filled, Seeds::kInput, fill>), \
      TF_OP(stateless "V2", SHAPE KEY FLOATS, With<Filled, Seeds::kKeyCounter, fill>)

NNPKG_LIBRARY(
    THREE_FORMS("RandomUniform", "StatelessRandomUniform", FillUniform),
    THREE_FORMS("RandomStandardNormal", "StatelessRandomNormal", FillNormal),
    THREE_FORMS("TruncatedNormal", "StatelessTruncatedNormal", FillTruncatedNormal),
    TF_OP("RandomUniformInt", SHAPE BOUNDS, With<Integers, Seeds::kAttributes>),
    TF_OP("StatelessRandomUniformInt", SHAPE SEED BOUNDS, With<Integers, Seeds::kInput>),
    TF_OP("StatelessRandomUniformIntV2", SHAPE KEY BOUNDS, With<Integers, Seeds::kKeyCounter>),
    TF_OP("StatelessRandomUniformFullInt", SHAPE SEED BITS, With<Filled, Seeds::kInput, FillBits>),
    TF_OP("StatelessRandomUniformFullIntV2", SHAPE KEY BITS,
          With<Filled, Seeds::kKeyCounter, FillBits>),
    TF_OP("Multinomial", LOGITS ") -> (" TF_INDEX ")", With<Multinomial, Seeds::kAttributes>),
    TF_OP("StatelessMultinomial", LOGITS SEED ") -> (" TF_INDEX ")",
          With<Multinomial, Seeds::kInput>),
    TF_OP("RandomShuffle", "(" TF_VALUE " value) -> (any)", With<Shuffle, Seeds::kAttributes>),
    TF_OP("StatelessShuffle", "(" TF_VALUE " value" KEY ") -> (any)",
          With<Shuffle, Seeds::kKeyCounter>),
    TF_OP("StatelessRandomGetAlg", "() -> (int32)", Describe),
    TF_OP("StatelessRandomGetKeyCounter", "(" TF_INDEX " seed) -> (uint64, uint64)", Describe),
    TF_OP("StatelessRandomGetKeyCounterAlg", "(" TF_INDEX " seed) -> (uint64, uint64, int32)",
          Describe));

}  // namespace tf
