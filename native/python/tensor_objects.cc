#include "tensor_objects.h"

namespace nnpkg::python {
namespace {

constexpr char kPythonKind[] = "python";
constexpr char kCapsule[] = "nnpkg.object";

nnpkg_object *Inside(PyObject *capsule) {
  return static_cast<nnpkg_object *>(PyCapsule_GetPointer(capsule, kCapsule));
}

// The engine drops objects during a run, on a thread that has let go of Python's lock.
void Drop(void *value) {
  if (!Py_IsInitialized()) return;
  const PyGILState_STATE state = PyGILState_Ensure();
  Py_DecRef(static_cast<PyObject *>(value));
  PyGILState_Release(state);
}

}  // namespace

Ref ToPython(const nnpkg_tensor &tensor) {
  auto *object = static_cast<nnpkg_object *>(tensor.data);
  if (!object)
    Raise(PyExc_ValueError,
          "a variant or resource tensor holds no kernel's object; those of LiteRT's builtin ops "
          "cannot leave the engine");
  if (object->kind == kPythonKind) return Ref::Share(object->value);
  auto release = [](PyObject *capsule) { ReleaseObject()(Inside(capsule)); };
  Ref capsule = Ref::Own(PyCapsule_New(object, kCapsule, release));
  object->retain(object);
  return capsule;
}

std::unique_ptr<nnpkg_object, ReleaseObject> FromPython(PyObject *value) {
  nnpkg_object *object;
  if (PyCapsule_IsValid(value, kCapsule)) {
    object = Inside(value);
    object->retain(object);
  } else if (!(object = nnpkg_make_object(kPythonKind, Ref::Share(value).release(), Drop))) {
    throw std::bad_alloc();
  }
  return {object, {}};
}

}  // namespace nnpkg::python
