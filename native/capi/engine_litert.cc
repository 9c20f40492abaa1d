// LiteRT's own C API. It takes a delegate only in the form of an accelerator.
#include <cstdlib>
#include <utility>

#include "engine.h"
#include "text.h"

namespace nnpkg::capi {
namespace {

constexpr int kCpu = 1, kBadArgument = 1, kUnsupported = 5;

struct EnvironmentOption {
  int32_t tag;
  alignas(8) int32_t kind;
  int64_t value;
};

// For the callback that LiteRT makes while it compiles.
thread_local void *pending_delegate;
thread_local int (*wrap_delegate)(void *, void (*)(void *), void **);

class LiteRt : public Engine {
 public:
  LiteRt(EngineLibrary library, nnpkg_delegate *delegate)
      : library_(library), delegate_(delegate) {}

  bool Start(const EngineModel &model, int threads) {
    const char *version = "";
    library_.Call("LiteRtGetRuntimeAbiVersion", &version);
    if (!StartsWith(version, "1.")) Refuse("LiteRT's interface is ", version, ". Use LiteRT 2.4.");
    constexpr int kLowestLogLevel = 25, kHardware = 24, kInteger = 2, kNone = 4;
    const EnvironmentOption options[] = {{kLowestLogLevel, kInteger, kNone},
                                         {kHardware, kInteger, kCpu}};
    if (Make(environment_, "LiteRtCreateEnvironment", 2, options) || !AddAccelerator())
      return false;

    // The loader verifies the bytes, and then refuses much that the engine can run, such as
    // variable tensors. So it is stopped after the first, and keeps a stand-in. Compiling reads
    // them anew.
    if (Load(model.With(EngineModel::kGuarded)) != kUnsupported)
      Malformed("the engine cannot verify it");
    if (Load(model.With(EngineModel::kStandIn))) return false;
    model.With(EngineModel::kReal);

    if (Make(options_, "LiteRtCreateOptions") ||
        library_.Call("LiteRtSetOptionsHardwareAccelerators", options_.get(), kCpu) ||
        !AddOptions("cpu_options", Text("num_threads = ", threads, "\n")))
      return false;
    no_buffers_.resize(model.num_inputs() + 1);
    pending_delegate = nnpkg_delegate_handle(delegate_);
    wrap_delegate = library_.Find<int(void *, void (*)(void *), void **)>("LiteRtWrapDelegate");
    if (Make(compiled_, "LiteRtCreateCompiledModel", environment_.get(), model_.get(),
             options_.get()) ||
        !nnpkg_has_subgraph(delegate_, 0))
      return false;
    nnpkg_keep_inputs_in_engine(delegate_, 0);
    has_strings_ = nnpkg_hide_string_inputs(delegate_, 0, false);
    // LiteRT asks this before each node, which is the first that we hear of a run.
    auto is_cancelled =
        +[](void *self) { return static_cast<LiteRt *>(self)->ShowStrings(), false; };
    return !has_strings_ || !library_.Call("LiteRtSetCompiledModelCancellationFunction",
                                           compiled_.get(), this, is_cancelled);
  }

  bool Resize(size_t input, const Shape &shape) override {
    return !library_.Call("LiteRtCompiledModelResizeInputTensorNonStrict", compiled_.get(),
                          size_t{0}, input, shape.data(), shape.size());
  }

  // The only call that allocates. Once it has, it complains that there are no outputs.
  bool Allocate() override {
    uint32_t layout[17];
    const int status = library_.Call("LiteRtGetCompiledModelOutputTensorLayouts", compiled_.get(),
                                     size_t{0}, size_t{0}, layout, true);
    return !status || status == kBadArgument;
  }

  // It allocates before each run. An input without a buffer stays in the engine's own memory.
  bool Run() override {
    if (has_strings_) hides_strings_ = nnpkg_hide_string_inputs(delegate_, 0, true);
    void **none = no_buffers_.data();
    const int status = run_(compiled_.get(), 0, no_buffers_.size() - 1, none, 0, none);
    ShowStrings();
    return !status;
  }

 private:
  void ShowStrings() {
    if (std::exchange(hides_strings_, false)) nnpkg_hide_string_inputs(delegate_, 0, false);
  }

  // For a function whose last parameter takes the new object.
  template <typename... Arguments>
  int Make(EngineLibrary::Owner &owner, const char *name, Arguments... arguments) {
    void *object = nullptr;
    const int status = library_.Call(name, arguments..., &object);
    owner.reset(status ? nullptr : object);
    return status;
  }

  int Load(std::string_view bytes) {
    return Make(model_, "LiteRtCreateModelFromBuffer", environment_.get(), bytes.data(),
                bytes.size());
  }

  bool AddOptions(const char *id, const std::string &text) {
    void *blob = nullptr;
    char *copy = strdup(text.c_str());
    return copy && !library_.Call("LiteRtCreateOpaqueOptions", id, copy, &std::free, &blob) &&
           !library_.Call("LiteRtAddOpaqueOptions", options_.get(), blob);
  }

  bool AddAccelerator() {
    auto name = +[](void *, const char **result) { return *result = "nnpkg", 0; };
    auto version = +[](void *, int *result) { return std::fill_n(result, 3, 1), 0; };
    auto hardware = +[](void *, int *result) { return *result = kCpu, 0; };
    auto delegate = +[](void *, void *, void *, void *, void **result) {
      return wrap_delegate(
          pending_delegate, [](void *) {}, result);
    };
    void *accelerator = nullptr, *none = nullptr;
    return !library_.Call("LiteRtCreateAccelerator", &accelerator) &&
           !library_.Call("LiteRtSetAcceleratorGetName", accelerator, name) &&
           !library_.Call("LiteRtSetAcceleratorGetVersion", accelerator, version) &&
           !library_.Call("LiteRtSetAcceleratorGetHardwareSupport", accelerator, hardware) &&
           !library_.Call("LiteRtSetDelegateFunction", accelerator, delegate) &&
           !library_.Call("LiteRtRegisterAccelerator", environment_.get(), accelerator, none, none);
  }

  const EngineLibrary library_;
  nnpkg_delegate *const delegate_;
  bool has_strings_ = false, hides_strings_ = false;
  std::vector<void *> no_buffers_;  // With one to spare, so that it has an address.
  using RunFunction = int(void *, size_t, size_t, void **, size_t, void **);
  RunFunction *const run_ = library_.Find<RunFunction>("LiteRtRunCompiledModel");
  EngineLibrary::Owner environment_ = library_.Own("LiteRtDestroyEnvironment"),
                       model_ = library_.Own("LiteRtDestroyModel"),
                       options_ = library_.Own("LiteRtDestroyOptions"),
                       compiled_ = library_.Own("LiteRtDestroyCompiledModel");
};

}  // namespace

std::unique_ptr<Engine> StartLiteRt(EngineLibrary library, const EngineModel &model,
                                    nnpkg_delegate *delegate, int threads) {
  auto engine = std::make_unique<LiteRt>(library, delegate);
  return engine->Start(model, threads) ? std::move(engine) : nullptr;
}

}  // namespace nnpkg::capi
