// The type Gate: lets one call at a time into a Session, and sends a run straight to its Runner.
#include <chrono>
#include <cmath>

#include "extension.h"

namespace nnpkg::python {
namespace {

// A lock that costs next to nothing while nobody waits, since Python's own guards its fields.
// Whoever lets go hands it straight to a waiting thread, so that a busy loop starves nobody.
class Lock {
 public:
  ~Lock() {
    if (handover_) PyThread_free_lock(handover_);
  }

  bool is_mine() const { return held_ && owner_ == PyThread_get_thread_ident(); }

  // False if the time ran out. Throws if a signal handler raised, as for Ctrl-C.
  bool Acquire(double seconds = INFINITY) {
    if (held_ && !Wait(seconds)) return false;
    held_ = true;
    owner_ = PyThread_get_thread_ident();
    return true;
  }

  void Release() {
    owner_ = 0;
    held_ = waiting_ > 0;
    if (held_) PyThread_release_lock(handover_);
  }

  // After a fork. Those threads may have left `handover_` in any state.
  void ForgetOtherThreads() {
    held_ = is_mine();
    waiting_ = 0;
    handover_ = nullptr;
  }

 private:
  bool Wait(double seconds) {
    constexpr long long kSliceMicroseconds = 50'000;
    if (!handover_) {
      if (!(handover_ = PyThread_allocate_lock())) throw std::bad_alloc();
      PyThread_acquire_lock(handover_, NOWAIT_LOCK);
    }
    const auto start = std::chrono::steady_clock::now();
    while (held_) {
      if (std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() > seconds)
        return false;
      ++waiting_;
      PyThreadState *thread = PyEval_SaveThread();
      const PyLockStatus status = PyThread_acquire_lock_timed(handover_, kSliceMicroseconds, 1);
      PyEval_RestoreThread(thread);
      --waiting_;
      // It may also have been handed over while this thread waited for Python's lock.
      if (status == PY_LOCK_ACQUIRED || PyThread_acquire_lock(handover_, NOWAIT_LOCK)) break;
      Check(PyErr_CheckSignals());
    }
    return true;
  }

  bool held_ = false;
  unsigned long owner_ = 0;
  int waiting_ = 0;
  PyThread_type_lock handover_ = nullptr;  // Locked, but for the moment of a handover.
};

struct Gate {
  Lock lock;
  Ref runners;          // A dict by signature key.
  bool inside = false;  // A call is under way. The lock may also be kept without one.

  void Init(PyObject *arguments) {
    PyObject *given;
    Parse(arguments, "O!", &PyDict_Type, &given);
    runners = Ref::Share(given);
  }

  // Runs `body` with the lock held. `body` gets whether this thread is inside already.
  template <typename Body>
  PyObject *Locked(Body body) {
    const bool had_lock = lock.is_mine();
    bool entered = false, was_inside = false;
    PyObject *result = ForPython([&] {
      entered = had_lock || lock.Acquire();
      return body(was_inside = std::exchange(inside, true));
    });
    if (entered) inside = was_inside;
    if (entered && !had_lock) lock.Release();
    return result;
  }

  Ref Exclusively(PyObject *arguments) {
    PyObject *action;
    Parse(arguments, "O", &action);
    return Ref::Own(
        Locked([&](bool was_inside) { return Call(action, was_inside ? Py_True : Py_False); }));
  }

  Ref IsInside(PyObject *) { return Ref::Own(PyBool_FromLong(inside && lock.is_mine())); }

  Ref AfterFork(PyObject *) {
    const bool was_inside = inside && !lock.is_mine();
    lock.ForgetOtherThreads();
    inside &= lock.is_mine();
    return Ref::Own(PyBool_FromLong(was_inside));
  }

  Ref Keep(PyObject *arguments) {
    double seconds;
    Parse(arguments, "d", &seconds);
    return Ref::Own(PyBool_FromLong(lock.is_mine() || lock.Acquire(seconds)));
  }

  // run(inputs, signature, out), without the cost of a tuple of arguments.
  static PyObject *Run(PyObject *self, PyObject *const *arguments, Py_ssize_t count) {
    Gate &gate = Type<Gate>::Of(self);
    if (count != 3) return PyErr_Format(PyExc_TypeError, "run takes 3 arguments");
    return gate.Locked([&](bool was_inside) {
      PyObject *key = arguments[1];
      const bool direct =
          !was_inside && gate.runners && (key == Py_None || PyUnicode_CheckExact(key));
      const Ref runner =
          Ref::Share(direct ? PyDict_GetItemWithError(gate.runners.get(), key) : nullptr);
      if (!runner || !Type<Runner>::Has(runner.get())) return None();
      Ref results = Type<Runner>::Of(runner.get()).Run(arguments[0], arguments[2]);
      return results ? results : None();
    });
  }

  template <typename Function>
  void Visit(Function function) {
    function(runners);
  }
};

}  // namespace

void AddGateType(PyObject *module) {
  using Self = Type<Gate>;
  static PyMethodDef methods[] = {
      {"run", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(Gate::Run)), METH_FASTCALL,
       nullptr},
      Self::Method<&Gate::Exclusively>("exclusively"),
      Self::Method<&Gate::IsInside>("is_inside"),
      Self::Method<&Gate::AfterFork>("after_fork"),
      Self::Method<&Gate::Keep>("keep"),
      {}};
  Self::Add(module, "nnpkg.runtime.engine.extension.Gate", methods);
}

}  // namespace nnpkg::python
