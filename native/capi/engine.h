// The library that runs the builtin ops: LiteRT, or a classic TFLite.
#pragma once

#include "engine_model.h"

namespace nnpkg::capi {

// One model in it. A failure's reason is left for nnpkg_take_failure or nnpkg_take_log.
class Engine {
 public:
  // The model and the delegate must outlive it. Null if the engine refuses the model.
  static std::unique_ptr<Engine> Start(const EngineModel &, nnpkg_delegate *, int threads);

  virtual ~Engine() = default;
  virtual bool Resize(size_t input, const Shape &) = 0;
  virtual bool Allocate() = 0;
  virtual bool Run() = 0;
};

// Calls a function of the engine's by its name. The arguments must have its parameters' types.
class EngineLibrary {
 public:
  explicit EngineLibrary(void *handle) : handle_(handle) {}

  bool Has(const char *name) const { return nnpkg_find_symbol(handle_, name); }

  template <typename Function>
  Function *Find(const char *name) const {
    if (!Has(name))
      Refuse("the engine lacks the function ", name, ". Use one that nnpkg supports.");
    return reinterpret_cast<Function *>(nnpkg_find_symbol(handle_, name));
  }

  template <typename Result = int, typename... Arguments>
  Result Call(const char *name, Arguments... arguments) const {
    return Find<Result(Arguments...)>(name)(arguments...);
  }

  // Holds one of the engine's objects, and frees it with the function of that name.
  using Owner = std::unique_ptr<void, void (*)(void *)>;
  Owner Own(const char *destroy, void *object = nullptr) const {
    return {object, Find<void(void *)>(destroy)};
  }

 private:
  void *handle_;
};

std::unique_ptr<Engine> StartLiteRt(EngineLibrary, const EngineModel &, nnpkg_delegate *,
                                    int threads);
std::unique_ptr<Engine> StartClassic(EngineLibrary, const EngineModel &, void *delegate,
                                     int threads);

}  // namespace nnpkg::capi
