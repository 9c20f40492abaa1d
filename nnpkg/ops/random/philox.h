// Philox4x32-10, the generator behind TensorFlow's random ops.
#pragma once

#include "tensorflow.h"

#if defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace tf {

// Each value of the 128-bit counter gives a block of four words.
struct Philox {
  uint64_t key = 0, low = 0, high = 0;

  void Skip(uint64_t blocks) { high += (low += blocks) < blocks; }

  // Writes this many blocks, and moves on. They are made side by side, which lets it vectorise.
  template <int kBlocks>
  void Next(uint32_t *words) {
    uint32_t a[kBlocks], b[kBlocks], c[kBlocks], d[kBlocks];
    for (int i = 0; i < kBlocks; ++i, Skip(1))
      a[i] = low, b[i] = low >> 32, c[i] = high, d[i] = high >> 32;
    uint32_t key0 = key, key1 = key >> 32;
    for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
      int i = 0;
#if defined(__aarch64__)  // Here GCC leaves the plain loop scalar.
      for (; i + 4 <= kBlocks; i += 4) {
        const uint32x4x2_t first = Products(kFirst, a + i), second = Products(kSecond, c + i);
        vst1q_u32(a + i, second.val[1] ^ vld1q_u32(b + i) ^ key0);
        vst1q_u32(b + i, second.val[0]);
        vst1q_u32(c + i, first.val[1] ^ vld1q_u32(d + i) ^ key1);
        vst1q_u32(d + i, first.val[0]);
      }
#endif
      for (; i < kBlocks; ++i) {
        const uint64_t first = uint64_t{kFirst} * a[i], second = uint64_t{kSecond} * c[i];
        a[i] = (second >> 32) ^ b[i] ^ key0;
        b[i] = second;
        c[i] = (first >> 32) ^ d[i] ^ key1;
        d[i] = first;
      }
    }
    for (int i = 0; i < kBlocks; ++i, words += 4)
      words[0] = a[i], words[1] = b[i], words[2] = c[i], words[3] = d[i];
  }

  // The generator of a stateless op, from its two seeds.
  static Philox Scrambled(uint64_t first, uint64_t second) {
    uint32_t mixed[4];
    Philox{0x02461e293ec8f720, first, second}.Next<1>(mixed);
    return {mixed[0] | uint64_t{mixed[1]} << 32, 0, mixed[2] | uint64_t{mixed[3]} << 32};
  }

 private:
  static constexpr uint32_t kFirst = 0xD2511F53, kSecond = 0xCD9E8D57;

#if defined(__aarch64__)
  // Of four words: the low halves, and then the high ones.
  static uint32x4x2_t Products(uint32_t factor, const uint32_t *words) {
    const uint32x4_t four = vld1q_u32(words);
    return vuzpq_u32(vreinterpretq_u32_u64(vmull_n_u32(vget_low_u32(four), factor)),
                     vreinterpretq_u32_u64(vmull_high_n_u32(four, factor)));
  }
#endif
};

// In [0, 1), from the word's low bits.
inline float Fraction(uint32_t word, int bits = 23) {
  return static_cast<int32_t>(word & ((1 << bits) - 1)) * (1.f / (1 << bits));
}

// A generator's words, one by one.
class Stream {
 public:
  explicit Stream(const Philox &generator) : generator_(generator) {}

  uint32_t Word() {
    if (used_ == 4) Refill();
    return block_[used_++];
  }

  uint64_t LongWord() {
    const uint64_t low = Word();
    return low | uint64_t{Word()} << 32;
  }

  // In [0, 1). Here the first word has the high bits.
  double Double() {
    const uint64_t high = Word() & 0xfffff;
    return static_cast<int64_t>(high << 32 | Word()) * 0x1p-52;
  }

 private:
  __attribute__((noinline)) void Refill() {
    generator_.Next<1>(block_);
    used_ = 0;
  }

  Philox generator_;
  uint32_t block_[4] = {};
  int used_ = 4;
};

}  // namespace tf
