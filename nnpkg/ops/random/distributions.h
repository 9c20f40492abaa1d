// Fills a tensor with random numbers, using a generator's words exactly as TensorFlow does.
#pragma once

#include "math/bits.h"
#include "philox.h"
#include "tensorflow.h"

namespace tf {

// TensorFlow sets this many blocks aside for each value that a node gives.
constexpr uint64_t kBlocksPerValue = 256;

inline void StoreFloat(const Tensor &out, int64_t index, float value) {
  if (out.dtype() == NNPKG_FLOAT32)
    out.data<float>()[index] = value;
  else if (out.dtype() == NNPKG_FLOAT16)
    out.data<Float16>()[index] = Float16(value);
  else
    out.data<BFloat16>()[index] = BFloat16(value);
}

inline void FillUniform(Philox generator, const Tensor &out) {
  constexpr int kBlocks = 32, kWords = 4 * kBlocks;
  int64_t done = 0;
  if (out.dtype() == NNPKG_FLOAT32)
    ops::Vectorised([&, values = out.data<float>(), count = out.count()] {
      for (uint32_t words[kWords]; done + kWords <= count; done += kWords) {
        generator.Next<kBlocks>(words);
        for (int i = 0; i < kWords; ++i) values[done + i] = Fraction(words[i]);
      }
    });
  const int bits = out.dtype() == NNPKG_FLOAT16 ? 10 : out.dtype() == NNPKG_BFLOAT16 ? 7 : 23;
  for (Stream stream(generator); done < out.count(); ++done)
    if (out.dtype() == NNPKG_FLOAT64)
      out.data<double>()[done] = stream.Double();
    else
      StoreFloat(out, done, Fraction(stream.Word(), bits));
}

// Stores normal values in [begin, end), passing over those whose size reaches `limit`.
template <typename T>
void DrawNormals(Stream stream, const Tensor &out, int64_t begin, int64_t end, float limit) {
  constexpr bool kDouble = sizeof(T) == sizeof(double);
  auto uniform = [&]() -> T { return kDouble ? stream.Double() : Fraction(stream.Word()); };
  while (begin < end) {  // Box and Muller's method gives two at a time.
    const T radius = std::sqrt(-2 * std::log(std::max(uniform(), T(1e-7))));
    const T angle = 2 * M_PI * uniform();
    for (const T value : {std::sin(angle) * radius, std::cos(angle) * radius}) {
      if (begin == end || !(std::abs(value) < limit)) continue;
      if (kDouble)
        out.data<double>()[begin++] = value;
      else
        StoreFloat(out, begin++, value);
    }
  }
}

inline auto NormalsFor(const Tensor &out) {
  return out.dtype() == NNPKG_FLOAT64 ? DrawNormals<double> : DrawNormals<float>;
}

inline void FillNormal(Philox generator, const Tensor &out) {
  NormalsFor(out)(Stream(generator), out, 0, out.count(), INFINITY);
}

// Each group of values has its own stretch of the generator, however much of it it uses.
inline void FillTruncatedNormal(Philox generator, const Tensor &out) {
  const int64_t group = out.dtype() == NNPKG_FLOAT64 ? 2 : 4;
  for (int64_t i = 0; i < out.count(); i += group, generator.Skip(group * kBlocksPerValue / 4))
    NormalsFor(out)(Stream(generator), out, i, std::min(i + group, out.count()), 2);
}

// In [low, low + range). A range of 0 stands for all values of the dtype.
inline void FillIntegers(Philox generator, const Tensor &out, uint64_t low, uint64_t range) {
  Stream stream(generator);
  for (int64_t i = 0; i < out.count(); ++i)
    if (ItemSize(out.dtype()) == sizeof(uint64_t))
      out.data<uint64_t>()[i] = range ? low + stream.LongWord() % range : stream.LongWord();
    else
      out.data<uint32_t>()[i] = range ? low + stream.Word() % uint32_t(range) : stream.Word();
}

inline void FillBits(Philox generator, const Tensor &out) { FillIntegers(generator, out, 0, 0); }

}  // namespace tf
