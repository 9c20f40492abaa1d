// TensorFlow's Fourier transforms, and TFLite's.
#include <memory>

#include "fourier_axis.h"

namespace tf {
namespace {

using fourier::Kind;

constexpr int64_t kMaxLength = 1 << 26;
// Several lines at once need as many times the memory.
constexpr int64_t kMaxLengthInLanes = 1 << 16;

// Copies the corner that two arrays share. The last size of each counts bytes.
void CopyCorner(int rank, const char *from, const int64_t *from_sizes, char *to,
                const int64_t *to_sizes) {
  const int64_t shared = std::min(*from_sizes, *to_sizes);
  if (rank == 1) return void(std::copy_n(from, shared, to));
  int64_t from_step = 1, to_step = 1;
  for (int axis = 1; axis < rank; ++axis) from_step *= from_sizes[axis], to_step *= to_sizes[axis];
  for (int64_t i = 0; i < shared; ++i)
    CopyCorner(rank - 1, from + i * from_step, from_sizes + 1, to + i * to_step, to_sizes + 1);
}

// A transform over the last `rank` axes. TFLite's ops pad a short input, and TensorFlow's refuse
// it.
class Transform : public Op {
 public:
  Transform(const Node &node, Kind kind, int rank, bool pads)
      : Op(node), kind_(kind), rank_(rank), pads_(pads) {}

  bool ShapesRead(const Node &, int input) const override { return input == 1; }

  __attribute__((cold)) void Plan(const Node &node) override {
    const Tensor x = node.in(0);
    REQUIRE(IsWide(x) == IsWide(node.out(0)), "its input and output must have the same precision");
    REQUIRE(x.rank() >= rank_, "the input must have %d dimensions or more, not %s", rank_,
            Text(x.shape()).c_str());
    Shape shape = x.shape();
    int64_t *sizes = &shape[x.rank() - rank_];
    if (node.num_inputs() == 2) {
      const Tensor lengths = node.in(1).OfRank(1, "fft_length");
      REQUIRE(lengths.count() == rank_, "fft_length must have the shape [%d]", rank_);
      for (int axis = 0; axis < rank_; ++axis) {
        const int64_t length = lengths.Int(axis);
        const int64_t needed =
            kind_ == Kind::kToReal && axis == rank_ - 1 ? length / 2 + 1 : length;
        REQUIRE(length >= 0 && (pads_ || sizes[axis] == 0 || sizes[axis] >= needed),
                "fft_length %s does not fit an input of the shape %s", Text(lengths.Ints()).c_str(),
                Text(x.shape()).c_str());
        sizes[axis] = length;
      }
    }
    for (int axis = 0; axis < rank_; ++axis) {
      REQUIRE(sizes[axis] <= kMaxLength, "a transform's length may be 2^26 at most");
      if (lengths_[axis] != sizes[axis]) axes_[axis][0].reset(), axes_[axis][1].reset();
      lengths_[axis] = sizes[axis];
    }
    if (kind_ == Kind::kFromReal && shape.back()) shape.back() = shape.back() / 2 + 1;
    node.SetShape(0, shape);
  }

  void Run(const Node &node) override {
    const Tensor x = node.in(0), y = node.out(0);
    char *result = y.data<char>();
    if (x.count() == 0 || y.count() == 0) return void(std::fill_n(result, y.bytes(), 0));
    const int last = rank_ - 1;
    const size_t rows = y.count() / y.dim(-1);
    const bool to_real = kind_ == Kind::kToReal;
    const int64_t needed = to_real ? lengths_[last] / 2 + 1 : lengths_[last];
    const size_t given = std::min(x.dim(-1), rank_ == 1 ? x.dim(-1) : needed);

    // The other axes come first on the way to real numbers, and need a place for their results.
    bool copies = given != static_cast<size_t>(x.dim(-1));
    for (int axis = 0; axis < last; ++axis)
      copies |= x.dim(axis - rank_) != lengths_[axis] || (to_real && lengths_[axis] > 1);
    const char *source = copies ? Resized(x, rows, given) : x.data<char>();

    if (to_real) OtherAxes(node, Kind::kInverse, rows, given, copy_.data());
    Along(node, last, kind_, {rows, 1, given}, source, result);
    if (!to_real)
      OtherAxes(node, kind_ == Kind::kInverse ? kind_ : Kind::kForward, rows, y.dim(-1), result);
  }

