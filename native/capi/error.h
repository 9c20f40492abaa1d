// How a call fails: with an exception, which api.cc turns into a status and a text.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "nnfw.h"

namespace nnpkg::capi {

using Shape = std::vector<int32_t>;

struct Error : std::runtime_error {
  Error(NNFW_STATUS status, const std::string &message) : runtime_error(message), status(status) {}
  NNFW_STATUS status;
};

inline void Append(std::string &text, std::string_view part) { text += part; }

template <typename Number, typename = std::enable_if_t<std::is_integral_v<Number>>>
void Append(std::string &text, Number number) {
  text += std::to_string(number);
}

inline void Append(std::string &text, const Shape &shape) {
  text += '[';
  for (const int32_t &size : shape) text += (&size == &shape[0] ? "" : ", ") + std::to_string(size);
  text += ']';
}

// Joins texts, numbers and shapes.
template <typename... Parts>
std::string Text(const Parts &...parts) {
  std::string text;
  (Append(text, parts), ...);
  return text;
}

template <typename... Parts>
[[noreturn]] void Refuse(const Parts &...parts) {
  throw Error(NNFW_STATUS_ERROR, Text(parts...));
}

// Puts the name of a file before any refusal from `body`.
template <typename Body>
auto About(const std::string &place, Body body) {
  try {
    return body();
  } catch (const Error &error) {
    throw Error(error.status, Text(place, ": ", error.what()));
  }
}

}  // namespace nnpkg::capi
