// TFLite's classic C API, for the targets that LiteRT has no build for.
#include <cstdio>
#include <utility>

#include "engine.h"
#include "text.h"

namespace nnpkg::capi {
namespace {

class Classic : public Engine {
 public:
  explicit Classic(EngineLibrary library) : library_(library) {}

  bool Start(const EngineModel &model, void *delegate, int32_t threads) {
    const char *version = library_.Call<const char *>("TfLiteVersion");
    // In older ones IF has a shorter state than engine::IfState, and tensors hold no objects.
    std::pair<int, int> release;
    if (sscanf(version, "%d.%d", &release.first, &release.second) != 2 || release < kOldest)
      Refuse("the engine is TFLite '", version, "'. Use 2.14 or later.");

    const std::string_view bytes = model.With(EngineModel::kReal);
    model_.reset(library_.Call<void *>("TfLiteModelCreate", bytes.data(), bytes.size()));
    if (!model_) Malformed("the engine cannot verify it");
    const auto options = library_.Own("TfLiteInterpreterOptionsDelete",
                                      library_.Call<void *>("TfLiteInterpreterOptionsCreate"));
    library_.Call<void>("TfLiteInterpreterOptionsSetNumThreads", options.get(), threads);
    library_.Call<void>("TfLiteInterpreterOptionsAddDelegate", options.get(), delegate);
    library_.Call<void>("TfLiteInterpreterOptionsSetErrorReporter", options.get(), &Report, this);
    interpreter_.reset(
        library_.Call<void *>("TfLiteInterpreterCreate", model_.get(), options.get()));
    if (!interpreter_ && unknown_)
      Refuse("it uses ", unknown_, ", which TFLite ", version, " lacks. Use a newer engine.");
    return interpreter_ != nullptr;
  }

  bool Resize(size_t input, const Shape &shape) override {
    return !library_.Call("TfLiteInterpreterResizeInputTensor", interpreter_.get(), int32_t(input),
                          shape.data(), int32_t(shape.size()));
  }

  bool Allocate() override {
    return !library_.Call("TfLiteInterpreterAllocateTensors", interpreter_.get());
  }

  bool Run() override { return !invoke_(interpreter_.get()); }

 private:
  static constexpr std::pair<int, int> kOldest{2, 14};

  // For an op or a type that is newer than itself, the engine has only a number.
  static void Report(void *self, const char *format, va_list arguments) {
    auto name_from = [&](const auto &table) {
      const size_t code = va_arg(arguments, int);
      static_cast<Classic *>(self)->unknown_ = code < std::size(table) ? table[code].name : nullptr;
    };
    if (StartsWith(format, "Op builtin_code out of range: %d")) return name_from(kBuiltins);
    if (StartsWith(format, "Unsupported data type %d in tensor")) return name_from(kDtypes);
    nnpkg_log(format, arguments);
  }

  const char *unknown_ = nullptr;
  const EngineLibrary library_;
  int (*const invoke_)(void *) = library_.Find<int(void *)>("TfLiteInterpreterInvoke");
  EngineLibrary::Owner model_ = library_.Own("TfLiteModelDelete"),
                       interpreter_ = library_.Own("TfLiteInterpreterDelete");
};

}  // namespace

std::unique_ptr<Engine> StartClassic(EngineLibrary library, const EngineModel &model,
                                     void *delegate, int threads) {
  auto engine = std::make_unique<Classic>(library);
  return engine->Start(model, delegate, threads) ? std::move(engine) : nullptr;
}

}  // namespace nnpkg::capi
