// Matrix products and Einsum. Each labels its operands' axes, and leaves the rest to a Contraction.
#include "contraction.h"

namespace tf {
namespace {

// The labels of a tensor's axes. Those below kBroadcast are letters. Broadcast axes count up from
// there, from the last one backwards.
using Subscripts = std::vector<int64_t>;
constexpr int64_t kBroadcast = 256;

__attribute__((cold, noinline)) Subscripts WithBroadcast(std::string_view before, int64_t count,
                                                         std::string_view after) {
  Subscripts labels(before.size() + count + after.size());
  int64_t *label = labels.data();
  for (unsigned char letter : before) *label++ = letter;
  while (count--) *label++ = kBroadcast + count;
  for (unsigned char letter : after) *label++ = letter;
  return labels;
}

// <complex> is slow to compile, and its product is not vectorised.
template <typename T>
struct Complex {
  T re, im;

  void operator+=(Complex z) { re += z.re, im += z.im; }
  Complex operator*(Complex z) const { return {re * z.re - im * z.im, re * z.im + im * z.re}; }
};

class Product : public Op {
 public:
  using Op::Op;

  void Run(const Node &node) override {
    const Tensor result = node.out(0);
    if (empty_) return void(std::fill_n(result.data<char>(), result.bytes(), 0));
    switch (result.dtype()) {
      case NNPKG_FLOAT32:
        return RunAs<float>(node);
      case NNPKG_FLOAT64:
        return RunAs<double>(node);
      case NNPKG_INT32:  // Unsigned numbers wrap as TensorFlow's signed ones do.
        return RunAs<uint32_t>(node);
      case NNPKG_INT64:
        return RunAs<uint64_t>(node);
      case NNPKG_COMPLEX64:
        return RunAs<Complex<float>>(node);
      default:
        return RunAs<Complex<double>>(node);
    }
  }

 protected:
  __attribute__((cold)) void PlanFor(const Node &node, const Subscripts (&subscripts)[3]) {
    Labels labels(kBroadcast + std::max(node.in(0).rank(), Second(node).rank()), Label{-1});
    empty_ = false;
    for (int operand = 0; operand < node.num_inputs(); ++operand) {
      const Tensor x = node.in(operand);
      node.RequireDtype(x, node.out(0));
      empty_ |= x.count() == 0;
      for (int axis = 0; axis < x.rank(); ++axis) {
        const int64_t name = subscripts[operand][axis], size = x.dim(axis);
        int64_t &known = labels[name].size;
        const bool broadcasts = name >= kBroadcast && (size == 1 || known == 1);
        REQUIRE(known == -1 || known == size || broadcasts, "the shapes %s and %s do not fit",
                Text(node.in(0).shape()).c_str(), Text(Second(node).shape()).c_str());
        if (known == -1 || known == 1) known = size;
      }
    }
    Shape shape(subscripts[kResult].size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      shape[axis] = labels[subscripts[kResult][axis]].size;
      REQUIRE(shape[axis] >= 0, "the result has a label that no input has");
    }
    node.SetShape(0, shape);
    if (empty_) return;

    // The labels are in the result's order, and then in the inputs'. So most need no copy.
    Labels ordered;
    std::vector<int64_t> places(labels.size(), -1);
    for (int operand : {kResult, kA, kB}) {
      const Subscripts &names = subscripts[operand];
      int64_t stride = operand == kResult ? Count(shape)
                       : names.empty()    ? 1
                                          : node.in(operand).count();
      for (size_t axis = 0; axis < names.size(); ++axis) {
        const int64_t size = operand == kResult ? shape[axis] : node.in(operand).dim(axis);
        int64_t &place = places[names[axis]];
        if (place < 0) place = ordered.size(), ordered.push_back(labels[names[axis]]);
        if (size > 1) ordered[place].strides[operand] += stride /= size;
      }
    }
    contraction_ = Contraction(ordered, node.num_inputs() == 2);
  }

  bool conjugate_[2] = {};

 private:
  static Tensor Second(const Node &node) { return node.in(node.num_inputs() - 1); }

  template <typename T>
  void RunAs(const Node &node) {
    const T *operands[2] = {node.in(0).data<T>(), Second(node).data<T>()};
    std::vector<char> conjugates[2];
    if constexpr (!std::is_arithmetic_v<T>)
      for (int i : {kA, kB}) {
        if (!conjugate_[i]) continue;
        conjugates[i].assign(node.in(i).bytes(), 0);
        T *copy = reinterpret_cast<T *>(conjugates[i].data());
        std::transform(operands[i], operands[i] + node.in(i).count(), copy, [](T z) {
          return T{z.re, -z.im};
        });
        operands[i] = copy;
      }
    contraction_.Run(node, operands[kA], operands[kB], node.out(0).data<T>(), node.out(0).count());
  }

