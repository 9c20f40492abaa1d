// Between float32 and the quantized types, by real value.
#pragma once

#include <cmath>
#include <limits>

#include "core.h"
#include "model.h"

namespace nnpkg::capi {

inline bool HoldsRealValues(const Tensor &tensor) {
  const int dtype = tensor.dtype;
  const bool is_narrow = dtype == NNPKG_UINT8 || dtype == NNPKG_INT8 || dtype == NNPKG_INT16;
  return is_narrow ? tensor.scales.size() == 1 : dtype == NNPKG_FLOAT32;
}

// Calls `body` with a value of the tensor's element type, its scale and its zero point.
template <typename Body>
void WithEncoding(const Tensor *tensor, Body body) {
  if (!tensor || tensor->dtype == NNPKG_FLOAT32) return body(float{}, 1.0f, 0.0f);
  const float scale = tensor->scales[0], zero = tensor->zero_points[0];
  if (tensor->dtype == NNPKG_UINT8) return body(uint8_t{}, scale, zero);
  return tensor->dtype == NNPKG_INT8 ? body(int8_t{}, scale, zero) : body(int16_t{}, scale, zero);
}

// Both tensors hold real values, and null stands for float32. Halves round away from zero, values
// out of range are clamped, and NaN becomes the zero point.
inline void Convert(const Tensor *from, const void *source, const Tensor *to, void *target,
                    size_t count) {
  WithEncoding(from, [&](auto given, float given_scale, float given_zero) {
    WithEncoding(to, [&](auto made, float scale, float zero) {
      using Limits = std::numeric_limits<decltype(made)>;
      for (size_t at = 0; at < count; ++at) {
        std::memcpy(&given, static_cast<const char *>(source) + at * sizeof given, sizeof given);
        float value = (given - given_zero) * given_scale / scale;
        if (Limits::is_integer)
          value = std::clamp<float>((std::isnan(value) ? 0 : std::round(value)) + zero,
                                    Limits::lowest(), Limits::max());
        made = static_cast<decltype(made)>(value);
        std::memcpy(static_cast<char *>(target) + at * sizeof made, &made, sizeof made);
      }
    });
  });
}

}  // namespace nnpkg::capi
