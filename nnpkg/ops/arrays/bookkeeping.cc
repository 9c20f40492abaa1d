// The ops that pass tensors on, check their shapes, or count.
#include "items.h"

namespace tf {
namespace {

class Identity : public Op {
 public:
  using Op::Op;
  void Plan(const Node &node) override {
    REQUIRE(node.num_inputs() == node.num_outputs(), "it needs one output for each input");
    for (int i = 0; i < node.num_inputs(); ++i) {
      node.RequireDtype(node.out(i), node.in(i));
      node.SetShape(i, node.in(i).shape());
    }
  }

  void Run(const Node &node) override {
    for (int i = 0; i < node.num_inputs(); ++i) {
      const Tensor x = node.in(i);
      if (x.dtype() == NNPKG_VARIANT || x.dtype() == NNPKG_RESOURCE) {
        Check(nnpkg_set_object(node.get(), i, x.data<nnpkg_object>()));
      } else if (x.dtype() == NNPKG_STRING) {
        node.SetShape(i, x.shape());
        Check(nnpkg_set_strings(node.get(), i,
                                reinterpret_cast<const nnpkg_string *>(Source(x).data())));
      } else if (x.count()) {
        std::memcpy(node.out(i).data<char>(), x.data<char>(), x.count() * SizeOfItem(x));
      }
    }
  }
};

class EnsureShape : public Identity {
  using Identity::Identity;
  void Plan(const Node &node) override {
    const Shape wanted = node.Ints("shape"), shape = node.in(0).shape();
    auto fits = [](int64_t a, int64_t b) { return a < 0 || a == b; };
    // An unknown rank is null, and without the prefix the converter drops the attribute.
    REQUIRE(nnpkg_is_null(node.Attribute("shape")) ||
                std::equal(wanted.begin(), wanted.end(), shape.begin(), shape.end(), fits),
            "the input must have the shape %s, not %s", Text(wanted).c_str(), Text(shape).c_str());
    Identity::Plan(node);
  }
};

template <typename T>
class Range : public Op {
  using Op::Op;
  bool ShapesRead(const Node &, int) const override { return true; }

  void Plan(const Node &node) override {
    start_ = *node.in(0).Scalar("start").template data<T>();
    delta_ = *node.in(2).Scalar("delta").template data<T>();
    const T limit = *node.in(1).Scalar("limit").template data<T>();
    REQUIRE(delta_ > 0 ? start_ <= limit : delta_ < 0 && start_ >= limit,
            "steps of %g do not lead from %g to %g", double(delta_), double(start_), double(limit));
    Wide count;
    if constexpr (std::is_integral_v<T>) {
      const Wide length = Wide(std::max(start_, limit)) - Wide(std::min(start_, limit));
      const Wide step = delta_ > 0 ? Wide(delta_) : -Wide(delta_);
      count = length / step + (length % step != 0);
    } else {
      count = std::ceil(std::abs((limit - start_) / delta_));
    }
    REQUIRE(double(count) <= kMaxElements, "%g steps are too many for a tensor", double(count));
    node.SetShape(0, {static_cast<int64_t>(count)});
  }

  void Run(const Node &node) override {
    T *out = node.out(0).template data<T>();
    const Wide start = start_, delta = delta_;
    for (int32_t i = 0, count = node.out(0).count(); i < count; ++i) out[i] = start + i * delta;
  }

  // Unsigned, since the distance between two integers may not fit their own type.
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  T start_ = 0, delta_ = 0;
};

// The axes over which to sum the gradient of each operand of a broadcast.
class BroadcastGradientArgs : public Op {
  using Op::Op;
  bool ShapesRead(const Node &, int) const override { return true; }

  void Plan(const Node &node) override {
    const Shape a = Indices(node.in(0).OfRank(1, "s0")), b = Indices(node.in(1).OfRank(1, "s1"));
    const size_t rank = a == b ? 0 : std::max(a.size(), b.size());
    auto size = [&](const Shape &shape, size_t axis) {
      return axis + shape.size() < rank ? 1 : shape[axis + shape.size() - rank];
    };
    for (Shape &axes : axes_) axes.clear();
    for (size_t axis = 0; axis < rank; ++axis) {
      const int64_t x = size(a, axis), y = size(b, axis);
      REQUIRE(x == y || x == 1 || y == 1, "the shapes %s and %s do not broadcast", Text(a).c_str(),
              Text(b).c_str());
      if (x == 1) axes_[0].push_back(axis);
      if (y == 1) axes_[1].push_back(axis);
    }
    for (int i : {0, 1}) node.SetShape(i, {static_cast<int64_t>(axes_[i].size())});
  }

  void Run(const Node &node) override {
    for (int i : {0, 1})
      if (node.out(i).dtype() == NNPKG_INT64)
        std::copy(axes_[i].begin(), axes_[i].end(), node.out(i).data<int64_t>());
      else
        std::copy(axes_[i].begin(), axes_[i].end(), node.out(i).data<int32_t>());
  }

  Shape axes_[2];
};

}  // namespace

#define IDENTITY(name) TF_OP(name, "(any x) -> (any)", Identity)
#define RANGE(dtype, T) \
  TF_OP("Range", "(" dtype " start, " dtype " limit, " dtype " delta) -> (" dtype ")", Range<T>)

NNPKG_LIBRARY(IDENTITY("Identity"), IDENTITY("Snapshot"), IDENTITY("StopGradient"),
              IDENTITY("PreventGradient"), IDENTITY("DeepCopy"), IDENTITY("GuaranteeConst"),
              IDENTITY("PlaceholderWithDefault"),
              TF_OP("IdentityN", "(any... inputs) -> (any...)", Identity),
              TF_OP("EnsureShape", "(any x) -> (any)", EnsureShape), RANGE("int32", int32_t),
              RANGE("int64", int64_t), RANGE("float32", float), RANGE("float64", double),
              TF_OP("BroadcastGradientArgs",
                    "(" TF_INDEX " s0, " TF_INDEX " s1) -> (" TF_INDEX ", " TF_INDEX ")",
                    BroadcastGradientArgs));

}  // namespace tf
