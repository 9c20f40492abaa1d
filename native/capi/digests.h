// A board need not have a library for these.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace nnpkg::capi {

std::string Sha256(std::string_view bytes);  // In hexadecimal.
uint32_t Crc32(std::string_view bytes);      // As zlib's.

}  // namespace nnpkg::capi
