// platform.h, and the loading of libraries, on Linux.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <system_error>

#include "core.h"
#include "platform.h"

namespace nnpkg::platform {

void *Allocate(size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  const bool huge = bytes >= kHugePage;
  void *memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : 64, bytes)) return nullptr;
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);  // Only advice: failure changes nothing.
  return memory;
}

void Release(void *memory) { std::free(memory); }

bool IsCode(void *address) {
  Dl_info info;
  return address && dladdr(address, &info);
}

SafeReader::SafeReader() {
  if (pipe2(pipe_, O_CLOEXEC | O_NONBLOCK))
    throw std::system_error(errno, std::generic_category(), "this process can open no pipe");
}

SafeReader::~SafeReader() {
  for (int end : pipe_) close(end);
}

// For a write to a pipe, a bad address is an error and no signal.
bool SafeReader::Read(const void *address, void *result, size_t bytes) const {
  const ssize_t written = address ? write(pipe_[1], address, bytes) : 0;
  return written > 0 && read(pipe_[0], result, written) == static_cast<ssize_t>(bytes);
}

}  // namespace nnpkg::platform

void *nnpkg_open_library(const char *path, const char **error) {
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) *error = dlerror();
  return library;
}

void *nnpkg_find_symbol(void *library, const char *name) { return dlsym(library, name); }