 private:
  static bool IsWide(const Tensor &tensor) {
    return tensor.dtype() == NNPKG_FLOAT64 || tensor.dtype() == NNPKG_COMPLEX128;
  }

  // The input, cut or padded to the lengths, and to `width` along the last axis.
  const char *Resized(const Tensor &x, int64_t rows, int64_t width) {
    const int64_t item = ItemSize(x.dtype());
    int64_t from[4] = {x.count()}, to[4];
    for (int axis = 0; axis < rank_; ++axis) {
      from[axis + 1] = x.dim(axis - rank_), to[axis + 1] = lengths_[axis];
      from[0] /= from[axis + 1];
    }
    to[0] = from[0], to[rank_] = width * item, from[rank_] *= item;
    copy_.assign(rows * width * item, 0);
    CopyCorner(rank_ + 1, x.data<char>(), from, copy_.data(), to);
    return copy_.data();
  }

  void OtherAxes(const Node &node, Kind kind, size_t rows, size_t width, char *data) {
    size_t step = width;
    for (int axis = rank_ - 2; axis >= 0; step *= lengths_[axis--])
      if (const size_t length = lengths_[axis]; length > 1)
        Along(node, axis, kind, {rows * width / length, step, length}, data, data);
  }

  __attribute__((noinline)) void Along(const Node &node, int axis, Kind kind,
                                       const fourier::Lines &lines, const void *from, void *to) {
    const int64_t length = lengths_[axis];
    const bool wide = IsWide(node.in(0));
    const bool lanes = !wide && lines.count > 1 && length <= kMaxLengthInLanes;
    auto &made = axes_[axis][lanes];
    if (!made && lanes) made.reset(new fourier::AxisOf<float, fourier::Floats>(kind, length));
    if (!made && wide) made.reset(new fourier::AxisOf<double, double>(kind, length));
    if (!made) made.reset(new fourier::AxisOf<float, double>(kind, length));
    made->Run(node, lines, from, to);
  }

  Kind kind_;
  int rank_;
  bool pads_;
  int64_t lengths_[3] = {};
  std::unique_ptr<fourier::Axis> axes_[3][2];  // For single lines, and for lanes.
  std::vector<char> copy_;
};

template <Kind kKind, int kRank, bool kPads>
nnpkg_status Create(nnpkg_node *node) {
  node->state = static_cast<Op *>(new (std::nothrow) Transform(Node(node), kKind, kRank, kPads));
  return node->state ? NNPKG_OK : nnpkg_fail(node, "it ran out of memory");
}

}  // namespace

#define COMPLEX "complex64|complex128"
#define REAL "float32|float64"
#define TRANSFORM(name, schema, kind, rank)                                               \
  NNPKG_OP("Flex" name, "", 1, 1, schema, (Create<Kind::kind, rank, false>), Op::Prepare, \
           Op::Eval, Op::Forget, Op::Destroy)
#define TRANSFORMS(suffix, rank)                                                                 \
  TRANSFORM("FFT" suffix, "(" COMPLEX " input) -> (" COMPLEX ")", kForward, rank),               \
      TRANSFORM("IFFT" suffix, "(" COMPLEX " input) -> (" COMPLEX ")", kInverse, rank),          \
      TRANSFORM("RFFT" suffix, "(" REAL " input, int32 fft_length) -> (" COMPLEX ")", kFromReal, \
                rank),                                                                           \
      TRANSFORM("IRFFT" suffix, "(" COMPLEX " input, int32 fft_length) -> (" REAL ")", kToReal,  \
                rank)

// The engine's RFFT2D is slower, and refuses a length that is no power of two.
NNPKG_LIBRARY(TRANSFORMS("", 1), TRANSFORMS("2D", 2), TRANSFORMS("3D", 3),
              NNPKG_REPLACE("RFFT2D", "(float32 input, int32 fft_length) -> (complex64)",
                            (Create<Kind::kFromReal, 2, true>), Op::Prepare, Op::Eval, Op::Forget,
                            Op::Destroy),
              NNPKG_OP("Irfft2d", "", 1, 1, "(complex64 input, int32 fft_length) -> (float32)",
                       (Create<Kind::kToReal, 2, true>), Op::Prepare, Op::Eval, Op::Forget,
                       Op::Destroy));

}  // namespace tf
