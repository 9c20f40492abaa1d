// TFLite's classic C API, for the targets that LiteRT has no build for.
#include "engine.h"

namespace nnpkg::capi {
namespace {

class Classic : public Engine {
 public:
  explicit Classic(EngineLibrary library) : library_(library) {}

  bool Start(const EngineModel &model, void *delegate, int32_t threads) {
    const std::string_view bytes = model.With(EngineModel::kReal);
    model_.reset(library_.Call<void *>("TfLiteModelCreate", bytes.data(), bytes.size()));
    if (!model_) Malformed("the engine cannot verify it");
    const auto options = library_.Own("TfLiteInterpreterOptionsDelete",
                                      library_.Call<void *>("TfLiteInterpreterOptionsCreate"));
    library_.Call<void>("TfLiteInterpreterOptionsSetNumThreads", options.get(), threads);
    library_.Call<void>("TfLiteInterpreterOptionsAddDelegate", options.get(), delegate);
    auto report =
        +[](void *, const char *format, va_list arguments) { nnpkg_log(format, arguments); };
    library_.Call<void>("TfLiteInterpreterOptionsSetErrorReporter", options.get(), report, this);
    interpreter_.reset(
        library_.Call<void *>("TfLiteInterpreterCreate", model_.get(), options.get()));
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
