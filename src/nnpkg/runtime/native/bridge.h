// The bridge's own objects: values, steps, and the bridge that owns them.
#pragma once

#include <cxxabi.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "api.h"
#include "engine_abi.h"

namespace nnpkg {

using Dims = std::vector<int32_t>;

// The engine's kernels and ours may read this far past the end of a tensor.
constexpr size_t kPadding = 64;

struct Free {
  void operator()(void *memory) const { std::free(memory); }
};

// Aligned, padded memory that only grows, and loses its content when it does.
class Buffer {
 public:
  bool Reserve(size_t bytes);
  void *data() const { return data_.get(); }

 private:
  std::unique_ptr<void, Free> data_;
  size_t capacity_ = 0;
};

// A tensor as one partition sees it.
struct Value {
  nnpkg_tensor tensor{};
  int index = 0;
  Dims dims;
  uint64_t revision = 0;  // Counts changes of dims.
  std::vector<int32_t> zero_points;
  bool internal = false;  // Never leaves the partition, so the engine gives it no memory.
  bool shaped = false;    // The running call has set its shape.
  bool dynamic = false;   // Its kernel sets its shape in eval.
  bool late = false;      // Its shape is known only during a run.
  Buffer own;             // For an internal value that is late.

  bool SetDims(const int32_t *values, int rank);  // False if they make no shape.
};

struct Declared {
  Dims shape, signature;
};

// An IF or WHILE node.
struct CallSite {
  Bridge *bridge;
  int index;
  bool is_loop;
  int callees[2];  // Then and else, or condition and body.
  decltype(engine::Registration::prepare) prepare = nullptr, invoke = nullptr;  // The engine's.

  bool Intercept(engine::Context *);  // False if the engine's node is not as expected.
};

struct Subgraph {
  struct Landmark {
    std::string name;
    int index, dtype;
  };
  bool offered = true;
  size_t num_tensors = 0;
  std::vector<Landmark> landmarks;
  std::vector<struct Step *> steps;
  std::vector<int32_t> surveyed;
  engine::Context *context = nullptr;
  std::vector<int> inputs, outputs;
  std::deque<CallSite> calls;
  const void *user = nullptr;  // The call site that last prepared it, or null for a signature.

  // Undoes what the last user did to it. True if that was another, so it needs preparing again.
  bool HandTo(const void *next);
};

struct Step {
  enum Phase { kIdle, kPreparing, kEvaluating };

  // First, so that the pointer that a kernel hands back is the step's.
  nnpkg_node node{};
  const nnpkg_op *op = nullptr;
  nnb_guard guard = nullptr;
  Bridge *bridge = nullptr;
  Phase phase = kIdle;
  bool has_dynamic = false;
  bool late = false;  // An input is late, so prepare waits for the run.
  bool prepared = false;
  bool claimed = false;  // The engine has handed its nodes over.
  int id = 0, flags = 0, subgraph = 0;
  uint64_t prepared_revision = 0;
  size_t scratch_bytes = 0;
  nnfw_custom_eval nnfw_eval = nullptr;
  std::string label, options;
  std::vector<int> nodes, input_indices, output_indices;
  std::vector<Value *> inputs, outputs;
  std::vector<const nnpkg_tensor *> tensors;
  std::vector<Declared> declared_inputs, declared_outputs;

  static Step &Of(nnpkg_node *node) { return *reinterpret_cast<Step *>(node); }
  engine::Context *context() const;
  nnpkg_status Fail(std::string_view message);
  nnpkg_status Call(nnpkg_status (*function)(nnpkg_node *));
  nnpkg_status CallPython(int action);
  nnpkg_status Prepare();
  nnpkg_status Eval();
  nnpkg_status EvalWith(void *scratch);
  // Gives an output memory for its present shape.
  nnpkg_status Allocate(Value &output);
  uint64_t InputRevision() const;
};

// Python's lock. No destructor lets go of it, since Python ends a daemon thread by unwinding.
class Gil {
 public:
  void Hold(bool wanted);
  bool held() const { return held_; }

 private:
  bool held_ = false;
  int state_ = 0;
};

struct Bridge {
  engine::Delegate delegate{};
  // Python holds one and each partition another, so teardown may come in any order.
  std::atomic<int> references{1};
  void *actions = nullptr, *raised = nullptr;
  Gil gil;
  int threads = 0;
  std::deque<Subgraph> subgraphs;
  std::vector<std::unique_ptr<Step>> steps;
  size_t next_subgraph = 0;
  std::vector<Step *> claiming;  // By node, while a subgraph is being claimed.
  Buffer scratch;
  std::vector<std::tuple<engine::Context *, int, void *>>
      redirected;  // With the engine's own address.

  bool failed = false;
  int failed_step = -1;
  char failure[2048] = "";  // Not a string, so that failing needs no memory.

  engine::Delegate *surveyed = nullptr;
  bool observed = false, timed = false;
  int32_t *current = nullptr;
  int poison = -1;
  std::vector<nnb_event> events, taken_events;

  ~Bridge();
  void Release();
  void Fail(int step, std::string_view message) noexcept;
  engine::Status Report(engine::Context *context) const;
};

// Runs `body`, and gives `otherwise` the message of any exception. None may cross a C interface.
template <typename Body, typename Handler>
auto Catching(Body body, Handler otherwise) {
  try {
    return body();
#ifdef __GLIBCXX__
  } catch (abi::__forced_unwind &) {
    throw;  // Python ends a daemon thread this way at exit.
#endif
  } catch (const std::bad_alloc &) {
    return otherwise("out of memory");
  } catch (const std::exception &error) {
    return otherwise(error.what());
  } catch (...) {
    return otherwise("it threw something other than a std::exception");
  }
}

// The same for a function that the engine calls.
template <typename Body>
engine::Status ForEngine(Bridge &bridge, engine::Context *context, Body body) {
  return Catching(body, [&](const char *message) {
    bridge.gil.Hold(false);
    bridge.Fail(-1, message);
    return bridge.Report(context);
  });
}

// Has the engine keep a tensor on the heap, and wait for the run to learn its shape.
inline void MakeDynamic(engine::Tensor &tensor) {
  if (std::exchange(tensor.allocation, engine::kHeap) != engine::kHeap) tensor.data = nullptr;
}

extern const nnpkg_host kHost;
extern const nnpkg_op kNnfwAdapter, kPythonAdapter, kCopy;
extern const engine::Registration kPartition;

engine::IntArray *NewArray(const std::vector<int> &values);
void Log(engine::Context *, const char *format, ...);
std::string Format(const Dims &dims);
engine::Status Claim(engine::Context *, engine::Delegate *);
bool LooksLikeContext(const engine::Context *);
bool Matches(engine::Context *, const Subgraph &);
nnpkg_status Observe(Step &, nnpkg_status (Step::*action)());

}  // namespace nnpkg
