// The Fourier transform along one axis of a tensor: complex, from real numbers, or back to them.
#pragma once

#include "fourier.h"

namespace fourier {

enum class Kind { kForward, kInverse, kFromReal, kToReal };

// Line i starts at element i / step * (the axis' size) * step + i % step.
struct Lines {
  size_t count, step;
  size_t given;  // The axis' size in the input. The transform cuts or pads it.
};

typedef int32_t Places __attribute__((vector_size(sizeof(Floats))));

// Picks from the numbers of two vectors.
template <int... kPlaces>
void Pick(const Floats &a, const Floats &b, Floats &result) {
#if defined(__clang__)
  result = __builtin_shufflevector(a, b, kPlaces...);
#else
  result = __builtin_shuffle(a, b, Places{kPlaces...});
#endif
}

// From `a` to `b`. It overwrites `a`.
#if defined(__x86_64__)
inline void TransposeBlock(Floats (&a)[8], Floats (&b)[8]) {
  for (int i = 0; i < 8; i += 2) {
    Pick<0, 8, 1, 9, 4, 12, 5, 13>(a[i], a[i + 1], b[i]);
    Pick<2, 10, 3, 11, 6, 14, 7, 15>(a[i], a[i + 1], b[i + 1]);
  }
  for (int i = 0; i < 4; ++i) {
    const int first = i / 2 * 4 + i % 2;
    Pick<0, 1, 8, 9, 4, 5, 12, 13>(b[first], b[first + 2], a[2 * i]);
    Pick<2, 3, 10, 11, 6, 7, 14, 15>(b[first], b[first + 2], a[2 * i + 1]);
  }
  for (int i = 0; i < 4; ++i) {
    Pick<0, 1, 2, 3, 8, 9, 10, 11>(a[i], a[i + 4], b[i]);
    Pick<4, 5, 6, 7, 12, 13, 14, 15>(a[i], a[i + 4], b[i + 4]);
  }
}
#else
inline void TransposeBlock(Floats (&a)[4], Floats (&b)[4]) {
  for (int i = 0; i < 2; ++i) {
    Pick<0, 4, 1, 5>(a[i], a[i + 2], b[i]);
    Pick<2, 6, 3, 7>(a[i], a[i + 2], b[i + 2]);
  }
  for (int i = 0; i < 4; ++i) a[i] = b[i];
  for (int i = 0; i < 4; i += 2) {
    Pick<0, 4, 1, 5>(a[i], a[i + 1], b[i]);
    Pick<2, 6, 3, 7>(a[i], a[i + 1], b[i + 1]);
  }
}
#endif

// Transposes square blocks, one vector wide. Each next block's rows lie a step further on.
__attribute__((noinline)) inline void Transpose(const float *const *from, size_t from_step,
                                                float *const *to, size_t to_step, size_t blocks) {
  ops::Vectorised([=] {
    for (size_t block = 0; block < blocks; ++block) {
      Floats a[ops::kLanes], b[ops::kLanes];
      for (size_t i = 0; i < ops::kLanes; ++i)
        a[i] = *(const ops::Lanes *)(from[i] + block * from_step);
      TransposeBlock(a, b);
      for (size_t i = 0; i < ops::kLanes; ++i) *(ops::Lanes *)(to[i] + block * to_step) = b[i];
    }
  });
}

class Axis {
 public:
  virtual ~Axis() = default;
  // `from` and `to` may be the same, unless one is real. Real lines must have a step of 1.
  virtual void Run(const tf::Node &, const Lines &, const void *from, void *to) = 0;
};

// T is the tensor's type of number, and V the one that is computed with.
template <typename T, typename V>
class AxisOf : public Axis {
 public:
  AxisOf(Kind kind, size_t length)
      : kind_(kind),
        length_(length),
        paired_((kind == Kind::kFromReal || kind == Kind::kToReal) && length % 2 == 0),
        plan_(paired_ ? length / 2 : length) {
    roots_.resize(paired_ ? length / 2 : 0);
    for (size_t k = 0; k < roots_.size(); ++k) roots_[k] = Root<Scalar>(k, length);
  }

  void Run(const tf::Node &node, const Lines &lines, const void *from, void *to) override {
    const size_t room = plan_.size() + 1, bins = length_ / 2 + 1;
    const size_t read = lines.given * (kind_ == Kind::kFromReal ? 1 : 2);
    const size_t written = kind_ == Kind::kToReal     ? length_
                           : kind_ == Kind::kFromReal ? 2 * bins
                                                      : 2 * length_;
    if (buffers_.empty()) buffers_ = std::vector<Value>(2 * room * node.threads());
    const size_t groups = (lines.count + kWidth - 1) / kWidth;
    node.ParallelFor(groups, 4096 / room + 1, [&](size_t begin, size_t end, int thread) {
      for (size_t group = begin; group < end; ++group) {
        Group at{{}, {}, 2 * lines.step};
        for (size_t lane = 0; lane < kWidth; ++lane) {
          // Spare lanes repeat the last line.
          const size_t line = std::min(group * kWidth + lane, lines.count - 1);
          const size_t inner = line % lines.step, outer = line - inner;
          at.from[lane] = static_cast<const T *>(from) + outer * read + 2 * inner;
          at.to[lane] = static_cast<T *>(to) + outer * written + 2 * inner;
        }
        Value *x = &buffers_[2 * room * thread];
        Transform(at, read, x, x + room);
      }
    });
  }

