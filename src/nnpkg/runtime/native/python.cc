// Calls into Python through a few functions of its stable ABI, found at run time. A ctypes
// callback would cost several times as much, and would lose an exception raised on entry.
#include <dlfcn.h>

#include "bridge.h"

namespace nnpkg {
namespace {

template <typename Function>
Function *Find(const char *name) {
  return reinterpret_cast<Function *>(dlsym(RTLD_DEFAULT, name));
}

#define PYTHON_FUNCTION(name, ...) const auto name = Find<__VA_ARGS__>(#name)
PYTHON_FUNCTION(PyGILState_Ensure, int());
PYTHON_FUNCTION(PyGILState_Release, void(int));
PYTHON_FUNCTION(PyList_GetItem, void *(void *, ssize_t));
PYTHON_FUNCTION(PyList_Append, int(void *, void *));
PYTHON_FUNCTION(PyObject_CallNoArgs, void *(void *));
PYTHON_FUNCTION(Py_DecRef, void(void *));
PYTHON_FUNCTION(PyErr_Fetch, void(void **, void **, void **));
PYTHON_FUNCTION(PyErr_NormalizeException, void(void **, void **, void **));
PYTHON_FUNCTION(PyException_SetTraceback, int(void *, void *));

// On an exception, appends it to `raised` and returns false.
bool CallAction(const Bridge &bridge, int index) {
  void *action = PyList_GetItem(bridge.actions, index);
  if (void *result = action ? PyObject_CallNoArgs(action) : nullptr) {
    Py_DecRef(result);
    return true;
  }
  void *type, *error, *traceback;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  if (traceback) PyException_SetTraceback(error, traceback);
  PyList_Append(bridge.raised, error);
  for (void *object : {type, error, traceback}) Py_DecRef(object);
  return false;
}

}  // namespace

void Gil::Hold(bool wanted) {
  if (wanted && !held_) state_ = PyGILState_Ensure();
  if (!wanted && held_) PyGILState_Release(state_);
  held_ = wanted;
}

nnpkg_status Step::CallPython(int action) {
  if (!bridge->actions) return Fail("its delegate was closed");
  const bool held = bridge->gil.held();
  bridge->gil.Hold(true);
  const bool ok = CallAction(*bridge, id * NNB_ACTIONS + action);
  if (!ok) CallAction(*bridge, id * NNB_ACTIONS + NNB_EXPLAIN);
  bridge->gil.Hold(held);
  return ok ? NNPKG_OK : Fail("it was interrupted");
}

}  // namespace nnpkg
