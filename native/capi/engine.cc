// Finding the engine.
#include "engine.h"

#include <cstdlib>

namespace nnpkg::capi {
namespace {

std::string EnginePath() {
  if (const char *chosen = std::getenv("NNPKG_ENGINE"); chosen && *chosen) return chosen;
  // Where `nnpkg deploy` puts it, and where pip does.
  for (const char *place : {"/lib/libnnpkg_engine.so", "/../../ai_edge_litert/libLiteRt.so"})
    if (Exists(RuntimeFolder() + place)) return RuntimeFolder() + place;
  return "libLiteRt.so";
}

EngineLibrary Open() {
  const std::string path = EnginePath();
  const char *error = nullptr;
  void *handle = nnpkg_open_library(path.c_str(), &error);
  if (!handle)
    Refuse("the engine cannot be loaded: ", error, ". Copy the whole folder that `nnpkg deploy` ",
           "wrote, or set NNPKG_ENGINE to the path of libLiteRt.so.");
  const EngineLibrary library(handle);
  if (!library.Has("LiteRtGetRuntimeAbiVersion") && !library.Has("TfLiteInterpreterCreate"))
    Refuse(path, " is neither LiteRT 2.4 nor a library with TFLite's C API. Use one of those.");
  return library;
}

}  // namespace

std::unique_ptr<Engine> Engine::Start(const EngineModel &model, nnpkg_delegate *delegate,
                                      int threads) {
  static const EngineLibrary library = Open();
  if (library.Has("LiteRtGetRuntimeAbiVersion"))
    return StartLiteRt(library, model, delegate, threads);
  return StartClassic(library, model, nnpkg_delegate_handle(delegate), threads);
}

}  // namespace nnpkg::capi
