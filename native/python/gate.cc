// The type Gate: lets one call at a time into a Session, and sends a run straight to its Runner.
#include "extension.h"

namespace nnpkg::python {
namespace {

struct Gate {
  Ref acquire, release;  // Of a reentrant lock.
  Ref runners;           // A dict by signature key.
  bool busy = false;

  void Init(PyObject *arguments) {
    PyObject *lock, *given;
    Parse(arguments, "OO!", &lock, &PyDict_Type, &given);
    acquire = Attribute(lock, "acquire");
    release = Attribute(lock, "release");
    runners = Ref::Share(given);
  }

  // Runs `body` with the lock held. `body` gets whether this thread is inside already.
  template <typename Body>
  PyObject *Locked(Body body) {
    PyObject *done = PyObject_CallNoArgs(acquire.get());
    if (!done) return nullptr;
    Py_DECREF(done);
    const bool was_busy = std::exchange(busy, true);
    PyObject *result = ForPython([&] { return body(was_busy); });
    busy = was_busy;
    PyObject *type = nullptr, *error, *traceback;
    if (!result) PyErr_Fetch(&type, &error, &traceback);
    Py_XDECREF(PyObject_CallNoArgs(release.get()));
    if (type) PyErr_Restore(type, error, traceback);
    return result;
  }

  Ref Exclusively(PyObject *arguments) {
    PyObject *action;
    Parse(arguments, "O", &action);
    return Ref::Own(
        Locked([&](bool reentered) { return Call(action, reentered ? Py_True : Py_False); }));
  }

  Ref IsBusy(PyObject *) { return Ref::Own(PyBool_FromLong(busy)); }

  // run(inputs, signature, out), without the cost of a tuple of arguments.
  static PyObject *Run(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    Gate &gate = Type<Gate>::Of(self);
    if (count != 3) return PyErr_Format(PyExc_TypeError, "run takes 3 arguments");
    return gate.Locked([&](bool reentered) {
      PyObject *key = arguments[1];
      const bool direct = !reentered && (key == Py_None || PyUnicode_CheckExact(key));
      const Ref runner = Ref::Share(direct ? PyDict_GetItem(gate.runners.get(), key) : nullptr);
      if (!runner || !Type<Runner>::Has(runner.get())) return None();
      Ref results = Type<Runner>::Of(runner.get()).Run(arguments[0], arguments[2]);
      return results ? results : None();
    });
  }

  template <typename Function>
  void Visit(Function function) {
    for (Ref *held : {&acquire, &release, &runners}) function(*held);
  }
};

}  // namespace

void AddGateType(PyObject *module) {
  using Self = Type<Gate>;
  static PyMethodDef methods[] = {
      {"run", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(Gate::Run)), METH_FASTCALL,
       nullptr},
      Self::Method<&Gate::Exclusively>("exclusively"),
      Self::Method<&Gate::IsBusy>("is_busy"),
      {}};
  Self::Add(module, "nnpkg.runtime.engine.extension.Gate", methods);
}

}  // namespace nnpkg::python
