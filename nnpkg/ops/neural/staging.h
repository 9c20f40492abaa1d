// Kernels compute in float or double, with the channels last. Other tensors are staged: they go
// through a copy in that form.
#pragma once

#include <memory>
#include <type_traits>

#include "math/bits.h"
#include "tensorflow.h"

// For code that is not worth the compiler's time: it is built once, and for size.
#define RARELY __attribute__((noinline, cold))

namespace neural {

constexpr int kChannelsLast = -1;

// The node's data_format. Ops that have none take the channels last.
RARELY inline bool ChannelsFirst(const tf::Node &node) {
  const char *text = "NHWC";
  size_t size = 4;
  nnpkg_as_string(node.Attribute("data_format"), &text, &size);
  const std::string_view format(text, size);
  if (format == "NHWC" || format == "NDHWC" || format == "CHANNELS_LAST") return false;
  REQUIRE(format == "NCHW" || format == "NCDHW" || format == "CHANNELS_FIRST",
          "the data_format '%s' is not implemented", std::string(format).c_str());
  return true;
}

// Whether a dtype is computed in float. All others are in double.
inline bool InFloat(const tf::Tensor &tensor) {
  const int dtype = tensor.dtype();
  return dtype == NNPKG_FLOAT32 || dtype == NNPKG_FLOAT16 || dtype == NNPKG_BFLOAT16;
}

// Calls body(T *) with the type in which a staged integer tensor stores its elements.
template <typename Body>
auto WithIntegers(const tf::Tensor &tensor, Body body) {
  switch (tensor.dtype()) {
    case NNPKG_INT8:
      return body(tensor.data<int8_t>());
    case NNPKG_UINT8:
      return body(tensor.data<uint8_t>());
    case NNPKG_INT16:
      return body(tensor.data<int16_t>());
    case NNPKG_UINT16:
      return body(tensor.data<uint16_t>());
    case NNPKG_INT32:
      return body(tensor.data<int32_t>());
    case NNPKG_UINT32:
      return body(tensor.data<uint32_t>());
    case NNPKG_UINT64:
      return body(tensor.data<uint64_t>());
    default:
      return body(tensor.data<int64_t>());
  }
}

inline double ExactInteger(double value) {
  REQUIRE(std::abs(value) < 0x1p53, "integers of 2^53 or more are not implemented");
  return value;
}

inline void Load(const tf::Tensor &tensor, int64_t at, float &value) {
  value = tensor.dtype() == NNPKG_FLOAT32   ? tensor.data<float>()[at]
          : tensor.dtype() == NNPKG_FLOAT16 ? float(tensor.data<tf::Float16>()[at])
                                            : float(tensor.data<tf::BFloat16>()[at]);
}

inline void Store(const tf::Tensor &tensor, int64_t at, float value) {
  if (tensor.dtype() == NNPKG_FLOAT32)
    tensor.data<float>()[at] = value;
  else if (tensor.dtype() == NNPKG_FLOAT16)
    tensor.data<tf::Float16>()[at] = tf::Float16(value);
  else
    tensor.data<tf::BFloat16>()[at] = tf::BFloat16(value);
}

inline void Load(const tf::Tensor &tensor, int64_t at, double &value) {
  if (tensor.dtype() == NNPKG_FLOAT64)
    value = tensor.data<double>()[at];
  else
    value = ExactInteger(WithIntegers(tensor, [&](auto *data) -> double { return data[at]; }));
}

// Integers round half away from zero, as TFLite's quantized average does, and then wrap.
inline void Store(const tf::Tensor &tensor, int64_t at, double value) {
  if (tensor.dtype() == NNPKG_FLOAT64) {
    tensor.data<double>()[at] = value;
  } else {
    const int64_t whole = std::llround(ExactInteger(value));
    WithIntegers(tensor, [&](auto *data) { data[at] = whole; });
  }
}

// An output in the kernels' form. It is the tensor's own memory if that has the form already.
template <typename T>
class Staged {
 public:
  __attribute__((noinline)) explicit Staged(tf::Tensor tensor, int channel_axis = kChannelsLast)
      : tensor_(tensor) {
    if (channel_axis != kChannelsLast && tensor.count()) {
      channels_ = tensor.dim(channel_axis);
      for (int axis = channel_axis + 1; axis < tensor.rank(); ++axis) pixels_ *= tensor.dim(axis);
    }
    if (channels_ == 1 || pixels_ == 1) {
      channels_ = tensor.count();
      pixels_ = 1;
    }
    const int native = std::is_same_v<T, float> ? NNPKG_FLOAT32 : NNPKG_FLOAT64;
    if (pixels_ > 1 || tensor.dtype() != native) copy_.reset(new T[tensor.count()]);
  }

  T *data() const { return copy_ ? copy_.get() : tensor_.data<T>(); }

  T *Zeroed() const {
    std::fill_n(data(), tensor_.count(), T());
    return data();
  }

  __attribute__((noinline)) void Finish() const {
    ForCopy([&](int64_t at, T value) { Store(tensor_, at, value); });
  }

 protected:
  // Calls body(position in the tensor, element of the copy).
  template <typename Body>
  void ForCopy(Body body) const {
    T *next = copy_.get();
    for (int64_t image = 0; next && image < tensor_.count(); image += channels_ * pixels_)
      for (int64_t pixel = 0; pixel < pixels_; ++pixel)
        for (int64_t c = 0; c < channels_; ++c) body(image + c * pixels_ + pixel, *next++);
  }

 private:
  tf::Tensor tensor_;
  int64_t channels_ = 1, pixels_ = 1;
  std::unique_ptr<T[]> copy_;
};

template <typename T>
class StagedInput : Staged<T> {
 public:
  __attribute__((noinline)) explicit StagedInput(tf::Tensor tensor,
                                                 int channel_axis = kChannelsLast)
      : Staged<T>(tensor, channel_axis) {
    this->ForCopy([&](int64_t at, T &value) { Load(tensor, at, value); });
  }

  const T *data() const { return Staged<T>::data(); }
};

}  // namespace neural
