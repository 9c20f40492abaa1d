// Functions of float32 without branches or calls, so that loops of them vectorise. Each is within
// 4 units in the last place. The polynomials are minimax fits on the ranges that they state.
#pragma once

#include <cmath>

#include "bits.h"

namespace tf::approximate {

// From the constant term up.
template <typename... Rest>
float Polynomial(float x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0)
    return first;
  else
    return first + x * Polynomial(x, rest...);
}

// NaN stays NaN in both.
inline float AtMost(float x, float limit) { return Choose(x > limit, limit, x); }
inline float AtLeast(float x, float limit) { return Choose(x < limit, limit, x); }

inline float Erf(float x) {
  const float size = AtMost(std::fabs(x), 4);
  // erf(x) / x - 1 in x^2, up to 1.
  const float excess = Polynomial(size * size, 0.12837912f, -0.37612316f, 0.112800494f,
                                  -0.02670629f, 0.0049103037f, -0.00055965927f);
  // The fourth root of erfc(x) in x - 1, from 1 to 4. That needs fewer terms than erfc does.
  const float root = Polynomial(size - 1, 0.62976956f, -0.4154904f, 0.0043953466f, 0.050440993f,
                                -0.0028432724f, -0.0065763183f, 0.0020178836f, -0.00019188275f);
  const float square = root * root;
  return std::copysign(Choose(size < 1, size + size * excess, 1 - square * square), x);
}

// e^x as 2^power (1 + rest), for x from -104 to 0. Below that, e^x rounds to 0.
struct Exponential {
  explicit Exponential(float x) {
    constexpr float kRounder = 0x1.8p23f;  // A sum with it has no digits for a fraction.
    const float shifted = x * 1.442695f + kRounder, whole = shifted - kRounder;
    // log(2) in two parts, of which the first is so short that its product is exact.
    const float r = x - whole * 0x1.62ep-1f - whole * 3.1946183e-5f;
    power = Bits(shifted) - Bits(kRounder);
    // (e^r - 1 - r) / r^2, within log(2) / 2 of 0.
    rest = r + r * r * Polynomial(r, 0.5f, 0.16666543f, 0.04166642f, 0.008366561f, 0.001393929f);
  }

  float TwoToThePowerPlus(uint32_t more) const { return FromBits((power + more + 127) << 23); }

  uint32_t power;  // Negative, in two's complement.
  float rest;
};

inline float ExpOfNegative(float x) {
  const Exponential e(AtLeast(x, -104));
  return (1 + e.rest) * e.TwoToThePowerPlus(32) * 0x1p-32f;  // 2^power may be subnormal.
}

inline float Expm1OfNegative(float x) {
  const Exponential e(AtLeast(x, -20));
  const float scale = e.TwoToThePowerPlus(0);
  return scale * e.rest + (scale - 1);
}

// For x from 0 to 1. log(1 + x) is 2 atanh(x / (2 + x)).
inline float Log1pOfFraction(float x) {
  const float twice = x / (1 + 0.5f * x), square = 0.25f * twice * twice;
  // (atanh(s) / s - 1) / s^2 in s^2, up to 1/9.
  const float excess = Polynomial(square, 0.33333206f, 0.20010868f, 0.13999315f, 0.1401335f);
  return twice + twice * square * excess;
}

// A point, mirrored into the first eighth of the plane.
struct Octant {
  Octant(float x, float y) {
    x = std::fabs(x), y = std::fabs(y);
    steep = y > x;
    longer = Choose(steep, y, x);
    // The quotient alone would be NaN for two zeros or two infinities.
    slope = Choose(x == y, Choose(x == 0, 0.f, 1.f), Choose(steep, x, y) / longer);
  }

  bool steep;
  float longer, slope;
};

inline float Atan2(float y, float x) {
  const Octant point(x, y);
  const float square = point.slope * point.slope;
  // (atan(t) / t - 1) / t^2 in t^2, up to 1.
  const float excess = Polynomial(square, -0.33333167f, 0.19994147f, -0.14214285f, 0.10679223f,
                                  -0.07581154f, 0.04356009f, -0.016585084f, 0.002975537f);
  float angle = point.slope + point.slope * square * excess;
  angle = Choose(point.steep, 1.5707964f - angle, angle);
  return std::copysign(Choose(Bits(x) >> 31, 3.1415927f - angle, angle), y);
}

inline float Hypot(float x, float y) {
  const Octant point(x, y);
  // sqrt(1 + u), up to 1. std::sqrt may set errno, which keeps a loop scalar.
  const float stretch =
      Polynomial(point.slope * point.slope, 1.f, 0.49999768f, -0.12493525f, 0.0618804f,
                 -0.036159128f, 0.019595588f, -0.0076066195f, 0.0014409217f);
  return point.longer * stretch;
}

}  // namespace tf::approximate
