// Loops over elements that lie side by side, and the blocks that ops hand to them.
#pragma once

#include <type_traits>

#include "bits.h"
#include "tensorflow.h"

namespace tf {

// Loops vectorise with this, and not with std::complex.
template <typename T>
struct Complex {
  T real, imag;
};

// One with a single input ignores `y`.
using Loop = void (*)(const void *x, const void *y, void *out, size_t count);

template <typename Function, typename In, typename Out>
void Apply(const In *__restrict x, const In *__restrict y, Out *__restrict out, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    if constexpr (std::is_invocable_v<Function, In>)
      out[i] = Function()(x[i]);
    else
      out[i] = Function()(x[i], y[i]);
  }
}

// The Loop of a function object that takes one or two values.
template <typename Function, typename In, typename Out = In>
__attribute__((flatten)) void Map(const void *x, const void *y, void *out, size_t count) {
  Apply<Function>(static_cast<const In *>(x), static_cast<const In *>(y), static_cast<Out *>(out),
                  count);
}

// It takes longer to compile, so it is for the common dtypes.
template <typename Function, typename In, typename Out = In>
void FastMap(const void *x, const void *y, void *out, size_t count) {
  ops::Vectorised([=] { Map<Function, In, Out>(x, y, out, count); });
}

template <typename To>
struct StaticCast {
  template <typename From>
  To operator()(From x) const {
    return static_cast<To>(x);
  }
};

// Few enough elements that several buffers of them fit in the first cache.
constexpr size_t kBlock = 512;

struct Buffer {
  alignas(32) char bytes[kBlock * sizeof(Complex<double>)];
};

// Calls body(first, count) for each block of the output, on the session's threads.
template <typename Body>
void ForBlocks(const Node &node, Body body) {
  constexpr size_t kGrain = 32768;
  node.ParallelFor(node.out(0).count(), kGrain, [&](size_t first, size_t end, int) {
    for (; first < end; first += kBlock) body(first, std::min(kBlock, end - first));
  });
}

}  // namespace tf