  bool empty_ = false;
  Contraction contraction_;
};

enum class Batches { kNone, kEqual, kBroadcasting };

class MatrixProduct : public Product {
 public:
  __attribute__((cold, noinline)) MatrixProduct(const Node &node, Batches batches)
      : Product(node), batches_(batches) {
    const bool adjoint = batches != Batches::kNone;
    transposed_[kA] = node.Bool(adjoint ? "adj_x" : "transpose_a");
    transposed_[kB] = node.Bool(adjoint ? "adj_y" : "transpose_b");
    for (int i : {kA, kB}) conjugate_[i] = adjoint && transposed_[i];
  }

  __attribute__((cold)) void Plan(const Node &node) override {
    const Shape a = node.in(0).shape(), b = node.in(1).shape();
    const int64_t a_batch = node.in(0).rank() - 2, b_batch = node.in(1).rank() - 2;
    REQUIRE(batches_ == Batches::kNone ? !a_batch && !b_batch : a_batch >= 0 && b_batch >= 0,
            "the operands must be matrices, not %s and %s", Text(a).c_str(), Text(b).c_str());
    REQUIRE(
        batches_ != Batches::kEqual || std::equal(a.begin(), a.end() - 2, b.begin(), b.end() - 2),
        "the batches of %s and %s must be equal", Text(a).c_str(), Text(b).c_str());
    PlanFor(node, {WithBroadcast("", a_batch, transposed_[kA] ? "km" : "mk"),
                   WithBroadcast("", b_batch, transposed_[kB] ? "nk" : "kn"),
                   WithBroadcast("", std::max(a_batch, b_batch), "mn")});
  }

 private:
  Batches batches_;
  bool transposed_[2];
};

template <Batches kBatches>
struct MatMul : MatrixProduct {
  explicit MatMul(const Node &node) : MatrixProduct(node, kBatches) {}
};

class Einsum : public Product {
 public:
  __attribute__((cold, noinline)) explicit Einsum(const Node &node)
      : Product(node), equation_(node.String("equation")) {}

  __attribute__((cold)) void Plan(const Node &node) override {
    const std::string_view equation = equation_;
    const size_t arrow = equation.find("->");
    const std::string_view left = equation.substr(0, arrow);
    REQUIRE(
        arrow != left.npos && std::count(left.begin(), left.end(), ',') == node.num_inputs() - 1,
        "the equation '%s' must have a term for each input, and then '->'", equation_.c_str());
    const size_t comma = left.find(',');
    const Term terms[] = {Parsed(left.substr(0, comma)), Parsed(left.substr(comma + 1)),
                          Parsed(equation.substr(arrow + 2))};
    Subscripts subscripts[3];
    int64_t most = 0;
    for (int i = 0; i < node.num_inputs(); ++i) {
      const auto [before, after, has_ellipsis] = terms[i];
      const int64_t rest = node.in(i).rank() - static_cast<int64_t>(before.size() + after.size());
      REQUIRE(has_ellipsis ? rest >= 0 : rest == 0, "input %d, of the shape %s, does not fit '%s'",
              i, Text(node.in(i).shape()).c_str(), equation_.c_str());
      subscripts[i] = WithBroadcast(before, rest, after);
      most = std::max(most, rest);
    }
    REQUIRE(terms[kResult].has_ellipsis || !most, "the result of '%s' needs '...'",
            equation_.c_str());
    subscripts[kResult] = WithBroadcast(terms[kResult].before, most, terms[kResult].after);
    PlanFor(node, subscripts);
  }

 private:
  struct Term {
    std::string_view before, after;
    bool has_ellipsis;
  };

  __attribute__((cold, noinline)) Term Parsed(std::string_view text) const {
    const size_t dots = text.find("...");
    const Term term = dots == text.npos ? Term{text, "", false}
                                        : Term{text.substr(0, dots), text.substr(dots + 3), true};
    for (std::string_view letters : {term.before, term.after})
      REQUIRE(letters.find_first_of(".,->") == text.npos, "the equation '%s' is malformed",
              equation_.c_str());
    return term;
  }

  std::string equation_;
};

}  // namespace

#define TYPES "float32|float64|int32|int64|complex64|complex128"
#define PRODUCT "(" TYPES " x, " TYPES " y) -> (" TYPES ")"

NNPKG_LIBRARY(TF_OP("MatMul", PRODUCT, MatMul<Batches::kNone>),
              TF_OP("BatchMatMul", PRODUCT, MatMul<Batches::kEqual>),
              TF_OP("BatchMatMulV2", PRODUCT, MatMul<Batches::kBroadcasting>),
              TF_OP("BatchMatMulV3", PRODUCT, MatMul<Batches::kBroadcasting>),
              TF_OP("Einsum", "(" TYPES " x, " TYPES "? y) -> (" TYPES ")", Einsum));

}  // namespace tf
