// The few functions of Python's stable ABI that the bridge uses, found at run time.
#pragma once

#include <dlfcn.h>
#include <sys/types.h>

namespace nnpkg::python {

struct Method {
  const char *name;
  void *(*function)(void *self, void *const *arguments, ssize_t count);
  int flags = 0x80;  // METH_FASTCALL
  const char *doc = nullptr;
};

template <typename Function>
Function *Find(const char *name) {
  return reinterpret_cast<Function *>(dlsym(RTLD_DEFAULT, name));
}

#define PYTHON_FUNCTION(name, ...) inline const auto name = Find<__VA_ARGS__>(#name)
PYTHON_FUNCTION(PyGILState_Ensure, int());
PYTHON_FUNCTION(PyGILState_Release, void(int));
PYTHON_FUNCTION(PyList_GetItem, void *(void *, ssize_t));
PYTHON_FUNCTION(PyList_Append, int(void *, void *));
PYTHON_FUNCTION(PyObject_CallNoArgs, void *(void *));
PYTHON_FUNCTION(Py_DecRef, void(void *));
PYTHON_FUNCTION(PyErr_Fetch, void(void **, void **, void **));
PYTHON_FUNCTION(PyErr_NormalizeException, void(void **, void **, void **));
PYTHON_FUNCTION(PyException_SetTraceback, int(void *, void *));
PYTHON_FUNCTION(PyBool_FromLong, void *(long));
PYTHON_FUNCTION(PyLong_AsSize_t, size_t(void *));
PYTHON_FUNCTION(PyCFunction_NewEx, void *(Method *, void *, void *));

}  // namespace nnpkg::python
