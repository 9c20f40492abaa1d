// A Python function as an entry of the kernel table, and a Python shape function for any kernel.
#include "extension.h"
#include "tensor_objects.h"

namespace nnpkg::python {
namespace {

// Thrown when the core refused a call, and has the reason.
struct Refused {};

void Require(nnpkg_status status) {
  if (status != NNPKG_OK) throw Refused{};
}

// Makes the exception that Python has raised the step's failure.
nnpkg_status FailWithException(nnpkg_node *node, Delegate &delegate) {
  auto take = [&] {
    Ref error = TakeException();
    if (delegate.keeps_exceptions) Check(PyList_Append(delegate.raised.get(), error.get()));
    return error;
  };
  try {
    const Ref error = take();
    const Ref message = Call(Attribute(delegate.hooks.get(), "describe").get(), error.get());
    const Ref text =
        Ref::Own(PyUnicode_AsEncodedString(message.get(), "utf-8", "backslashreplace"));
    return node->host->fail(node, PyBytes_AsString(text.get()));
  } catch (const Raised &) {
    take();
    return node->host->fail(node, "it was interrupted");
  }
}

// Runs `body` for the core. Python's lock must be held.
template <typename Body>
nnpkg_status ForCore(nnpkg_node *node, Body body) {
  auto &step = *static_cast<PythonStep *>(nnpkg_user_data(node));
  if (!step.delegate->hooks) return node->host->fail(node, "its delegate was closed");
  try {
    body(step);
    return NNPKG_OK;
  } catch (const Refused &) {
    return NNPKG_ERROR;
  } catch (const std::bad_alloc &) {
    return node->host->fail(node, "out of memory");
  } catch (const Raised &) {
    return FailWithException(node, *step.delegate);
  }
}

template <typename Body>
nnpkg_status WithGil(nnpkg_node *node, Body body) {
  const PyGILState_STATE state = PyGILState_Ensure();
  const nnpkg_status status = ForCore(node, body);
  PyGILState_Release(state);
  return status;
}

Ref InputShapes(const nnpkg_node &node) {
  return Tuple(node.num_inputs, [&](size_t i) {
    return node.inputs[i] ? IntTuple(node.inputs[i]->dims, node.inputs[i]->rank) : None();
  });
}

class Evaluation {
 public:
  Evaluation(nnpkg_node *node, PythonStep &step) : node_(node), step_(step) {}

  void Run() {
    static PyObject *const function_name = PyUnicode_InternFromString("function");
    const Ref inputs = Tuple(node_->num_inputs, [&](size_t i) { return Input(i); });
    Ref out, keywords;
    if (step_.takes_out) {
      out = node_->num_outputs == 1
                ? Output(0)
                : Tuple(node_->num_outputs, [&](size_t i) { return Output(i); });
      static PyObject *const out_name = PyUnicode_InternFromString("out");
      keywords = Ref::Own(PyDict_New());
      Check(PyDict_SetItem(keywords.get(), out_name, out.get()));
    }
    const Ref function = Ref::Own(PyObject_GetAttr(step_.call.get(), function_name));
    const Ref result = Ref::Own(PyObject_Call(function.get(), inputs.get(), keywords.get()));
    if (out && (result.get() == Py_None || result.get() == out.get())) return;
    if (!StoreAsItIs(result)) StoreChecked(result);
  }

 private:
  PyObject *OutputType(size_t i) const { return step_.dtypes[node_->num_inputs + i].get(); }

  PyObject *Base() const { return step_.may_keep ? Py_None : step_.delegate->owners.get(); }

  Ref Input(size_t i) const {
    const nnpkg_tensor *tensor = node_->inputs[i];
    if (!tensor) return None();
    PyObject *dtype = step_.dtypes[i].get();
    if (HoldsObject(tensor->dtype)) return ToPython(*tensor);
    if (!IsPlain(tensor->dtype)) return CopyOf(*tensor, dtype);
    return ViewOf(*tensor, dtype, tensor->flags & NNPKG_VARIABLE, Base());
  }

  Ref Output(size_t i) const { return ViewOf(*node_->outputs[i], OutputType(i), true, Base()); }

  bool Fits(const Ref &array, size_t i) const {
    if (!nnpkg_is_dynamic(node_, i)) return HasShape(array, *node_->outputs[i]);
    return step_.dynamic || FitsSignature(array, step_.output_signatures[i]);
  }

