#include "arrays.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "tensor_objects.h"

namespace nnpkg::python {
namespace {

constexpr int kMaxRank = 64;

// 0 unless several values share a byte.
int PackedBits(int32_t dtype) {
  return dtype == NNPKG_INT4 || dtype == NNPKG_UINT4 ? 4 : dtype == NNPKG_INT2 ? 2 : 0;
}

// For the calls of numpy that take the reference over.
PyArray_Descr *Give(PyObject *dtype) { return (PyArray_Descr *)Ref::Share(dtype).release(); }

Ref NewArray(const nnpkg_tensor &tensor, PyObject *dtype, void *data, int flags) {
  if (tensor.rank > kMaxRank) Raise(PyExc_ValueError, "a tensor has more dimensions than numpy's");
  npy_intp dims[kMaxRank];
  std::copy_n(tensor.dims, tensor.rank, dims);
  return Ref::Own(PyArray_NewFromDescr(&PyArray_Type, Give(dtype), tensor.rank, dims, nullptr, data,
                                       flags, nullptr));
}

void RequireMemory(const nnpkg_tensor &tensor, size_t bytes) {
  if (tensor.count && (!tensor.data || tensor.bytes < bytes))
    Raise(PyExc_MemoryError, "the engine gave a tensor no memory");
}

PyObject **ObjectsOf(const Ref &array) {
  return static_cast<PyObject **>(PyArray_DATA(AsArray(array)));
}

bool IsText(PyObject *item) {
  return item &&
         (PyBytes_Check(item) || (PyUnicode_Check(item) && PyUnicode_AsUTF8AndSize(item, nullptr)));
}

Ref Box(const Ref &value) {
  Ref box = Ref::Own(PyArray_SimpleNew(0, nullptr, NPY_OBJECT));
  Py_DecRef(std::exchange(*ObjectsOf(box), Ref(value).release()));
  return box;
}

Ref AcceptObject(PyObject *value) {
  if (value == Py_None) return {};
  auto *array = reinterpret_cast<PyArrayObject *>(value);
  const bool boxed = PyArray_Check(value) && !PyArray_NDIM(array) && PyArray_ISOBJECT(array);
  return boxed ? Ref::Share(value) : Box(Ref::Share(value));
}

Ref AcceptStrings(PyObject *value, PyObject *dtype) {
  if (PyObject *made = PyArray_FromAny(value, Give(dtype), 0, 0, NPY_ARRAY_IN_ARRAY, nullptr)) {
    Ref array = Ref::Own(made);
    if (std::all_of(ObjectsOf(array), ObjectsOf(array) + PyArray_SIZE(AsArray(array)), IsText))
      return array;
  }
  if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) throw Raised{};
  PyErr_Clear();  // The caller's checks will say it better.
  return {};
}

}  // namespace

bool IsPlain(int32_t dtype) {
  return dtype != NNPKG_STRING && !HoldsObject(dtype) && !PackedBits(dtype);
}

bool HasShape(const Ref &array, const nnpkg_tensor &tensor) {
  const npy_intp *dims = PyArray_DIMS(AsArray(array));
  return std::equal(dims, dims + PyArray_NDIM(AsArray(array)), tensor.dims,
                    tensor.dims + tensor.rank);
}

bool FitsSignature(const Ref &array, const std::vector<int32_t> &signature) {
  const npy_intp *dims = PyArray_DIMS(AsArray(array));
  return std::equal(dims, dims + PyArray_NDIM(AsArray(array)), signature.begin(), signature.end(),
                    [](npy_intp size, int32_t wanted) { return wanted < 0 || size == wanted; });
}

void ReadShape(const Ref &array, std::vector<int32_t> *shape) {
  const npy_intp *dims = PyArray_DIMS(AsArray(array)), *end = dims + PyArray_NDIM(AsArray(array));
  if (std::any_of(dims, end, [](npy_intp size) { return size > INT32_MAX; }))
    Raise(PyExc_ValueError, "a tensor has at most 2^31 - 1 elements along one axis");
  shape->assign(dims, end);
}

Ref ArrayLike(const nnpkg_tensor &tensor, PyObject *dtype) {
  return NewArray(tensor, dtype, nullptr, 0);
}

Ref ViewOf(const nnpkg_tensor &tensor, PyObject *dtype, bool writable, PyObject *base) {
  static std::max_align_t nothing;  // Given no address, numpy would allocate.
  RequireMemory(tensor, 0);
  void *data = tensor.data ? tensor.data : &nothing;
  Ref view = NewArray(tensor, dtype, data, writable ? NPY_ARRAY_WRITEABLE : 0);
  Check(PyArray_SetBaseObject(AsArray(view), Ref::Share(base).release()));
  return view;
}

