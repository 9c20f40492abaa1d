// Cast. Values go through one of a few carrier types, so that not each pair of dtypes needs a loop.
#include <limits>

#include "loops.h"

namespace tf {
namespace {

template <typename T>
constexpr bool kIsComplex = false;
template <typename T>
constexpr bool kIsComplex<Complex<T>> = true;

// A tensor's bool may hold any byte, which C++'s may not.
struct Bool {
  explicit operator float() const { return byte != 0; }
  uint8_t byte;
};

// C++ and TensorFlow leave it open what NaN and values out of range give. Here it is the lowest
// value on every processor, as on x86.
template <typename Int, typename Float>
Int WholePart(Float x) {
  constexpr Float kLowest = std::numeric_limits<Int>::min();
  const bool fits = std::fabs(x) < -kLowest;
  if constexpr (sizeof x == 4) return static_cast<Int>(Choose(fits, x, kLowest));
  return static_cast<Int>(fits ? x : kLowest);
}

template <typename To>
struct Convert {
  template <typename From>
  To operator()(From x) const {
    if constexpr (kIsComplex<To>) {
      using Part = decltype(To::real);
      if constexpr (kIsComplex<From>)
        return {static_cast<Part>(x.real), static_cast<Part>(x.imag)};
      else
        return {static_cast<Part>(x), 0};
    } else if constexpr (kIsComplex<From>) {
      return (*this)(x.real);
    } else if constexpr (std::is_same_v<To, Bool>) {
      return {x != 0};
    } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
      if (std::is_same_v<To, uint64_t> && x >= 0x1p63 && x < 0x1p64) return static_cast<To>(x);
      // A narrower integer wraps around from one of these.
      constexpr bool kFitsInt32 = std::numeric_limits<To>::digits < 32;
      return WholePart<std::conditional_t<kFitsInt32, int32_t, int64_t>>(x);
    } else {
      return static_cast<To>(x);
    }
  }
};

template <typename From, typename To>
constexpr Loop kLoop = Map<Convert<To>, From, To>;

// The loop from a carrier.
template <typename From>
Loop LoopTo(int dtype) {
  switch (dtype) {
    case NNPKG_BOOL:
      return kLoop<From, Bool>;
    case NNPKG_INT8:
    case NNPKG_UINT8:
      return kLoop<From, uint8_t>;
    case NNPKG_INT16:
    case NNPKG_UINT16:
      return kLoop<From, uint16_t>;
    case NNPKG_INT32:
      return kLoop<From, int32_t>;
    case NNPKG_UINT32:
      return kLoop<From, uint32_t>;
    case NNPKG_INT64:
      return kLoop<From, int64_t>;
    case NNPKG_UINT64:
      return kLoop<From, uint64_t>;
    case NNPKG_FLOAT64:
      return kLoop<From, double>;
    case NNPKG_COMPLEX64:
      return kLoop<From, Complex<float>>;
    case NNPKG_COMPLEX128:
      return kLoop<From, Complex<double>>;
    default:  // The 16-bit floats are rounded from float32, as in TensorFlow.
      return kLoop<From, float>;
  }
}

// Drops the digits that a narrower float lacks, so that the value rounds towards zero.
template <int kDigits>
struct DropDigits {
  double operator()(double x) const {
    constexpr uint64_t kKept = ~uint64_t{0} << (std::numeric_limits<double>::digits - kDigits);
    return x == x ? BitCast<double>(BitCast<uint64_t>(x) & kKept) : x;
  }
  Complex<double> operator()(Complex<double> z) const { return {(*this)(z.real), (*this)(z.imag)}; }
};

class Cast : public Op {
 public:
  explicit Cast(const Node &node) : Op(node), truncate_(node.Bool("Truncate")) {}

  void Plan(const Node &node) override {
    node.SetShape(0, node.in(0).shape());
    loops_.clear();
    const int from = node.in(0).dtype(), to = node.out(0).dtype();
    if (from == to) return;
    // TensorFlow rounds to bfloat16 in any case, unless it is from float32.
    const bool can_truncate = to == NNPKG_BFLOAT16 ? from == NNPKG_FLOAT32 : Digits(to) > 0;
    if (truncate_ && can_truncate && Digits(from) > Digits(to))
      AddTruncation(from, to);
    else
      AddLoops(from, to);
  }

