// What the native kernels for TensorFlow's ops share. They fail by throwing.
#pragma once

#define NNPKG_LEVEL 2

#include <stdexcept>
#include <string>
#include <string_view>

#include "support.h"

namespace tf {

using Shape = std::vector<int64_t>;
constexpr int64_t kMaxElements = INT32_MAX;  // The engine's kernels count elements in 32 bits.

[[noreturn]] __attribute__((format(printf, 1, 2), noinline, cold)) inline void Fail(
    const char *format, ...) {
  char message[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  throw std::runtime_error(message);
}

#define REQUIRE(condition, ...) ((condition) ? void() : tf::Fail(__VA_ARGS__))

// For a call of the host's, which has the reason if it fails.
inline void Check(nnpkg_status status) { REQUIRE(status == NNPKG_OK, "the host refused a call"); }

inline std::string Text(const Shape &shape) {
  std::string text;
  for (int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

// Refuses a shape that no tensor can have.
inline int64_t Count(const Shape &shape) {
  int64_t count = 1;
  for (int64_t size : shape) {
    REQUIRE(size >= 0 && size <= kMaxElements, "no tensor has the shape %s", Text(shape).c_str());
    count = std::min(count * size, kMaxElements + 1);
  }
  REQUIRE(count <= kMaxElements, "the shape %s is too large for a tensor", Text(shape).c_str());
  return count;
}

// The bytes of one element. 0 for strings, objects and types below 8 bits.
inline size_t ItemSize(int dtype) {
  constexpr uint8_t kSizes[] = {4, 2, 4, 1, 8, 0, 1, 2, 8, 1, 8, 16,
                                8, 0, 0, 4, 2, 0, 2, 0, 0, 1, 1};
  return static_cast<size_t>(dtype) < sizeof kSizes ? kSizes[dtype] : 0;
}

// A view of an input or output.
class Tensor {
 public:
  explicit Tensor(const nnpkg_tensor *tensor) : tensor_(tensor) {}

  const nnpkg_tensor *get() const { return tensor_; }
  int dtype() const { return tensor_->dtype; }
  int rank() const { return tensor_->rank; }
  int64_t count() const { return tensor_->count; }
  size_t bytes() const { return tensor_->bytes; }
  int64_t dim(int axis) const { return tensor_->dims[axis < 0 ? axis + rank() : axis]; }
  Shape shape() const { return {tensor_->dims, tensor_->dims + rank()}; }

  template <typename T>
  T *data() const {
    return static_cast<T *>(tensor_->data);
  }

  // An element of an int32 or int64 tensor.
  int64_t Int(int64_t index) const {
    return dtype() == NNPKG_INT64 ? data<int64_t>()[index] : data<int32_t>()[index];
  }

  Shape Ints() const {
    Shape values(count());
    for (int64_t i = 0; i < count(); ++i) values[i] = Int(i);
    return values;
  }

  const Tensor &OfRank(int wanted, const char *name) const {
    REQUIRE(rank() == wanted, "%s must have %d dimensions, not %s", name, wanted,
            Text(shape()).c_str());
    return *this;
  }

  const Tensor &Scalar(const char *name) const {
    REQUIRE(count() == 1 && rank() <= 1, "%s must be a scalar, and has the shape %s", name,
            Text(shape()).c_str());
    return *this;
  }

 private:
  const nnpkg_tensor *tensor_;
};

class Node {
 public:
  explicit Node(nnpkg_node *node) : node_(node) {}

  nnpkg_node *get() const { return node_; }
  int num_inputs() const { return node_->num_inputs; }
  int num_outputs() const { return node_->num_outputs; }
  int threads() const { return node_->threads; }
  Tensor in(int index) const { return Tensor(node_->inputs[index]); }
  Tensor out(int index) const { return Tensor(node_->outputs[index]); }

  void SetShape(int output, const Shape &shape) const {
    Count(shape);
    const std::vector<int32_t> dims(shape.begin(), shape.end());
    Check(nnpkg_set_shape(node_, output, dims.size(), dims.data()));
  }

  // A schema lists the dtypes of each operand, but cannot say that two must agree.
  void RequireDtype(const Tensor &tensor, const Tensor &like) const {
    REQUIRE(tensor.dtype() == like.dtype(), "its operands' dtypes must agree");
  }

  // Attributes. One that the node lacks has TensorFlow's default, so none of these takes one.
  nnpkg_value Attribute(const char *name) const { return ops::Option(node_, name); }
  int64_t Int(const char *name) const { return AsInt(Attribute(name), name); }
  bool Bool(const char *name) const { return Int(name); }

  double Float(const char *name) const {
    double value = 0;
    REQUIRE(nnpkg_as_float(Attribute(name), &value), "attribute '%s' must be a number", name);
    return value;
  }

  std::string String(const char *name) const {
    const char *data = "";
    size_t size = 0;
    REQUIRE(nnpkg_as_string(Attribute(name), &data, &size), "attribute '%s' must be text", name);
    return {data, size};
  }

  // Empty if there is no such list.
  Shape Ints(const char *name) const {
    const nnpkg_value list = Attribute(name);
    Shape values(nnpkg_length(list));
    for (size_t i = 0; i < values.size(); ++i) values[i] = AsInt(nnpkg_at(list, i), name);
    return values;
  }

  // Calls body(begin, end, thread) on the session's threads, for at least `grain` items each.
  template <typename Body>
  void ParallelFor(size_t count, size_t grain, Body body) const {
    auto task = [](void *context, size_t begin, size_t end, int32_t thread) {
      (*static_cast<Body *>(context))(begin, end, thread);
    };
    Check(nnpkg_parallel_for(node_, count, grain, task, &body));
  }

 private:
  static int64_t AsInt(nnpkg_value given, const char *name) {
    int64_t value = 0;
    REQUIRE(nnpkg_as_int(given, &value), "attribute '%s' must hold whole numbers", name);
    return value;
  }

  nnpkg_node *node_;
};

// The base of each op. One is made for each node, and its constructor reads the attributes.
class Op {
 public:
  explicit Op(const Node &) {}
  virtual ~Op() = default;

  // Whether the outputs' shapes depend on the values of this input.
  virtual bool ShapesRead(const Node &, int /* input */) const { return false; }
  // Whether only Run can tell the shapes, and so sets them. So it is for strings.
  virtual bool ShapesInRun(const Node &) const { return false; }
  // Checks the inputs' shapes, and sets the outputs'. It runs once for each set of shapes if it
  // can, and otherwise before each Run.
  virtual void Plan(const Node &) {}
  virtual void Run(const Node &) = 0;
  virtual void Reset() {}

  static nnpkg_status Prepare(nnpkg_node *given) {
    return ops::Guarded(given, [&]() -> nnpkg_status {
      Op &op = Of(given);
      if (!(op.planned_ = op.PlanAhead(Node(given))))
        for (int i = 0; i < given->num_outputs; ++i) NNPKG_TRY(nnpkg_set_dynamic(given, i));
      return NNPKG_OK;
    });
  }

  static nnpkg_status Eval(nnpkg_node *given) {
    return ops::Guarded(given, [&]() -> nnpkg_status {
      Op &op = Of(given);
      if (!op.planned_) op.Plan(Node(given));
      op.Run(Node(given));
      return NNPKG_OK;
    });
  }

  static nnpkg_status Forget(nnpkg_node *given) {
    Of(given).Reset();
    return NNPKG_OK;
  }

  static void Destroy(nnpkg_node *given) { delete static_cast<Op *>(given->state); }

  template <typename Kind>
  static nnpkg_status Create(nnpkg_node *given) {
    return ops::Guarded(given, [&]() -> nnpkg_status {
      given->state = static_cast<Op *>(new Kind(Node(given)));
      return NNPKG_OK;
    });
  }

 private:
  static Op &Of(nnpkg_node *node) { return *static_cast<Op *>(node->state); }

  bool PlanAhead(const Node &node) {
    if (ShapesInRun(node)) return false;
    for (int i = 0; i < node.num_inputs(); ++i)
      if (ShapesRead(node, i) && !(node.in(i).get()->flags & NNPKG_CONSTANT)) return false;
    try {
      Plan(node);
      return true;
    } catch (const std::runtime_error &) {
      return false;  // A branch that is not taken may have such shapes, so only a run may fail.
    }
  }

  bool planned_ = false;
};

}  // namespace tf

// Sets of dtypes, for schemas.
#define TF_INDEX "int32|int64"
#define TF_FLOAT "float16|bfloat16|float32|float64"
#define TF_INTEGER "int8|int16|int32|int64|uint8|uint16|uint32|uint64"
#define TF_REAL TF_FLOAT "|" TF_INTEGER
#define TF_NUMBER TF_REAL "|complex64|complex128"

// Declares Flex<name>, which serves the plain name too. The class comes last.
#define TF_OP(name, schema, ...)                                                          \
  NNPKG_OP("Flex" name, "", 1, 1, schema, (tf::Op::Create<__VA_ARGS__>), tf::Op::Prepare, \
           tf::Op::Eval, tf::Op::Forget, tf::Op::Destroy)
