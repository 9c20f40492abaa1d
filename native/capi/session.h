// A package with the app's buffers. api.cc has checked the arguments and the order of the calls.
#pragma once

#include "loaded_model.h"

namespace nnpkg::capi {

// An input or output of the package.
struct End {
  Port port;
  int32_t index;  // In its model's main graph.
  const Tensor *tensor;
  Shape shape;  // As far as it is known: -1 stands for a size that is not.

  void *buffer = nullptr;  // The app's.
  size_t size = 0;
  bool holds_floats = false;  // Though the tensor is quantized.

  const void *result = nullptr;  // An output of the last run.
  size_t result_size = 0;
};

class Session {
 public:
  explicit Session(const std::string &path);

  // `trust` is "" for any code, or a digest.
  void Prepare(const AppKernels &, const std::optional<std::string> &trust);
  uint32_t Find(bool is_input, const std::string &name) const;
  void SetShape(End &input, Shape);
  void Bind(End &, int type, void *buffer, size_t size);

  // Run does not change the ends' shapes, so the app may ask for those while a thread is in it.
  void Run(bool keeps_outputs);
  void Collect();

  std::vector<End> inputs, outputs;

 private:
  End EndAt(Port, bool is_input) const;
  void RequireTrust(const std::vector<std::vector<Step>> &,
                    const std::optional<std::string> &) const;
  void Allocate(size_t model);
  Result &Output(Port port) const { return models_[port.model]->result(port.position); }
  void Feed(size_t model);
  void PlaceOutputs();

  Package package_;
  bool shares_buffers_ = false;  // An output's overlaps another, so it is written last.
  std::vector<std::unique_ptr<LoadedModel>> models_;  // As in the package. Null if it never runs.
};

}  // namespace nnpkg::capi
