// Whether the processor takes subnormal floats for zero.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace nnpkg {

// The bits of the control register that say so. 0 on a processor that is not known here.
#if defined(__x86_64__)
constexpr uint32_t kFlushingBits = 0x8040;
inline uint32_t FloatControl() { return _mm_getcsr(); }
inline void SetFloatControl(uint32_t bits) { _mm_setcsr(bits); }
#elif defined(__aarch64__)
constexpr uint32_t kFlushingBits = 0x1080000;
inline uint32_t FloatControl() {
  uint64_t bits;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
inline void SetFloatControl(uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#else
constexpr uint32_t kFlushingBits = 0;
inline uint32_t FloatControl() { return 0; }
inline void SetFloatControl(uint32_t) {}
#endif

class ScopedFlushing {
 public:
  explicit ScopedFlushing(uint32_t bits) : before_(FloatControl()) {
    SetFloatControl(before_ | bits);
  }
  ~ScopedFlushing() { SetFloatControl(before_); }

 private:
  const uint32_t before_;
};

}  // namespace nnpkg
