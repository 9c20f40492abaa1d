// The model as the engine gets it: new tables in front of the file's own bytes.
#pragma once

#include "kernels.h"

namespace nnpkg::capi {

// The main graph has no outputs. A last node reads them instead, so that we can take any type and
// size: LiteRT's API cannot hand over an output whose size depends on the data.
class EngineModel {
 public:
  enum Root {
    kReal,
    kStandIn,  // It has the signature and nothing else.
    kGuarded   // The real one behind a variable tensor, at which LiteRT's loader stops.
  };

  // Adds a step for each node that it adds. The one for the outputs gets the kernel `collect`.
  EngineModel(Model &, std::vector<Step> &, const nnpkg_op &collect);

  // The bytes are always at one address, and start with the root that was last asked for.
  std::string_view With(Root) const;
  size_t num_inputs() const { return num_inputs_; }

 private:
  char *start_;
  size_t size_, num_inputs_;
  uint32_t roots_[3];
};

}  // namespace nnpkg::capi
