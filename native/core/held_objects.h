// Kernels' objects, and how variant and resource tensors hold them.
#pragma once

#include <utility>

#include "core.h"
#include "engine_abi.h"

namespace nnpkg {

inline bool HoldsObject(int dtype) { return dtype == NNPKG_VARIANT || dtype == NNPKG_RESOURCE; }

// One counted reference, or none.
class ObjectRef {
 public:
  ObjectRef() = default;
  explicit ObjectRef(nnpkg_object *object) : object_(object) {
    if (object_) object_->retain(object_);
  }
  ObjectRef(const ObjectRef &other) : ObjectRef(other.object_) {}
  ObjectRef(ObjectRef &&other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  ~ObjectRef() {
    if (object_) object_->release(object_);
  }
  ObjectRef &operator=(ObjectRef other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }

  // Takes over a reference that the caller had.
  static ObjectRef Adopt(nnpkg_object *object) {
    ObjectRef result;
    result.object_ = object;
    return result;
  }

  nnpkg_object *get() const { return object_; }

 private:
  nnpkg_object *object_ = nullptr;
};

// Null for a tensor that nothing has set, and for the engine's own variables and tables.
nnpkg_object *ObjectIn(const engine::Tensor &);
void PutObject(engine::Tensor &, nnpkg_object *);

}  // namespace nnpkg
