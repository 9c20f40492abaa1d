// A Python kernel, as an entry of the one kernel table.
//
// It is called directly. A ctypes
// callback would cost several times as much, and would lose an exception raised on entry.
#include "bridge.h"
#include "python_abi.h"

namespace nnpkg {
namespace {

using namespace python;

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

struct State {
  bool fresh = false;
  std::vector<void *> addresses;  // Those that Python's views were built on.
  std::vector<const void *> lent;
  size_t references = 0;

  size_t CountReferences() const {
    size_t sum = 0;
    // Every object starts with its count.
    for (const void *object : lent) sum += *static_cast<const uint32_t *>(object);
    return sum;
  }
};

State &StateOf(nnpkg_node *node) { return *static_cast<State *>(node->state); }

// Python gets strings and packed types as copies, which are good for one call only.
bool IsCopied(int dtype) {
  return dtype == NNPKG_STRING || dtype == NNPKG_INT4 || dtype == NNPKG_UINT4 ||
         dtype == NNPKG_INT2;
}

nnpkg_status Create(nnpkg_node *node) {
  node->state = new State;
  StateOf(node).addresses.resize(node->num_inputs + node->num_outputs);
  return NNPKG_OK;
}

nnpkg_status Forget(nnpkg_node *node) {
  StateOf(node).fresh = false;
  return NNPKG_OK;
}

nnpkg_status Eval(nnpkg_node *node) {
  Step &step = Step::Of(node);
  State &state = StateOf(node);
  bool moved = !state.fresh;
  for (size_t i = 0; i < step.tensors.size(); ++i)
    if (const nnpkg_tensor *tensor = step.tensors[i]) {
      moved |= state.addresses[i] != tensor->data || IsCopied(tensor->dtype);
      state.addresses[i] = tensor->data;
    }
  state.fresh = false;
  NNPKG_TRY(step.CallPython(moved ? NNB_EVAL_MOVED : NNB_EVAL));
  if (state.CountReferences() > state.references) NNPKG_TRY(step.CallPython(NNB_KEPT));
  state.fresh = true;
  return NNPKG_OK;
}

void Destroy(nnpkg_node *node) { delete &StateOf(node); }

}  // namespace

const nnpkg_op kPythonAdapter = {sizeof(nnpkg_op), "", Create, Forget, Eval, Forget, Destroy};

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

void nnb_watch(nnpkg_node *node, const void *const *objects, size_t count) {
  nnpkg::State &state = nnpkg::StateOf(node);
  state.lent.assign(objects, objects + count);
  state.references = state.CountReferences();
}
