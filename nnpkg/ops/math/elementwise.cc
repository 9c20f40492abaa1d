// The elementwise ops that converted models have most, and those that numpy lacks.
#include <complex>
#include <functional>

#include "approximations.h"
#include "broadcast.h"
#include "loops.h"

namespace tf {
namespace {

struct Erf {
  float operator()(float x) const { return approximate::Erf(x); }
  double operator()(double x) const { return std::erf(x); }
};

struct Erfc {
  template <typename T>
  T operator()(T x) const {
    return std::erfc(x);
  }
};

struct Softplus {
  float operator()(float x) const {
    using namespace approximate;
    return AtLeast(x, 0) + Log1pOfFraction(ExpOfNegative(-std::fabs(x)));
  }
  double operator()(double x) const {
    return std::max(x, 0.0) + std::log1p(std::exp(-std::fabs(x)));
  }
};

struct Softsign {
  template <typename T>
  T operator()(T x) const {
    return x / (1 + std::fabs(x));
  }
};

struct Selu {
  static constexpr double kScale = 1.0507009873554805, kLimit = 1.7580993408473768;
  float operator()(float x) const {
    const float below = approximate::Expm1OfNegative(-std::fabs(x));
    return Choose(x < 0, float{kLimit} * below, float{kScale} * x);
  }
  double operator()(double x) const { return x < 0 ? kLimit * std::expm1(x) : kScale * x; }
};

struct ReluGrad {
  // A product, as in TensorFlow, so a gradient that is not finite gives NaN and never 0.
  float operator()(float gradient, float x) const { return gradient * Choose(x > 0, 1.f, 0.f); }
  double operator()(double gradient, double x) const { return gradient * (x > 0); }
};

struct Angle {
  float operator()(Complex<float> z) const { return approximate::Atan2(z.imag, z.real); }
  double operator()(Complex<double> z) const { return std::atan2(z.imag, z.real); }
};

struct Magnitude {
  float operator()(Complex<float> z) const { return approximate::Hypot(z.real, z.imag); }
  double operator()(Complex<double> z) const { return std::hypot(z.real, z.imag); }
};

struct Join {
  template <typename T>
  Complex<T> operator()(T real, T imag) const {
    return {real, imag};
  }
};

// Add and Sub, which take a complex number part by part.
template <typename Operator>
struct ByParts {
  template <typename T>
  T operator()(T x, T y) const {
    return Operator()(x, y);
  }
  template <typename T>
  Complex<T> operator()(Complex<T> x, Complex<T> y) const {
    return {Operator()(x.real, y.real), Operator()(x.imag, y.imag)};
  }
};
using Add = ByParts<std::plus<>>;
using Sub = ByParts<std::minus<>>;

struct Mul {
  template <typename T>
  T operator()(T x, T y) const {
    return 1u * x * y;  // Two uint16 would be multiplied as ints, which may overflow.
  }
  template <typename T>
  Complex<T> operator()(Complex<T> x, Complex<T> y) const {
    return {x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real};
  }
};

struct Div {
  template <typename T>
  T operator()(T x, T y) const {
    return x / y;
  }
  template <typename T>
  Complex<T> operator()(Complex<T> x, Complex<T> y) const {
    const auto z = std::complex<T>(x.real, x.imag) / std::complex<T>(y.real, y.imag);
    return {z.real(), z.imag()};
  }
};

// What an op does with one dtype of input. The 16-bit floats get the loop for float32.
struct Choice {
  Loop loop;
  int output_dtype;
};
using Chooser = Choice (*)(int dtype);

template <typename Function>
Choice OnFloats(int dtype) {
  return {dtype == NNPKG_FLOAT64 ? Map<Function, double> : FastMap<Function, float>, dtype};
}

template <typename Function>
Choice OnFloatsAndComplex(int dtype) {
  if (dtype == NNPKG_COMPLEX64) return {Map<Function, Complex<float>>, dtype};
  if (dtype == NNPKG_COMPLEX128) return {Map<Function, Complex<double>>, dtype};
  return OnFloats<Function>(dtype);
}

// Signed integers wrap around as the unsigned ones do, so they share their loops.
template <typename Function>
Choice OnNumbers(int dtype) {
  if (dtype == NNPKG_INT8 || dtype == NNPKG_UINT8) return {Map<Function, uint8_t>, dtype};
  if (dtype == NNPKG_INT16 || dtype == NNPKG_UINT16) return {Map<Function, uint16_t>, dtype};
  if (dtype == NNPKG_INT32 || dtype == NNPKG_UINT32) return {Map<Function, uint32_t>, dtype};
  if (dtype == NNPKG_INT64 || dtype == NNPKG_UINT64) return {Map<Function, uint64_t>, dtype};
  return OnFloatsAndComplex<Function>(dtype);
}

template <typename Function>
Choice FromComplex(int dtype) {
  if (dtype == NNPKG_COMPLEX64) return {FastMap<Function, Complex<float>, float>, NNPKG_FLOAT32};
  return {Map<Function, Complex<double>, double>, NNPKG_FLOAT64};
}

Choice ToComplex(int dtype) {
  if (dtype == NNPKG_FLOAT32) return {Map<Join, float, Complex<float>>, NNPKG_COMPLEX64};
  return {Map<Join, double, Complex<double>>, NNPKG_COMPLEX128};
}

class Elementwise : public Op {
 public:
  Elementwise(const Node &node, Chooser choose, bool broadcasts)
      : Op(node), choose_(choose), broadcasts_(broadcasts) {}

