#include "digests.h"

#include <array>
#include <cmath>
#include <cstdio>
#include <cstring>

namespace nnpkg::capi {
namespace {

// FIPS 180-4 defines them by the fractions of the square and cube roots of the first primes.
struct ShaConstants {
  std::array<uint32_t, 8> start;
  std::array<uint32_t, 64> round;

  ShaConstants() {
    auto fraction = [](double x) { return static_cast<uint32_t>((x - std::floor(x)) * 0x1p32); };
    for (size_t found = 0, number = 2; found < round.size(); ++number) {
      size_t divisor = 2;
      while (number % divisor) ++divisor;
      if (divisor < number) continue;
      if (found < start.size()) start[found] = fraction(std::sqrt(number));
      round[found++] = fraction(std::cbrt(number));
    }
  }
};

uint32_t Rotated(uint32_t x, int bits) { return x >> bits | x << (32 - bits); }

void AddBlock(const ShaConstants &constants, const char *block, std::array<uint32_t, 8> &state) {
  uint32_t w[64] = {};
  for (int i = 0; i < 64; ++i) w[i / 4] = w[i / 4] << 8 | static_cast<uint8_t>(block[i]);
  for (int i = 16; i < 64; ++i) {
    const uint32_t x = w[i - 15], y = w[i - 2];
    w[i] = w[i - 16] + (Rotated(x, 7) ^ Rotated(x, 18) ^ x >> 3) + w[i - 7] +
           (Rotated(y, 17) ^ Rotated(y, 19) ^ y >> 10);
  }
  auto [a, b, c, d, e, f, g, h] = state;
  for (int i = 0; i < 64; ++i) {
    const uint32_t first = h + (Rotated(e, 6) ^ Rotated(e, 11) ^ Rotated(e, 25)) +
                           ((e & f) ^ (~e & g)) + constants.round[i] + w[i];
    const uint32_t second =
        (Rotated(a, 2) ^ Rotated(a, 13) ^ Rotated(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
  }
  const uint32_t mixed[] = {a, b, c, d, e, f, g, h};
  for (int i = 0; i < 8; ++i) state[i] += mixed[i];
}

// after[n][byte] is the remainder of that byte and n zeros, so that eight bytes go at a time.
struct CrcTables {
  uint32_t after[8][256];

  CrcTables() {
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t crc = byte;
      for (auto &table : after) {
        for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320 : 0);
        table[byte] = crc;
      }
    }
  }
};

}  // namespace

std::string Sha256(std::string_view bytes) {
  static const ShaConstants constants;
  auto state = constants.start;
  const size_t whole = bytes.size() / 64 * 64;
  for (size_t at = 0; at < whole; at += 64) AddBlock(constants, &bytes[at], state);
  std::string tail = std::string(bytes.substr(whole)) + '\x80';
  tail.resize(tail.size() > 56 ? 120 : 56);
  for (int shift = 56; shift >= 0; shift -= 8) tail += char(uint64_t{bytes.size()} * 8 >> shift);
  for (size_t at = 0; at < tail.size(); at += 64) AddBlock(constants, &tail[at], state);
  char text[65];
  for (int i = 0; i < 8; ++i) std::snprintf(text + 8 * i, 9, "%08x", unsigned{state[i]});
  return text;
}

uint32_t Crc32(std::string_view bytes) {
  static const CrcTables tables;
  uint32_t crc = ~0u;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    uint64_t word;
    std::memcpy(&word, bytes.data(), 8);
    word ^= crc;
    crc = 0;
    for (int i = 0; i < 8; ++i) crc ^= tables.after[7 - i][word >> 8 * i & 255];
  }
  for (uint8_t byte : bytes) crc = crc >> 8 ^ tables.after[0][(crc ^ byte) & 255];
  return ~crc;
}

}  // namespace nnpkg::capi
