// The audio front end up to the spectrum, in the fixed-point arithmetic of TFLite Micro.
#include <vector>

#include "support.h"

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

// Parts wrap at 16 bits wherever the original stores them.
struct Complex {
  int16_t re, im;
};

Complex Wrap(int re, int im) { return {static_cast<int16_t>(re), static_cast<int16_t>(im)}; }
int Round(int product) { return (product + 16384) >> 15; }
Complex operator+(Complex a, Complex b) { return Wrap(a.re + b.re, a.im + b.im); }
Complex operator-(Complex a, Complex b) { return Wrap(a.re - b.re, a.im - b.im); }
Complex operator/(Complex a, int by) {
  return Wrap(Round(a.re * (32767 / by)), Round(a.im * (32767 / by)));
}
Complex operator*(Complex a, Complex b) {
  return Wrap(Round(a.re * b.re - a.im * b.im), Round(a.re * b.im + a.im * b.re));
}
Complex Twiddle(double angle) {
  return Wrap(std::floor(.5 + 32767 * std::cos(angle)), std::floor(.5 + 32767 * std::sin(angle)));
}

// A real transform as a radix-4 complex one of half the length.
struct SignalRfft : Stateless {
  size_t half, samples, rows;
  std::vector<uint32_t> order;  // Base-4 digits reversed.
  std::vector<Complex> twiddles, finishing;

  nnpkg_status Prepare(nnpkg_node *node) {
    const nnpkg_tensor &x = *node->inputs[0];
    size_t length = 0;
    NNPKG_TRY(ReadInt(node, "fft_length", 8, 1 << 21, &length));
    half = length / 2;
    if ((length & (length - 1)) || __builtin_ctzl(half) % 2)
      return nnpkg_fail(node, "fft_length %zu is not implemented, only twice a power of 4", length);
    if (!x.rank || !x.count) return nnpkg_fail(node, "input 0 has no samples");
    samples = x.dims[x.rank - 1], rows = x.count / samples;
    if (samples > length) return nnpkg_fail(node, "input 0 is longer than fft_length");

    order.assign(half, 0);
    for (size_t i = 1; i < half; ++i) order[i] = order[i / 4] / 4 + i % 4 * (half / 4);
    twiddles.clear(), finishing.clear();
    for (size_t span = 1; span < half; span *= 4)
      for (size_t r = 1; r < 4; ++r)
        for (size_t k = 0; k < span; ++k)
          twiddles.push_back(Twiddle(-2 * M_PI * r * k / (4 * span)));
    for (size_t k = 0; k <= half / 2; ++k)
      finishing.push_back(Twiddle(-M_PI * (1. * k / half + .5)));
    NNPKG_TRY(nnpkg_request_scratch(node, 2 * half * sizeof(Complex)));
    std::vector<int32_t> dims(x.dims, x.dims + x.rank);
    dims.back() = length + 2;
    return nnpkg_set_shape(node, 0, x.rank, dims.data());
  }

  static void Butterflies(size_t span, const Complex *__restrict w, Complex *__restrict z0,
                          Complex *__restrict z1, Complex *__restrict z2, Complex *__restrict z3) {
    for (size_t k = 0; k < span; ++k) {
      const Complex a = z0[k] / 4, b = z1[k] / 4 * w[k];
      const Complex c = z2[k] / 4 * w[span + k], d = z3[k] / 4 * w[2 * span + k];
      const Complex turned = Wrap((b - d).im, -(b - d).re);
      z0[k] = a + c + (b + d), z1[k] = a - c + turned;
      z2[k] = a + c - (b + d), z3[k] = a - c - turned;
    }
  }

  void Transform(const int16_t *x, Complex *padded, Complex *z, Complex *y) const {
    std::memset(padded, 0, half * sizeof(Complex));
    std::memcpy(padded, x, samples * sizeof(int16_t));
    for (size_t i = 0; i < half; ++i) z[i] = padded[order[i]];
    const Complex *w = twiddles.data();
    for (size_t span = 1; span < half; w += 3 * span, span *= 4)
      for (Complex *at = z; at < z + half; at += 4 * span)
        Butterflies(span, w, at, at + span, at + 2 * span, at + 3 * span);
    const Complex zero = z[0] / 2;
    y[0] = Wrap(zero.re + zero.im, 0), y[half] = Wrap(zero.re - zero.im, 0);
    for (size_t k = 1; k <= half / 2; ++k) {
      const Complex u = z[k] / 2, v = Wrap(z[half - k].re, -z[half - k].im) / 2;
      const Complex sum = u + v, t = (u - v) * finishing[k];
      y[k] = Wrap((sum.re + t.re) >> 1, (sum.im + t.im) >> 1);
      y[half - k] = Wrap((sum.re - t.re) >> 1, (t.im - sum.im) >> 1);
    }
  }

  nnpkg_status Eval(nnpkg_node *node) {
    auto *scratch = static_cast<Complex *>(node->scratch);
    Vectorised([&] {
      for (size_t row = 0; row < rows; ++row)
        Transform(In<int16_t>(node, 0) + row * samples, scratch, scratch + half,
                  Out<Complex>(node, 0) + row * (half + 1));
    });
    return NNPKG_OK;
  }
};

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
    const Complex *x = In<Complex>(node, 0);
    uint32_t *y = Out<uint32_t>(node, 0);
    std::fill_n(y, node->outputs[0]->count, 0);
    for (size_t k = start; k < end; ++k)
      y[k] = static_cast<uint32_t>(x[k].re * x[k].re) + static_cast<uint32_t>(x[k].im * x[k].im);
    return NNPKG_OK;
  }
};

}  // namespace

NNPKG_LIBRARY(LIBRARY_OP(SignalWindow, 1, "(int16 x, int16 weights, *, int shift) -> (int16)"),
              LIBRARY_OP(SignalFftAutoScale, 1, "(int16 x) -> (int16 scaled, int32 bits)"),
              LIBRARY_OP(SignalRfft, 1, "(int16 x, *, int fft_length) -> (int16)"),
              LIBRARY_OP(SignalEnergy, 1,
                         "(int16 x, *, int start_index, int end_index) -> (uint32)"));