  void Plan(const Node &node) override {
    const Choice choice = choose_(node.in(0).dtype());
    loop_ = choice.loop;
    node.RequireDtype(node.in(node.num_inputs() - 1), node.in(0));
    REQUIRE(node.out(0).dtype() == choice.output_dtype, "its output's dtype must fit its input's");
    if (node.in(0).dtype() == NNPKG_FLOAT16) ComputeAsFloat<Float16>();
    if (node.in(0).dtype() == NNPKG_BFLOAT16) ComputeAsFloat<BFloat16>();
    const Shape x = node.in(0).shape(), y = node.in(node.num_inputs() - 1).shape();
    REQUIRE(broadcasts_ || x == y, "the shapes %s and %s must be equal", Text(x).c_str(),
            Text(y).c_str());
    node.SetShape(0, BroadcastShape(x, y));
    for (int i = 0; i < node.num_inputs(); ++i) readers_[i].Plan(node.in(i), node.out(0));
  }

  void Run(const Node &node) override {
    const size_t item = ItemSize(node.out(0).dtype());
    ForBlocks(node, [&](size_t first, size_t count) {
      Buffer buffers[2];
      float widened[2][kBlock], result[kBlock];
      const void *inputs[2] = {};
      for (int i = 0; i < node.num_inputs(); ++i) {
        inputs[i] = readers_[i].Read(node.in(i), first, count, buffers[i].bytes);
        if (!widen_) continue;
        widen_(inputs[i], nullptr, widened[i], count);
        inputs[i] = widened[i];
      }
      void *out = node.out(0).data<char>() + first * item;
      loop_(inputs[0], inputs[1], narrow_ ? result : out, count);
      if (narrow_) narrow_(result, nullptr, out, count);
    });
  }

 private:
  template <typename Half>
  void ComputeAsFloat() {
    widen_ = FastMap<StaticCast<float>, Half, float>;
    narrow_ = FastMap<StaticCast<Half>, float, Half>;
  }

  Chooser choose_;
  bool broadcasts_;
  Loop loop_ = nullptr, widen_ = nullptr, narrow_ = nullptr;
  BroadcastReader readers_[2];
};

template <Chooser kChoose, bool kBroadcasts = true>
struct Kernel : Elementwise {
  explicit Kernel(const Node &node) : Elementwise(node, kChoose, kBroadcasts) {}
};

}  // namespace

#define COMPLEX "complex64|complex128"
#define UNARY(dtypes) "(" dtypes " x) -> (any)"
#define BINARY(dtypes) "(" dtypes " x, " dtypes " y) -> (any)"

NNPKG_LIBRARY(TF_OP("Erf", UNARY(TF_FLOAT), Kernel<OnFloats<Erf>>),
              TF_OP("Erfc", UNARY(TF_FLOAT), Kernel<OnFloats<Erfc>>),
              TF_OP("Softplus", UNARY(TF_FLOAT), Kernel<OnFloats<Softplus>>),
              TF_OP("Softsign", UNARY(TF_FLOAT), Kernel<OnFloats<Softsign>>),
              TF_OP("Selu", UNARY(TF_FLOAT), Kernel<OnFloats<Selu>>),
              TF_OP("ReluGrad", BINARY(TF_FLOAT), Kernel<OnFloats<ReluGrad>, false>),
              TF_OP("Add", BINARY(TF_NUMBER), Kernel<OnNumbers<Add>>),
              TF_OP("AddV2", BINARY(TF_NUMBER), Kernel<OnNumbers<Add>>),
              TF_OP("Sub", BINARY(TF_NUMBER), Kernel<OnNumbers<Sub>>),
              TF_OP("Mul", BINARY(TF_NUMBER), Kernel<OnNumbers<Mul>>),
              TF_OP("RealDiv", BINARY(TF_FLOAT "|" COMPLEX), Kernel<OnFloatsAndComplex<Div>>),
              TF_OP("Angle", UNARY(COMPLEX), Kernel<FromComplex<Angle>>),
              TF_OP("ComplexAbs", UNARY(COMPLEX), Kernel<FromComplex<Magnitude>>),
              TF_OP("Complex", BINARY("float32|float64"), Kernel<ToComplex>));

}  // namespace tf
