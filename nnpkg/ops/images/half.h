// float16, which is too rare in these ops to deserve more than short code.
#pragma once

#include <cmath>
#include <cstdint>

namespace images {

inline float FromHalf(uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  float size = std::ldexp(exponent ? 1024.f + fraction : 2.f * fraction, exponent - 25);
  if (exponent == 31) size = fraction ? NAN : INFINITY;
  return bits >> 15 ? -size : size;
}

inline uint16_t ToHalf(float value) {
  const int sign = std::signbit(value) << 15;
  const float size = std::abs(value);
  if (!(size < 65520)) return sign | (std::isnan(value) ? 0x7e00 : 0x7c00);
  const int exponent = size < 0x1p-14f ? -14 : std::ilogb(size);
  return sign | (((exponent + 14) << 10) + std::lrint(std::ldexp(size, 10 - exponent)));
}

}  // namespace images
