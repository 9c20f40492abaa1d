// All that the C library needs of the operating system, beyond the core's platform.h.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace nnpkg::capi {

// As in a library's name, such as "aarch64-linux".
extern const char kTarget[];

// A file's content in private, writable memory. A large one is mapped, and a small one is copied.
class File {
 public:
  explicit File(const std::string &path);
  File(const File &) = delete;
  ~File();

  char *data() const { return data_; }
  std::string_view bytes() const { return {data_, size_}; }
  // Makes at least this many bytes before data() usable. The content may move.
  void ReserveBefore(size_t bytes);

 private:
  void Place(size_t before);
  void Close();

  int descriptor_ = -1;
  char *region_ = nullptr, *data_ = nullptr;
  size_t region_size_ = 0, size_ = 0;
};

bool Exists(const std::string &path);
bool IsFolder(const std::string &path);
// With all links followed. Empty if there is no such file.
std::string RealPath(const std::string &path);
std::vector<std::string> FolderEntries(const std::string &path);

// The folder that holds this library's own lib/ and ops/.
const std::string &RuntimeFolder();

// Whether the bytes of a shared library export this symbol. None of its code runs.
bool Exports(std::string_view library, std::string_view symbol);
// Loads exactly these bytes, so that nothing can swap them after they were hashed.
void *LoadFromMemory(std::string library);

}  // namespace nnpkg::capi
