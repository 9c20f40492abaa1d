// Python's objects in C++: owned references, errors as exceptions, and types made of structs.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <exception>
#include <new>
#include <utility>
#include <vector>

namespace nnpkg::python {

// Thrown when Python's error indicator is set.
struct Raised {};

class Ref {
 public:
  Ref() = default;
  // Not Py_INCREF and Py_DECREF: those of old headers wear down a newer Python's immortal objects.
  Ref(const Ref &other) : object_(other.object_) { Py_IncRef(object_); }
  Ref(Ref &&other) noexcept : object_(other.release()) {}
  ~Ref() { Py_DecRef(object_); }
  Ref &operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }

  // Takes over the new reference that a call returned, or throws if the call failed.
  static Ref Own(void *result) {
    if (!result) throw Raised{};
    return Ref(static_cast<PyObject *>(result));
  }
  static Ref Share(void *object) {
    Py_IncRef(static_cast<PyObject *>(object));
    return Ref(static_cast<PyObject *>(object));
  }

  PyObject *get() const { return object_; }
  PyObject *release() { return std::exchange(object_, nullptr); }
  explicit operator bool() const { return object_; }

 private:
  explicit Ref(PyObject *object) : object_(object) {}
  PyObject *object_ = nullptr;
};

inline Ref None() { return Ref::Share(Py_None); }

// For the calls that return -1 on failure.
template <typename T>
T Check(T result) {
  if (result == T(-1) && PyErr_Occurred()) throw Raised{};
  return result;
}

[[noreturn]] inline void Raise(PyObject *type, const char *message) {
  PyErr_SetString(type, message);
  throw Raised{};
}

// Clears the error indicator, and returns the exception with its traceback.
inline Ref TakeException() {
  PyObject *type, *error, *traceback;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  if (traceback) PyException_SetTraceback(error, traceback);
  Py_DecRef(type);
  Py_DecRef(traceback);
  return Ref::Own(error);
}

template <typename... Targets>
void Parse(PyObject *arguments, const char *format, Targets... targets) {
  if (!PyArg_ParseTuple(arguments, format, targets...)) throw Raised{};
}

template <typename... Values>
Ref Build(const char *format, Values... values) {
  return Ref::Own(Py_BuildValue(format, values...));
}

template <typename... Objects>
Ref Call(PyObject *function, Objects... arguments) {
  return Ref::Own(PyObject_CallFunctionObjArgs(function, arguments..., nullptr));
}

inline Ref Attribute(PyObject *object, const char *name) {
  return Ref::Own(PyObject_GetAttrString(object, name));
}

// A tuple of make(0), make(1) and so on.
template <typename Make>
Ref Tuple(size_t count, Make make) {
  Ref tuple = Ref::Own(PyTuple_New(count));
  for (size_t i = 0; i < count; ++i) PyTuple_SetItem(tuple.get(), i, make(i).release());
  return tuple;
}

inline Ref IntTuple(const int32_t *values, size_t count) {
  return Tuple(count, [&](size_t i) { return Ref::Own(PyLong_FromLong(values[i])); });
}

inline std::vector<Ref> Items(PyObject *sequence) {
  std::vector<Ref> items(Check(PySequence_Size(sequence)));
  for (size_t i = 0; i < items.size(); ++i) items[i] = Ref::Own(PySequence_GetItem(sequence, i));
  return items;
}

inline std::vector<int32_t> Ints(PyObject *sequence) {
  std::vector<int32_t> values;
  for (const Ref &item : Items(sequence)) {
    const long long value = Check(PyLong_AsLongLong(item.get()));
    if (value != static_cast<int32_t>(value)) Raise(PyExc_OverflowError, "a size exceeds 32 bits");
    values.push_back(static_cast<int32_t>(value));
  }
  return values;
}

// Runs `body` for Python, which wants NULL and its error indicator in place of an exception.
template <typename Body>
PyObject *ForPython(Body body) {
  try {
    return body().release();
  } catch (const Raised &) {
  } catch (const std::bad_alloc &) {
    PyErr_NoMemory();
  } catch (const std::exception &error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

// A Python type whose instances hold a T. T has Init(arguments), and Visit(function), which
// calls the function on each Ref that it holds, for the garbage collector.
template <typename T>
struct Type {
  struct Instance {
    PyObject_HEAD T value;
  };
  static inline PyObject *object = nullptr;

  static T &Of(PyObject *self) { return reinterpret_cast<Instance *>(self)->value; }
  static bool Has(PyObject *value) { return Py_TYPE(value) == (PyTypeObject *)object; }

  template <Ref (T::*method)(PyObject *)>
  static constexpr PyMethodDef Method(const char *name) {
    auto call = [](PyObject *self, PyObject *arguments) {
      return ForPython([&] { return (Of(self).*method)(arguments); });
    };
    return {name, call, METH_VARARGS, nullptr};
  }

  // `name` is the full dotted one. `methods` ends with an empty entry, and must last.
  static void Add(PyObject *module, const char *name, PyMethodDef *methods) {
    PyType_Slot slots[] = {{Py_tp_new, (void *)New},           {Py_tp_dealloc, (void *)Delete},
                           {Py_tp_traverse, (void *)Traverse}, {Py_tp_clear, (void *)Clear},
                           {Py_tp_methods, methods},           {}};
    PyType_Spec spec{name, sizeof(Instance), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC, slots};
    object = Ref::Own(PyType_FromSpec(&spec)).release();
    Check(PyModule_AddType(module, (PyTypeObject *)object));
  }

  static int Clear(PyObject *self) {
    Of(self).Visit([](Ref &held) { held = {}; });
    return 0;
  }

 private:
  static PyObject *New(PyTypeObject *type, PyObject *arguments, PyObject *) {
    return ForPython([&] {
      static_assert(std::is_nothrow_default_constructible_v<T>);
      Ref self = Ref::Own(PyType_GenericAlloc(type, 0));
      (new (&Of(self.get())) T)->Init(arguments);
      return self;
    });
  }

  static void Delete(PyObject *self) {
    PyObject_GC_UnTrack(self);
    Of(self).~T();
    PyObject_GC_Del(self);
    Py_DecRef(object);
  }

  static int Traverse(PyObject *self, visitproc visit, void *argument) {
    int status = visit(object, argument);
    Of(self).Visit([&](Ref &held) {
      if (held && !status) status = visit(held.get(), argument);
    });
    return status;
  }
};

}  // namespace nnpkg::python
