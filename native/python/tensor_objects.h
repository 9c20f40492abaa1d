// Between Python's objects and those in variant and resource tensors.
#pragma once

#include <memory>

#include "core.h"
#include "objects.h"

namespace nnpkg::python {

struct ReleaseObject {
  void operator()(nnpkg_object *object) const { object->release(object); }
};

// A Python kernel's own object, or a capsule for a native kernel's. Raises if there is none.
Ref ToPython(const nnpkg_tensor &);
std::unique_ptr<nnpkg_object, ReleaseObject> FromPython(PyObject *);

}  // namespace nnpkg::python
