// The real Fourier transform with TFLite Micro's results: it rounds and wraps where that does.
#pragma once

#include <limits>
#include <type_traits>

#include "support.h"

namespace micro {

// Integers are fractions of their type's maximum. Sums are exact until a Complex stores them.
template <typename T>
struct Complex {
  static constexpr bool kFixed = std::is_integral_v<T>;
  static constexpr T kMax = std::numeric_limits<T>::max();
  static constexpr int kBits = std::numeric_limits<T>::digits;
  using Wide = std::conditional_t<!kFixed, T, std::conditional_t<kBits == 15, int32_t, int64_t>>;

  T re, im;

  static Complex Of(Wide re, Wide im) { return {static_cast<T>(re), static_cast<T>(im)}; }

  static Wide Product(Wide exact) {
    if constexpr (kFixed) return (exact + (Wide(1) << (kBits - 1))) >> kBits;
    return exact;
  }

  // The sum has wrapped at 32 bits by then.
  static Wide Half(Wide sum) {
    if constexpr (kFixed) return static_cast<int32_t>(sum) >> 1;
    return sum / 2;
  }

  __attribute__((noinline)) static Complex Turn(double angle) {
    auto part = [](double x) { return kFixed ? std::floor(.5 + kMax * x) : x; };
    return Of(part(std::cos(angle)), part(std::sin(angle)));
  }

  Complex operator+(Complex z) const { return Of(Wide(re) + z.re, Wide(im) + z.im); }
  Complex operator-(Complex z) const { return Of(Wide(re) - z.re, Wide(im) - z.im); }
  Complex operator*(Wide by) const { return Of(Product(re * by), Product(im * by)); }
  Complex operator*(Complex w) const {
    const Wide a = re, b = im;
    return Of(Product(a * w.re - b * w.im), Product(a * w.im + b * w.re));
  }
  Complex Conjugate() const { return Of(re, -Wide(im)); }
  Complex TimesI() const { return Of(-Wide(im), re); }

  // Integers are divided by the radix before each pass, so that they seldom overflow.
  Complex Shrunk(int radix) const { return kFixed ? *this * (kMax / radix) : *this; }
};

// The passes of a complex transform, from the last to the first. There are none for a length that
// TFLite Micro crashes on: 1, or one with a prime factor above 5.
inline std::vector<size_t> Radixes(size_t length) {
  std::vector<size_t> radixes;
  for (size_t radix : {4, 2, 3, 5})
    for (; length % radix == 0; length /= radix) radixes.push_back(radix);
  if (length > 1) radixes.clear();
  return radixes;
}

// It takes the samples in pairs, as a complex transform of half the length by decimation in time.
template <typename T>
class RealTransform {
 public:
  using Z = Complex<T>;

  __attribute__((cold)) void Plan(size_t half, bool inverse) {
    half_ = half, radixes_ = Radixes(half);
    std::reverse(radixes_.begin(), radixes_.end());
    const double sign = inverse ? 1 : -1;
    order_.assign(half, 0), twiddles_.resize(half), joins_.resize(half / 2 + 1);
    size_t span = 1;
    for (size_t radix : radixes_) {
      const size_t stride = half / (span * radix);
      for (size_t i = span; i < span * radix; ++i) {
        order_[i] = order_[i - span] + stride;
        twiddles_[i] = Z::Turn(sign * 2 * M_PI * (i / span * (i % span) * stride) / half);
      }
      span *= radix;
    }
    for (size_t k = 0; k <= half / 2; ++k) joins_[k] = Z::Turn(sign * M_PI * (1. * k / half + .5));
    auto root = [&](size_t k) { return Z::Turn(sign * 2 * M_PI * k / half); };
    third_ = root(half / 3), fifth_ = root(half / 5), two_fifths_ = root(half / 5 * 2);
  }

  // From `half` pairs of samples to `half + 1` bins. It overwrites the samples.
  void Forward(Z *samples, Z *bins) const {
    Passes<false>(samples, bins);
    const Z zero = bins[0].Shrunk(2);
    using Wide = typename Z::Wide;
    bins[0] = Z::Of(Wide(zero.re) + zero.im, 0), bins[half_] = Z::Of(Wide(zero.re) - zero.im, 0);
    std::copy_n(bins, half_, samples);
    for (size_t k = 1; k <= half_ / 2; ++k) {
      const Z u = samples[k].Shrunk(2), v = samples[half_ - k].Conjugate().Shrunk(2);
      const Z even = u + v, odd = (u - v) * joins_[k];
      const Wide re = even.re, im = even.im;
      bins[k] = Z::Of(Z::Half(re + odd.re), Z::Half(im + odd.im));
      bins[half_ - k] = Z::Of(Z::Half(re - odd.re), Z::Half(odd.im - im));
    }
  }