Ref CopyOf(const nnpkg_tensor &tensor, PyObject *dtype) {
  if (HoldsObject(tensor.dtype)) return Box(ToPython(tensor));
  Ref array = ArrayLike(tensor, dtype);
  auto *target = static_cast<uint8_t *>(PyArray_DATA(AsArray(array)));
  const auto *source = static_cast<const uint8_t *>(tensor.data);
  if (tensor.dtype == NNPKG_STRING) {
    RequireMemory(tensor, 4 * (tensor.count + 2));
    for (size_t i = 0; i < tensor.count; ++i) {
      const nnpkg_string text = nnpkg_string_at(&tensor, i);
      Ref item = Ref::Own(PyBytes_FromStringAndSize(text.data, text.size));
      Py_DecRef(std::exchange(ObjectsOf(array)[i], item.release()));
    }
  } else if (const int bits = PackedBits(tensor.dtype)) {
    RequireMemory(tensor, (tensor.count * bits + 7) / 8);
    for (size_t i = 0; i < tensor.count; ++i)
      target[i] = source[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1);
  } else {
    const size_t bytes = tensor.count * PyArray_ITEMSIZE(AsArray(array));
    RequireMemory(tensor, bytes);
    std::copy_n(source, bytes, target);
  }
  return array;
}

void CopyInto(const Ref &array, const nnpkg_tensor &tensor, PyObject *dtype) {
  if (IsPlain(tensor.dtype) && PyArray_IS_C_CONTIGUOUS(AsArray(array))) {
    const size_t bytes = tensor.count * PyArray_ITEMSIZE(AsArray(array));
    RequireMemory(tensor, bytes);
    if (bytes) std::memmove(PyArray_DATA(AsArray(array)), tensor.data, bytes);
    return;
  }
  const Ref source =
      IsPlain(tensor.dtype) ? ViewOf(tensor, dtype, false, Py_None) : CopyOf(tensor, dtype);
  Check(PyArray_CopyInto(AsArray(array), AsArray(source)));
}

Ref Accept(PyObject *value, PyObject *dtype) {
  auto *wanted = reinterpret_cast<PyArray_Descr *>(dtype);
  if (HoldsObject(dtype)) return AcceptObject(value);
  if (wanted->type_num == NPY_OBJECT) return AcceptStrings(value, dtype);
  if (!PyArray_Check(value) && !PyArray_IsScalar(value, Generic)) return {};
  Ref array =
      PyArray_Check(value) ? Ref::Share(value) : Ref::Own(PyArray_FromScalar(value, nullptr));
  PyArray_Descr *given = PyArray_DESCR(AsArray(array));
  if (given != wanted && !PyArray_EquivTypes(given, wanted)) return {};
  if (PyArray_IS_C_CONTIGUOUS(AsArray(array))) return array;
  return Ref::Own(PyArray_FromArray(AsArray(array), nullptr, NPY_ARRAY_C_CONTIGUOUS));
}

void Store(const Ref &array, const nnpkg_tensor &tensor) {
  if (!tensor.count) return;
  const auto *source = static_cast<const uint8_t *>(PyArray_DATA(AsArray(array)));
  auto *target = static_cast<uint8_t *>(tensor.data);
  if (const int bits = PackedBits(tensor.dtype)) {
    const size_t bytes = (tensor.count * bits + 7) / 8;
    RequireMemory(tensor, bytes);
    std::fill_n(target, bytes, 0);
    for (size_t i = 0; i < tensor.count; ++i)
      target[i * bits / 8] |= (source[i] & ((1 << bits) - 1)) << (i * bits % 8);
  } else {
    const size_t bytes = tensor.count * PyArray_ITEMSIZE(AsArray(array));
    RequireMemory(tensor, bytes);
    if (target != source) std::memmove(target, source, bytes);
  }
}

PyObject *Unbox(const Ref &array) { return *ObjectsOf(array); }

void ReadStrings(const Ref &array, std::vector<nnpkg_string> *strings) {
  strings->resize(PyArray_SIZE(AsArray(array)));
  for (size_t i = 0; i < strings->size(); ++i) {
    PyObject *item = ObjectsOf(array)[i];
    char *data = nullptr;
    Py_ssize_t size = 0;
    if (PyBytes_Check(item))
      Check(PyBytes_AsStringAndSize(item, &data, &size));
    else if (!(data = const_cast<char *>(PyUnicode_AsUTF8AndSize(item, &size))))
      throw Raised{};
    (*strings)[i] = {data, static_cast<size_t>(size)};
  }
}

}  // namespace nnpkg::python