  // The usual case: an array of the right dtype and shape for each output.
  bool StoreAsItIs(const Ref &result) {
    if (!PyTuple_Check(result.get()) || (node_->num_outputs == 1 && HoldsObject(OutputType(0)))) {
      const Ref array = node_->num_outputs == 1 && result.get() != Py_None
                            ? Accept(result.get(), OutputType(0))
                            : Ref();
      if (!array || !Fits(array, 0)) return false;
      StoreOutput(array, 0);
      return true;
    }
    std::vector<Ref> arrays = Items(result.get());
    if (arrays.size() != static_cast<size_t>(node_->num_outputs)) return false;
    for (size_t i = 0; i < arrays.size(); ++i)
      if (!(arrays[i] = Accept(arrays[i].get(), OutputType(i))) || !Fits(arrays[i], i))
        return false;
    for (size_t i = 0; i < arrays.size(); ++i) StoreOutput(arrays[i], i);
    return true;
  }

  // Python converts the result, or says what is wrong with it.
  void StoreChecked(const Ref &result) {
    const Ref shapes = Tuple(node_->num_outputs, [&](size_t i) {
      const nnpkg_tensor &tensor = *node_->outputs[i];
      return nnpkg_is_dynamic(node_, i) ? None() : IntTuple(tensor.dims, tensor.rank);
    });
    const Ref arrays = Call(Attribute(step_.call.get(), "checked_results").get(), result.get(),
                            InputShapes(*node_).get(), shapes.get());
    size_t i = 0;
    for (const Ref &item : Items(arrays.get())) {
      const Ref array = Accept(item.get(), OutputType(i));
      if (!array) Raise(PyExc_TypeError, "a result is None, or no array of its output's dtype");
      StoreOutput(array, i++);
    }
  }

  void StoreOutput(const Ref &array, int32_t i) {
    const nnpkg_tensor &tensor = *node_->outputs[i];
    if (HoldsObject(tensor.dtype))
      return Require(nnpkg_set_object(node_, i, FromPython(Unbox(array)).get()));
    if (nnpkg_is_dynamic(node_, i) || !HasShape(array, tensor)) {
      std::vector<int32_t> shape;
      ReadShape(array, &shape);
      Require(nnpkg_set_shape(node_, i, shape.size(), shape.data()));
    }
    if (tensor.dtype != NNPKG_STRING) return Store(array, tensor);
    std::vector<nnpkg_string> strings;
    ReadStrings(array, &strings);
    Require(nnpkg_set_strings(node_, i, strings.data()));
  }

  nnpkg_node *node_;
  PythonStep &step_;
};

// The core holds Python's lock for it.
nnpkg_status Eval(nnpkg_node *node) {
  return ForCore(node, [&](PythonStep &step) {
    const Delegate &delegate = *step.delegate;
    const Py_ssize_t before = Py_REFCNT(delegate.owners.get());
    Evaluation(node, step).Run();
    auto kept = [&] { return Py_REFCNT(delegate.owners.get()) > before; };
    // The kernel's own garbage may hold its arrays, or a debugger that stopped in it.
    for (const char *hook : {"collect_garbage", "release_debugger"})
      if (kept()) Call(Attribute(delegate.hooks.get(), hook).get(), delegate.owners.get());
    if (kept())
      Require(nnpkg_fail(node,
                         "it kept an array that is valid for one call only; keep a .copy() of it"));
  });
}

}  // namespace

const nnpkg_op kPythonKernel = {sizeof(nnpkg_op), "", nullptr, nullptr, Eval, nullptr, nullptr};

Gil::Gil() noexcept
    : nnpkg_lock{[](nnpkg_lock *lock) { static_cast<Gil *>(lock)->state = PyGILState_Ensure(); },
                 [](nnpkg_lock *lock) { PyGILState_Release(static_cast<Gil *>(lock)->state); }} {}

nnpkg_status PreparePythonStep(nnpkg_node *node) {
  return WithGil(node, [&](PythonStep &step) {
    for (int32_t i = 0; step.dynamic && i < node->num_outputs; ++i)
      Require(nnpkg_set_dynamic(node, i));
    const Ref shapes = Call(Attribute(step.call.get(), "prepare").get(), InputShapes(*node).get(),
                            Build("i", node->threads).get());
    int32_t i = 0;
    for (const Ref &shape : Items(shapes.get())) {
      const std::vector<int32_t> dims = Ints(shape.get());
      Require(nnpkg_set_shape(node, i++, dims.size(), dims.data()));
    }
  });
}

nnpkg_status WarnTaken(nnpkg_node *node) {
  return WithGil(node, [](PythonStep &step) {
    Call(Attribute(step.delegate->hooks.get(), "warn_taken").get(), Build("i", step.number).get());
  });
}

}  // namespace nnpkg::python
