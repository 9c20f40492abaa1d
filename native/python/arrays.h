// Between numpy's arrays and the core's tensors.
#pragma once

#include "core.h"
#include "objects.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL nnpkg_numpy_api
#ifndef NNPKG_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

namespace nnpkg::python {

inline PyArrayObject *AsArray(const Ref &array) {
  return reinterpret_cast<PyArrayObject *>(array.get());
}

// Whether numpy can view the type in place. It cannot for strings, objects, or below 8 bits.
bool IsPlain(int32_t dtype);

// For a variant or a resource. The first takes the tensor's type, the second numpy's dtype for it.
inline bool HoldsObject(int32_t dtype) { return dtype == NNPKG_VARIANT || dtype == NNPKG_RESOURCE; }
inline bool HoldsObject(PyObject *dtype) { return ((PyArray_Descr *)dtype)->type_num == NPY_VOID; }

bool HasShape(const Ref &array, const nnpkg_tensor &);
// Whether the shape differs from `signature` only where that has -1.
bool FitsSignature(const Ref &array, const std::vector<int32_t> &signature);
// Throws if a size exceeds 32 bits.
void ReadShape(const Ref &array, std::vector<int32_t> *shape);

// An uninitialised array of the tensor's shape.
Ref ArrayLike(const nnpkg_tensor &, PyObject *dtype);
// An array over the memory of a plain tensor. It keeps `base` alive.
Ref ViewOf(const nnpkg_tensor &, PyObject *dtype, bool writable, PyObject *base);
// An array that owns its memory. Strings become bytes objects, and an object is boxed.
Ref CopyOf(const nnpkg_tensor &, PyObject *dtype);
// Copies into a writable array of the tensor's dtype and shape, with any strides.
void CopyInto(const Ref &array, const nnpkg_tensor &, PyObject *dtype);

// `value` as a contiguous array, if it already has the dtype, and otherwise nothing. For
// strings, any nesting of str and bytes will do. An object is boxed, unless it is already.
Ref Accept(PyObject *value, PyObject *dtype);
// Copies an accepted array into a numeric tensor of its shape.
void Store(const Ref &array, const nnpkg_tensor &);
// The object in an accepted array for a variant or a resource.
PyObject *Unbox(const Ref &array);
// The text of an accepted array of strings. It lasts as long as the array's items do.
void ReadStrings(const Ref &array, std::vector<nnpkg_string> *strings);

}  // namespace nnpkg::python