  void Run(const Node &node) override {
    const size_t in_item = ItemSize(node.in(0).dtype()), out_item = ItemSize(node.out(0).dtype());
    ForBlocks(node, [&](size_t first, size_t count) {
      Buffer buffers[2];
      const char *from = node.in(0).data<char>() + first * in_item;
      char *out = node.out(0).data<char>() + first * out_item;
      if (loops_.empty()) memcpy(out, from, count * out_item);
      for (size_t i = 0; i < loops_.size(); ++i) {
        char *to = i + 1 == loops_.size() ? out : buffers[i % 2].bytes;
        loops_[i](from, nullptr, to, count);
        from = to;
      }
    });
  }

 private:
  // Those of a float's mantissa. 0 for other dtypes.
  static int Digits(int dtype) {
    if (dtype == NNPKG_FLOAT64 || dtype == NNPKG_COMPLEX128) return 53;
    if (dtype == NNPKG_FLOAT32 || dtype == NNPKG_COMPLEX64) return 24;
    return dtype == NNPKG_FLOAT16 ? 11 : dtype == NNPKG_BFLOAT16 ? 8 : 0;
  }

  void AddTruncation(int from, int to) {
    using Wide = Complex<double>;
    AddLoops(from, NNPKG_COMPLEX128);
    loops_.push_back(Digits(to) == 24   ? Map<DropDigits<24>, Wide>
                     : Digits(to) == 11 ? Map<DropDigits<11>, Wide>
                                        : Map<DropDigits<8>, Wide>);
    AddLoops(NNPKG_COMPLEX128, to);
  }

  void AddLoops(int from, int to) {
    if (from == to) return;
    const int carrier = AddLoopToCarrier(from, to == NNPKG_COMPLEX64 || to == NNPKG_COMPLEX128);
    const bool to_half = to == NNPKG_FLOAT16 || to == NNPKG_BFLOAT16;
    if (carrier != (to_half ? NNPKG_FLOAT32 : to)) loops_.push_back(LoopBetween(carrier, to));
    if (to == NNPKG_FLOAT16) loops_.push_back(FastMap<StaticCast<Float16>, float, Float16>);
    if (to == NNPKG_BFLOAT16) loops_.push_back(FastMap<StaticCast<BFloat16>, float, BFloat16>);
  }

  // Returns the dtype of a carrier that holds each value exactly.
  int AddLoopToCarrier(int from, bool keeps_imag) {
    const auto through = [&](int carrier, Loop loop) {
      loops_.push_back(loop);
      return carrier;
    };
    switch (from) {
      case NNPKG_BOOL:
        return through(NNPKG_FLOAT32, kLoop<Bool, float>);
      case NNPKG_INT8:
        return through(NNPKG_FLOAT32, kLoop<int8_t, float>);
      case NNPKG_UINT8:
        return through(NNPKG_FLOAT32, kLoop<uint8_t, float>);
      case NNPKG_INT16:
        return through(NNPKG_FLOAT32, kLoop<int16_t, float>);
      case NNPKG_UINT16:
        return through(NNPKG_FLOAT32, kLoop<uint16_t, float>);
      case NNPKG_FLOAT16:
        return through(NNPKG_FLOAT32, FastMap<StaticCast<float>, Float16, float>);
      case NNPKG_BFLOAT16:
        return through(NNPKG_FLOAT32, kLoop<BFloat16, float>);
      case NNPKG_UINT32:
        return through(NNPKG_INT64, kLoop<uint32_t, int64_t>);
      case NNPKG_COMPLEX64:
        return keeps_imag ? from : through(NNPKG_FLOAT32, kLoop<Complex<float>, float>);
      case NNPKG_COMPLEX128:
        return keeps_imag ? from : through(NNPKG_FLOAT64, kLoop<Complex<double>, double>);
      default:
        return from;
    }
  }

  static Loop LoopBetween(int carrier, int to) {
    if (carrier == NNPKG_COMPLEX64) return kLoop<Complex<float>, Complex<double>>;
    if (carrier == NNPKG_COMPLEX128) return kLoop<Complex<double>, Complex<float>>;
    if (carrier == NNPKG_FLOAT32) return LoopTo<float>(to);
    if (carrier == NNPKG_FLOAT64) return LoopTo<double>(to);
    if (carrier == NNPKG_INT32) return LoopTo<int32_t>(to);
    return carrier == NNPKG_INT64 ? LoopTo<int64_t>(to) : LoopTo<uint64_t>(to);
  }

  bool truncate_;
  std::vector<Loop> loops_;  // Each reads what the one before it wrote.
};

}  // namespace

NNPKG_LIBRARY(TF_OP("Cast", "(" TF_NUMBER "|bool x) -> (" TF_NUMBER "|bool)", Cast));

}  // namespace tf
