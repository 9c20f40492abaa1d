// One model in the engine, with its kernels.
#pragma once

#include "engine.h"

namespace nnpkg::capi {

// An output of the main graph.
struct Result {
  void *target = nullptr;  // Where the next run puts it, if it fits.
  size_t capacity = 0;

  bool has_shape = false;  // After Allocate, unless it depends on the data.
  Shape shape;
  const void *data = nullptr;  // After a run: the target, or `kept`.
  size_t bytes = 0, count = 0;
  std::vector<char> kept;
};

class LoadedModel {
 public:
  // The steps' kernels are loaded. This allocates no tensors.
  LoadedModel(Model &, std::vector<Step>, int threads);

  const Graph &graph() const { return model_.graphs[0]; }
  // A tensor of the main graph, until the engine next runs or allocates.
  nnpkg_tensor Describe(int32_t index) const;
  Result &result(size_t position) { return results_[position]; }

  // Takes effect in Allocate.
  void SetShape(size_t input, const int32_t *dims, size_t rank);
  void Allocate();
  // From a string tensor's bytes, which may be unsound.
  void FillStrings(int32_t index, const void *data, size_t size);
  // Has the engine use this memory for an input or output until GiveBack, if that is safe and
  // faster than a copy.
  bool Borrow(int32_t index, const nnpkg_tensor &, const void *data, size_t size);
  void GiveBack();
  void Run();

 private:
  // The kernel of the node that reads the outputs.
  static const nnpkg_op kCollect;
  static LoadedModel &Of(nnpkg_node *node) {
    return *static_cast<LoadedModel *>(nnpkg_user_data(node));
  }
  static nnpkg_status NoteShapes(nnpkg_node *);
  static nnpkg_status CopyOut(nnpkg_node *);

  void AddSubgraphs();
  void RequireMemory(int32_t index) const;
  [[noreturn]] void Fail(const std::string &what) const;

  Model &model_;
  std::vector<Step> steps_;
  EngineModel bytes_;
  std::unique_ptr<nnpkg_delegate, void (*)(nnpkg_delegate *)> delegate_;
  std::unique_ptr<Engine> engine_;
  std::vector<Shape> shapes_;
  std::vector<Result> results_;
  bool is_allocated_ = false, may_borrow_ = true, has_run_ = false, ran_static_ = false;
  bool runs_directly_ = false;
  uint32_t flushing_ = 0;
  std::vector<std::pair<int32_t, void *>> borrowed_;  // A tensor, and the engine's own memory.
};

}  // namespace nnpkg::capi
