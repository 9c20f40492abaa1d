// The audio front end up to the spectrum, in the fixed-point arithmetic of TFLite Micro.
#include "unfused.h"

#include <vector>

#include "micro_fft.h"

namespace {

using namespace ops;

struct SignalWindow : Stateless {
  int shift;

  nnpkg_status Prepare(nnpkg_node *node) {
    const nnpkg_tensor &x = *node->inputs[0];
    NNPKG_TRY(Expect(node, 1, {x.rank ? x.dims[x.rank - 1] : 1}, "[the last size of input 0]"));
    NNPKG_TRY(ReadInt(node, "shift", 0, 31, &shift));
    return ShapeLike(node, 0);
  }

  nnpkg_status Eval(nnpkg_node *node) {
    const int16_t *x = In<int16_t>(node, 0), *w = In<int16_t>(node, 1);
    int16_t *y = Out<int16_t>(node, 0);
    const size_t size = node->inputs[1]->count, count = node->inputs[0]->count;
    Vectorised([=, shift = shift] {
      for (size_t row = 0; row < count; row += size)
        for (size_t i = 0; i < size; ++i)
          y[row + i] = std::clamp((x[row + i] * w[i]) >> shift, -32768, 32767);
    });
    return NNPKG_OK;
  }
};

struct SignalFftAutoScale : Stateless {
  // TFLite Micro keeps its running peak in 16 bits, where the magnitude of -32768 wraps, and the
  // samples up to there are forgotten. We give the same bits as a device would.
  static int WrappedPeak(const int16_t *x, size_t count) {
    int16_t peak = 0;
    for (size_t i = 0; i < count; ++i)
      peak = static_cast<int16_t>(x[i] > peak ? x[i] : std::max<int>(peak, -x[i]));
    return peak;
  }

  nnpkg_status Prepare(nnpkg_node *node) {
    NNPKG_TRY(ShapeLike(node, 0));
    return SetShape(node, 1, {});
  }

  nnpkg_status Eval(nnpkg_node *node) {
    const int16_t *x = In<int16_t>(node, 0);
    int16_t *y = Out<int16_t>(node, 0);
    const size_t count = node->inputs[0]->count;
    Vectorised([=] {
      unsigned all = 0;  // Has the bit length of the largest.
      for (size_t i = 0; i < count; ++i) all |= std::abs(x[i]);
      const int peak = all >> 15 ? WrappedPeak(x, count) : all;
      const int bits = peak > 0 ? __builtin_clz(peak) - 17 : 0;  // Silence is not scaled.
      for (size_t i = 0; i < count; ++i) y[i] = x[i] * (1 << bits);
      *Out<int32_t>(node, 1) = bits;
    });
    return NNPKG_OK;
  }
};

// A spectrum is fft_length / 2 + 1 pairs of a real and an imaginary part.
template <typename T, bool kInverse>
struct RealFft : Stateless {
  using Z = micro::Complex<T>;
  size_t half, given, rows;
  micro::RealTransform<T> transform;

  __attribute__((cold)) nnpkg_status Prepare(nnpkg_node *node) {
    const nnpkg_tensor &x = *node->inputs[0];
    size_t length = 0;
    NNPKG_TRY(ReadInt(node, "fft_length", 4, 1 << 21, &length));
    half = length / 2;
    if (length % 2 || micro::Radixes(half).empty())
      return nnpkg_fail(node, "fft_length %zu must be even, with no prime factor above 5", length);
    if (!x.rank || !x.count) return nnpkg_fail(node, "input 0 has no samples");
    given = x.dims[x.rank - 1], rows = x.count / given;
    if (kInverse && given != length + 2)
      return nnpkg_fail(node, "the last size of input 0 must be fft_length + 2");
    if (!kInverse && given > length) return nnpkg_fail(node, "input 0 is longer than fft_length");

    transform.Plan(half, kInverse);
    NNPKG_TRY(nnpkg_request_scratch(node, half * sizeof(Z)));
    std::vector<int32_t> dims(x.dims, x.dims + x.rank);
    dims.back() = kInverse ? length : length + 2;
    return nnpkg_set_shape(node, 0, x.rank, dims.data());
  }

  void Rows(nnpkg_node *node) const {
    Z *scratch = static_cast<Z *>(node->scratch), *y = Out<Z>(node, 0);
    for (size_t row = 0; row < rows; ++row) {
      if constexpr (kInverse) {
        transform.Inverse(In<Z>(node, 0) + row * (half + 1), scratch, y + row * half);
      } else {
        std::memset(scratch, 0, half * sizeof(Z));
        std::memcpy(scratch, In<T>(node, 0) + row * given, given * sizeof(T));
        transform.Forward(scratch, y + row * (half + 1));
      }
    }
  }

  nnpkg_status Eval(nnpkg_node *node) {
    // Only the front end's form is worth a second build, whose fused products would change floats.
    if constexpr (std::is_same_v<T, int16_t> && !kInverse) {
      Vectorised([&] { Rows(node); });
    } else {
      Rows(node);
    }
    return NNPKG_OK;
  }
};

template <typename T>
using SignalRfft = Entry<RealFft<T, false>>;
template <typename T>
using SignalIrfft = Entry<RealFft<T, true>>;

struct SignalEnergy : Stateless {
  size_t start, end;

  nnpkg_status Prepare(nnpkg_node *node) {
    NNPKG_TRY(Expect(node, 0, {kAny}, "[2 * bins]"));
    const int64_t bins = node->inputs[0]->count / 2;
    NNPKG_TRY(ReadInt(node, "start_index", 0, bins, &start));
    NNPKG_TRY(ReadInt(node, "end_index", start, bins, &end));
    return SetShape(node, 0, {bins});
  }

  nnpkg_status Eval(nnpkg_node *node) {
    const auto *x = In<micro::Complex<int16_t>>(node, 0);
    uint32_t *y = Out<uint32_t>(node, 0);
    std::fill_n(y, node->outputs[0]->count, 0);
    for (size_t k = start; k < end; ++k)
      y[k] = static_cast<uint32_t>(x[k].re * x[k].re) + static_cast<uint32_t>(x[k].im * x[k].im);
    return NNPKG_OK;
  }
};

}  // namespace

#define FFT_OP(Op, T, dtype)                                                                \
  NNPKG_OP(#Op, "", 1, 1, "(" dtype " x, *, int fft_length) -> (" dtype ")", Op<T>::Create, \
           Op<T>::Prepare, Op<T>::Eval, Op<T>::Reset, Op<T>::Destroy)
#define FFT_OPS(Op) \
  FFT_OP(Op, int16_t, "int16"), FFT_OP(Op, int32_t, "int32"), FFT_OP(Op, float, "float32")

NNPKG_LIBRARY(LIBRARY_OP(SignalWindow, 1, "(int16 x, int16 weights, *, int shift) -> (int16)"),
              LIBRARY_OP(SignalFftAutoScale, 1, "(int16 x) -> (int16 scaled, int32 bits)"),
              FFT_OPS(SignalRfft), FFT_OPS(SignalIrfft),
              LIBRARY_OP(SignalEnergy, 1,
                         "(int16 x, *, int start_index, int end_index) -> (uint32)"));
