// The bridge's C interface. It is private: runtime/bridge.py is its only caller,
// and mirrors these structs.
#pragma once

#include "nnfw_experimental.h"
#include "nnpkg_kernel.h"

namespace nnpkg {
struct Bridge;
}

extern "C" {

using nnb_guard = int (*)(void (*body)(void *), void *argument, char *message, size_t capacity);

// What Python can do for a step.
enum {
  NNB_EVAL,
  NNB_EVAL_MOVED,  // Its views of the tensors are stale.
  NNB_PREPARE,
  NNB_KEPT,     // After an eval, the objects of nnb_watch have more references than before.
  NNB_EXPLAIN,  // Pass on the message of what another action has raised.
  NNB_TAKEN,    // Another delegate has its nodes.
  NNB_ACTIONS
};

enum {
  NNB_PYTHON_PREPARE = 1,  // Call Python before the op's own prepare.
  NNB_MAY_BE_DYNAMIC = 2,  // An output whose shape is unknown becomes dynamic.
  NNB_MODEL_OPTIONS = 4,   // The options are the node's own bytes.
};

// One kernel call, in place of one node or several.
struct nnb_step {
  const nnpkg_op *op;     // A table kernel;
  nnfw_custom_eval eval;  // else an nnfw-style one; else Python.
  nnb_guard guard;
  const char *label;
  const int32_t *indices;  // The nodes, then the input tensors, then the output tensors.
  const char *options;
  size_t options_size;
  int32_t num_nodes, num_inputs, num_outputs, subgraph, version, flags;
};

// A tensor as the model file has it, to recognise a subgraph and check the layout by.
struct nnb_landmark {
  const char *name;
  int32_t index, dtype;
};

struct nnb_event {
  int64_t step, start_ns, end_ns;
};

#define NNB_API __attribute__((visibility("default")))

// Borrows two Python lists until nnb_release: NNB_ACTIONS callables for each step, and
// one to append exceptions to.
NNB_API nnpkg::Bridge *nnb_create(void *actions, void *raised, int32_t threads);
NNB_API void nnb_release(nnpkg::Bridge *);
// In order. The engine never offers a subgraph that is not `offered`.
NNB_API void nnb_add_subgraph(nnpkg::Bridge *, int32_t offered, int32_t num_tensors,
                              const nnb_landmark *, int32_t num_landmarks);
// An IF or WHILE node with its two subgraphs, and the inputs and outputs of a called subgraph.
NNB_API void nnb_add_call(nnpkg::Bridge *, int32_t subgraph, int32_t node, int32_t is_loop,
                          int32_t first, int32_t second);
NNB_API void nnb_set_ends(nnpkg::Bridge *, int32_t subgraph, const int32_t *indices, int32_t inputs,
                          int32_t outputs);
// Before a subgraph runs as a signature. True if a node has called it since it last did.
NNB_API int32_t nnb_enter(nnpkg::Bridge *, int32_t subgraph);
NNB_API const nnpkg_op *nnb_copy_kernel();
// The first step whose nodes another delegate took, or -1.
NNB_API int32_t nnb_unclaimed(nnpkg::Bridge *);
// Gives a string input its encoded content.
NNB_API int32_t nnb_set_text(nnpkg::Bridge *, int32_t subgraph, int32_t index, const char *data,
                             size_t bytes);
// In execution order. Runs the kernel's create; NULL if that fails.
NNB_API nnpkg_node *nnb_add_step(nnpkg::Bridge *, const nnb_step *);
NNB_API void *nnb_delegate(nnpkg::Bridge *);
NNB_API int32_t nnb_reset(nnpkg::Bridge *);
// In NNB_EVAL_MOVED: the Python objects that are lent to the kernel until the next one.
NNB_API void nnb_watch(nnpkg_node *, const void *const *objects, size_t count);
// Python has dropped its views: the next eval of each step says NNB_EVAL_MOVED.
NNB_API void nnb_forget_views(nnpkg::Bridge *);
// Takes what a session's engine has reported on this thread. Valid until the next call.
NNB_API const char *nnb_take_log();
// Takes the last failure's message, or NULL. The step is -1 if no kernel is at fault.
NNB_API const char *nnb_take_failure(nnpkg::Bridge *, int32_t *step);
// Describes one of the engine's tensors, until the engine next runs or allocates.
NNB_API void nnb_tensor(nnpkg::Bridge *, int32_t subgraph, int32_t index, nnpkg_tensor *);
// Whether the tensor is written in each run, and so is neither a constant nor a variable.
NNB_API int32_t nnb_in_arena(nnpkg::Bridge *, int32_t subgraph, int32_t index);
// A new reference to a Python function of arrays.cc. Call it with the GIL held.
NNB_API void *nnb_function(const char *name);
// Whether a run leaves every tensor of the subgraph where it is.
NNB_API int32_t nnb_is_static(nnpkg::Bridge *, int32_t subgraph);

// Instead of claiming, asks another delegate which nodes it would claim.
NNB_API void nnb_survey(nnpkg::Bridge *, void *delegate);
NNB_API const int32_t *nnb_surveyed(nnpkg::Bridge *, int32_t subgraph, size_t *count);

// Observation. `current` holds 1 + the step that is running, or 0. With a `poison`
// byte (else -1), kernels work on fenced copies, and outputs start filled with it.
NNB_API void nnb_observe(nnpkg::Bridge *, int32_t timed, int32_t *current, int32_t poison);
// Takes the events so far. They stay valid until the next call.
NNB_API const nnb_event *nnb_take_events(nnpkg::Bridge *, size_t *count);
}