  // The other way, with room for `half` values in `spare`.
  void Inverse(const Z *bins, Z *spare, Z *samples) const {
    const typename Z::Wide first = bins[0].re;
    spare[0] = Z::Of(first + bins[half_].re, first - bins[half_].re).Shrunk(2);
    for (size_t k = 1; k <= half_ / 2; ++k) {
      const Z u = bins[k].Shrunk(2), v = bins[half_ - k].Conjugate().Shrunk(2);
      const Z even = u + v, odd = (u - v) * joins_[k];
      spare[k] = even + odd, spare[half_ - k] = (even - odd).Conjugate();
    }
    Passes<true>(spare, samples);
    if constexpr (!Z::kFixed)
      for (size_t i = 0; i < half_; ++i) samples[i].re /= 2 * half_, samples[i].im /= 2 * half_;
  }

 private:
  static void Fours(size_t span, const Z *__restrict w, Z *__restrict z0, Z *__restrict z1,
                    Z *__restrict z2, Z *__restrict z3, int sign) {
#if defined(__clang__)  // It forgets __restrict when it inlines this.
#pragma clang loop vectorize(assume_safety)
#endif
    for (size_t k = 0; k < span; ++k) {
      const Z a = z0[k].Shrunk(4), b = z1[k].Shrunk(4) * w[span + k];
      const Z c = z2[k].Shrunk(4) * w[2 * span + k], d = z3[k].Shrunk(4) * w[3 * span + k];
      const typename Z::Wide re = (b - d).re, im = (b - d).im;
      const Z turned = Z::Of(-sign * im, sign * re);
      z0[k] = a + c + (b + d), z1[k] = a - c + turned;
      z2[k] = a + c - (b + d), z3[k] = a - c - turned;
    }
  }

  // One butterfly of another radix than 4.
  void Butterfly(int radix, Z *z) const {
    if (radix == 2) {
      const Z first = z[0];
      z[0] = first + z[1], z[1] = first - z[1];
    } else if (radix == 3) {
      const Z sum = z[1] + z[2], turned = ((z[1] - z[2]) * third_.im).TimesI();
      const Z middle = z[0] - Z::Of(Z::Half(sum.re), Z::Half(sum.im));
      z[0] = z[0] + sum, z[1] = middle + turned, z[2] = middle - turned;
    } else {
      const Z sum1 = z[1] + z[4], sum2 = z[2] + z[3], gap1 = z[1] - z[4], gap2 = z[2] - z[3];
      const Z even1 = z[0] + sum1 * fifth_.re + sum2 * two_fifths_.re;
      const Z even2 = z[0] + sum1 * two_fifths_.re + sum2 * fifth_.re;
      const Z odd1 = (gap1 * fifth_.im + gap2 * two_fifths_.im).TimesI();
      const Z odd2 = (gap1 * two_fifths_.im - gap2 * fifth_.im).TimesI();
      z[0] = z[0] + (sum1 + sum2);
      z[1] = even1 + odd1, z[2] = even2 + odd2, z[3] = even2 - odd2, z[4] = even1 - odd1;
    }
  }

  __attribute__((noinline, cold)) void OtherPass(int radix, size_t span, Z *all) const {
    for (size_t start = 0; start < half_; start += radix * span)
      for (size_t k = 0; k < span; ++k) {
        Z z[5] = {}, *at = all + start + k;
        for (int r = 0; r < radix; ++r) z[r] = at[r * span].Shrunk(radix);
        for (int r = 1; r < radix; ++r) z[r] = z[r] * twiddles_[r * span + k];
        Butterfly(radix, z);
        for (int r = 0; r < radix; ++r) at[r * span] = z[r];
      }
  }

  template <bool kInverse>
  void Passes(const Z *from, Z *z) const {
    for (size_t i = 0; i < half_; ++i) z[i] = from[order_[i]];
    size_t span = 1;
    for (size_t radix : radixes_) {
      if (radix == 4) {
        for (Z *at = z; at < z + half_; at += 4 * span)
          Fours(span, twiddles_.data(), at, at + span, at + 2 * span, at + 3 * span,
                kInverse ? 1 : -1);
      } else {
        OtherPass(radix, span, z);
      }
      span *= radix;
    }
  }

  size_t half_;
  std::vector<size_t> radixes_;
  std::vector<uint32_t> order_;
  std::vector<Z> twiddles_, joins_;  // A pass over spans of n has the twiddles from n on.
  Z third_, fifth_, two_fifths_;
};

}  // namespace micro
