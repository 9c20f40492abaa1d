// Reading the table of a kernel library that was built against any release's header.
#include <algorithm>
#include <cstring>

#include "core.h"

namespace {

constexpr size_t kMaxStructBytes = 4096;

// Fields that the library's struct lacks become null. Returns what is wrong, or null.
template <typename Struct>
const char *Read(const void *address, Struct *result, size_t *size) {
  std::memcpy(size, address, sizeof *size);
  if (!*size || *size > kMaxStructBytes || *size % alignof(Struct))
    return "its table gives a struct an impossible size";
  const auto *bytes = static_cast<const char *>(address);
  const size_t known = std::min(*size, sizeof *result);
  if (std::any_of(bytes + known, bytes + *size, [](char byte) { return byte != 0; }))
    return "its table uses fields that this nnpkg does not know";
  *result = {};
  std::memcpy(result, bytes, known);
  result->struct_size = sizeof *result;
  return nullptr;
}

}  // namespace

int32_t nnpkg_read_op(const nnpkg_library_table *given, size_t index, nnpkg_op *op,
                      const char **error) {
  nnpkg_library_table table;
  size_t size;
  if ((*error = Read(given, &table, &size))) return -1;
  if (index >= table.num_ops) return 0;
  *error = table.ops ? Read(table.ops, op, &size) : "its table points at no ops";
  if (!*error) *error = Read(reinterpret_cast<const char *>(table.ops) + index * size, op, &size);
  if (!*error && !(op->declaration && op->eval)) *error = "an op in its table has no eval function";
  return *error ? -1 : 1;
}