 private:
  using Scalar = typename Plan<V>::Scalar;
  using Value = Complex<V>;
  static constexpr size_t kWidth = sizeof(V) / sizeof(Scalar);

  struct Group {
    const T *from[kWidth];
    T *to[kWidth];
    size_t stride;  // In numbers, from one pair to the next.
  };

  // Moves dense lines into lanes or out of them, by whole blocks. Returns how many numbers of each.
  static size_t MoveBlocks(const Group &at, size_t count, Value *x, bool loads) {
    if constexpr (kWidth > 1) {
      if (at.stride != 2) return 0;
      float *block[kWidth];
      for (size_t i = 0; i < kWidth; ++i) block[i] = reinterpret_cast<float *>(x) + kWidth * i;
      const size_t blocks = count / kWidth;
      loads ? Transpose(at.from, kWidth, block, kWidth * kWidth, blocks)
            : Transpose(block, kWidth * kWidth, at.to, kWidth, blocks);
      return blocks * kWidth;
    }
    return 0;
  }

  // Reads `count` numbers of each line as pairs, and fills up `size` values with zeros.
  __attribute__((noinline)) static void Load(const Group &at, size_t count, Value *x, size_t size) {
    std::fill(x + count / 2, x + size, Value{});
    auto *numbers = reinterpret_cast<Scalar *>(x);
    for (size_t j = MoveBlocks(at, count, x, /*loads=*/true); j < count; ++j)
      for (size_t lane = 0; lane < kWidth; ++lane)
        numbers[j * kWidth + lane] = at.from[lane][j / 2 * at.stride + j % 2];
  }

  __attribute__((noinline)) static void Store(const Group &at, size_t count, Value *x) {
    const auto *numbers = reinterpret_cast<Scalar *>(x);
    for (size_t j = MoveBlocks(at, count, x, /*loads=*/false); j < count; ++j)
      for (size_t lane = 0; lane < kWidth; ++lane)
        at.to[lane][j / 2 * at.stride + j % 2] = numbers[j * kWidth + lane];
  }

  __attribute__((noinline)) static void Conjugate(Value *x, size_t count, Scalar scale) {
    Plan<V>::Fast([=] {
      for (size_t k = 0; k < count; ++k) x[k] = x[k].Conjugate().Scaled(scale);
    });
  }

  // An even number of real values is transformed as half as many complex ones. This makes the real
  // spectrum from theirs. On conjugates, it also goes the other way.
  __attribute__((noinline)) void Untangle(Value *x) const {
    Plan<V>::Fast([x, half = length_ / 2, roots = roots_.data()] {
      for (size_t k = 1; 2 * k <= half; ++k) {
        const Value a = x[k].Scaled(Scalar(.5)), b = x[half - k].Conjugate().Scaled(Scalar(.5));
        const Value even = a + b, odd = (a - b).TimesMinusI() * roots[k];
        x[k] = even + odd, x[half - k] = (even - odd).Conjugate();
      }
    });
  }

  void FromReal(const Group &at, size_t read, Value *x, Value *spare) const {
    const size_t half = length_ / 2;
    Load(at, std::min(read, length_), x, length_ - half);
    if (!paired_)
      for (size_t j = length_; j--;) x[j] = {j % 2 ? x[j / 2].im : x[j / 2].re, V{}};
    plan_.Run(x, spare);
    if (paired_) {
      Untangle(x);
      x[half] = {x[0].re - x[0].im, V{}};
      x[0].re += x[0].im;
    }
    x[0].im = V{};
    Store(at, 2 * half + 2, x);
  }

  // The imaginary parts that a real signal cannot have are ignored.
  void ToReal(const Group &at, size_t read, Value *x, Value *spare) const {
    const size_t half = length_ / 2, count = paired_ ? half : length_;
    Load(at, std::min(read, 2 * half + 2), x, half + 1);
    Conjugate(x, half + 1, 1);
    if (paired_) {
      x[0] = Value{x[half].re + x[0].re, x[half].re - x[0].re}.Scaled(Scalar(.5));
      Untangle(x);
    } else {
      x[0].im = V{};
      for (size_t k = 1; k <= half; ++k) x[length_ - k] = x[k].Conjugate();
    }
    plan_.Run(x, spare);
    Conjugate(x, count, Scalar(1) / count);
    if (!paired_)
      for (size_t j = 0; j < length_; ++j) (j % 2 ? x[j / 2].im : x[j / 2].re) = x[j].re;
    Store(at, length_, x);
  }

  void Transform(const Group &at, size_t read, Value *x, Value *spare) const {
    if (kind_ == Kind::kFromReal) return FromReal(at, read, x, spare);
    if (kind_ == Kind::kToReal) return ToReal(at, read, x, spare);
    Load(at, 2 * length_, x, length_);
    if (kind_ == Kind::kInverse) Conjugate(x, length_, 1);
    plan_.Run(x, spare);
    if (kind_ == Kind::kInverse) Conjugate(x, length_, Scalar(1) / length_);
    Store(at, 2 * length_, x);
  }

  Kind kind_;
  size_t length_;
  bool paired_;
  Plan<V> plan_;
  std::vector<Complex<Scalar>> roots_;
  std::vector<Value> buffers_;
};

}  // namespace fourier
