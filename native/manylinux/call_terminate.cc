// GCC 14 calls this when an exception leaves a noexcept function. An older libstdc++ lacks it.
#include <cxxabi.h>

#include <exception>

asm(".hidden __cxa_call_terminate");  // GCC ignores an attribute, as it declares this itself.

extern "C" void __cxa_call_terminate(void *thrown) noexcept {
  if (thrown) abi::__cxa_begin_catch(thrown);  // So that the handler can print it.
  std::terminate();
}
