// Floats as their bits, and the two 16-bit floats. Nothing here branches, so loops of it vectorise.
#pragma once

#include <cstdint>
#include <cstring>

namespace tf {

template <typename To, typename From>
To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

inline uint32_t Bits(float x) { return BitCast<uint32_t>(x); }
inline float FromBits(uint32_t bits) { return BitCast<float>(bits); }

// `?:` would keep a loop scalar, since the compiler may not compute a float that is not asked for.
template <typename T>
T Choose(bool condition, T yes, T no) {
  const uint32_t mask = -static_cast<uint32_t>(condition);
  return BitCast<T>((BitCast<uint32_t>(yes) & mask) | (BitCast<uint32_t>(no) & ~mask));
}

struct Float16 {
  explicit Float16(float x) {
    const uint32_t size = Bits(x) & 0x7fffffff;
    // Both round to even. Adding 0.5 leaves a subnormal's digits at the end of the mantissa.
    const uint32_t normal = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    const uint32_t subnormal = Bits(FromBits(size) + 0.5f) - Bits(0.5f);
    const uint32_t finite = Choose(size < Bits(0x1p-14f), subnormal, normal);
    const uint32_t other = Choose(size > 0x7f800000, 0x7e00u, 0x7c00u);
    bits = Choose(size < Bits(0x1p16f), finite, other) | (Bits(x) >> 16 & 0x8000);
  }

  explicit operator float() const {
    const uint32_t size = bits & 0x7fff;
    const uint32_t normal = (size << 13) + Choose(size < 0x7c00, 112u << 23, 224u << 23);
    const uint32_t subnormal = Bits(static_cast<int32_t>(size) * 0x1p-24f);
    return FromBits(Choose(size < 0x400, subnormal, normal) | (bits & 0x8000u) << 16);
  }

  uint16_t bits;
};

struct BFloat16 {
  explicit BFloat16(float x) {
    const uint32_t rounded = Bits(x) + 0x7fff + (Bits(x) >> 16 & 1);
    bits = Choose(x == x, rounded, Bits(x) | 0x400000) >> 16;
  }

  explicit operator float() const { return FromBits(uint32_t{bits} << 16); }

  uint16_t bits;
};

}  // namespace tf
