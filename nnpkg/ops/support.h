// What the library's kernels share.
#pragma once

#include <nnpkg_kernel.h>
#include <nnpkg_options.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <exception>
#include <initializer_list>
#include <new>
#include <vector>

namespace ops {

template <typename T>
const T *In(nnpkg_node *node, int index) {
  return static_cast<const T *>(node->inputs[index]->data);
}

template <typename T>
T *Out(nnpkg_node *node, int index) {
  return static_cast<T *>(node->outputs[index]->data);
}

inline nnpkg_value Option(nnpkg_node *node, const char *name) {
  return nnpkg_get(nnpkg_options(node->options, node->options_size), name);
}

template <typename T>
nnpkg_status ReadInt(nnpkg_node *node, const char *name, int64_t low, int64_t high, T *result) {
  int64_t value = 0;
  if (!nnpkg_as_int(Option(node, name), &value) || value < low || value > high)
    return nnpkg_fail(node, "option '%s' must be from %lld to %lld", name,
                      static_cast<long long>(low), static_cast<long long>(high));
  *result = static_cast<T>(value);
  return NNPKG_OK;
}

inline nnpkg_status ReadFloat(nnpkg_node *node, const char *name, double low, double high,
                              float *result) {
  double value = 0;
  if (!nnpkg_as_float(Option(node, name), &value) || !(value >= low && value <= high))
    return nnpkg_fail(node, "option '%s' must be from %g to %g", name, low, high);
  *result = static_cast<float>(value);
  return NNPKG_OK;
}

constexpr int64_t kAny = -1;

// Requires an input to have these dimensions. `text` says so in words.
inline nnpkg_status Expect(nnpkg_node *node, int input, std::initializer_list<int64_t> dims,
                           const char *text) {
  const nnpkg_tensor &tensor = *node->inputs[input];
  auto fits = [](int64_t wanted, int32_t size) { return wanted == kAny || wanted == size; };
  if (std::equal(dims.begin(), dims.end(), tensor.dims, tensor.dims + tensor.rank, fits))
    return NNPKG_OK;
  return nnpkg_fail(node, "input %d must have the shape %s", input, text);
}

inline nnpkg_status SetShape(nnpkg_node *node, int output, std::initializer_list<int64_t> dims) {
  std::vector<int32_t> narrow(dims.size());
  // The host refuses a negative size.
  std::transform(dims.begin(), dims.end(), narrow.begin(),
                 [](int64_t size) { return size < 0 || size > INT32_MAX ? -1 : size; });
  return nnpkg_set_shape(node, output, narrow.size(), narrow.data());
}

inline nnpkg_status ShapeLike(nnpkg_node *node, int output, int input = 0) {
  return nnpkg_set_shape(node, output, node->inputs[input]->rank, node->inputs[input]->dims);
}

// Turns an exception into a failure, since none may cross the C interface. Other things than
// std::exception pass: no op throws them, and a cancelled thread must go on unwinding.
template <typename Body>
nnpkg_status Guarded(nnpkg_node *node, Body body) {
  try {
    return body();
  } catch (const std::bad_alloc &) {
    return nnpkg_fail(node, "it ran out of memory");
  } catch (const std::exception &error) {
    return nnpkg_fail(node, "%s", error.what());
  }
}

// An op is a struct with Prepare, Eval and Reset. One lives for each node.
template <typename Op>
struct Entry {
  static Op &Of(nnpkg_node *node) { return *static_cast<Op *>(node->state); }
  static nnpkg_status Create(nnpkg_node *node) {
    return Guarded(node, [&] {
      node->state = new Op();
      return NNPKG_OK;
    });
  }
  static nnpkg_status Prepare(nnpkg_node *node) {
    return Guarded(node, [&] { return Of(node).Prepare(node); });
  }
  static nnpkg_status Eval(nnpkg_node *node) {
    return Guarded(node, [&] { return Of(node).Eval(node); });
  }
  static nnpkg_status Reset(nnpkg_node *node) {
    return Guarded(node, [&] {
      Of(node).Reset();
      return NNPKG_OK;
    });
  }
  static void Destroy(nnpkg_node *node) { delete static_cast<Op *>(node->state); }
};

struct Stateless {
  void Reset() {}
};

#define LIBRARY_OP(Op, version, schema)                                                        \
  NNPKG_OP(#Op, "", version, version, schema, ops::Entry<Op>::Create, ops::Entry<Op>::Prepare, \
           ops::Entry<Op>::Eval, ops::Entry<Op>::Reset, ops::Entry<Op>::Destroy)

// The floats in one register, of AVX or of NEON. GCC would keep a wider vector in memory.
#if defined(__x86_64__)
constexpr size_t kLanes = 8;
#else
constexpr size_t kLanes = 4;
#endif

// At any alignment. Never pass or return one by value, which crashes GCC 14 for aarch64.
typedef float Lanes __attribute__((vector_size(kLanes * sizeof(float)), aligned(4), may_alias));

// Calls body(Lanes *, i) over the whole vectors in [0, count), and body(float *, i) over the rest.
template <typename Body>
void ForLanes(size_t count, Body body) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(static_cast<Lanes *>(nullptr), i);
  for (; i < count; ++i) body(static_cast<float *>(nullptr), i);
}

inline Lanes &At(Lanes *, const float *address) { return *(Lanes *)address; }
inline float &At(float *, const float *address) { return *const_cast<float *>(address); }

// Runs `body`, compiled a second time for AVX2 if this processor has it. On aarch64 all code
// may use NEON.
#if defined(__x86_64__)
template <typename Body>
__attribute__((target("avx2,fma"), flatten)) void WithAvx2(Body body) {
  body();
}
#endif

template <typename Body>
void Vectorised(Body body) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return WithAvx2(body);
#endif
  body();
}

}  // namespace ops
