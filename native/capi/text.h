// Taking text apart.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace nnpkg::capi {

inline bool StartsWith(std::string_view text, std::string_view start) {
  return text.substr(0, start.size()) == start;
}

inline bool EndsWith(std::string_view text, std::string_view end) {
  return text.size() >= end.size() && text.substr(text.size() - end.size()) == end;
}

inline std::string_view Trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == text.npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first);
}

// The trimmed parts between any of the separators.
inline std::vector<std::string_view> Split(std::string_view text, const char *separators) {
  std::vector<std::string_view> parts;
  for (size_t end; (end = text.find_first_of(separators)) != text.npos; text.remove_prefix(end + 1))
    parts.push_back(Trimmed(text.substr(0, end)));
  parts.push_back(Trimmed(text));
  return parts;
}

// -1 unless the text is one to nine digits.
inline int32_t Decimal(std::string_view text) {
  if (text.empty() || text.size() > 9 || text.find_first_not_of("0123456789") != text.npos)
    return -1;
  return std::stoi(std::string(text));
}

inline std::string Lowered(std::string_view text) {
  std::string result(text);
  for (char &letter : result) letter += letter >= 'A' && letter <= 'Z' ? 'a' - 'A' : 0;
  return result;
}

}  // namespace nnpkg::capi
