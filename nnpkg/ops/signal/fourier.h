// The Fourier transform of any length, on one line of doubles or on several lines of floats at
// once.
#pragma once

#include <type_traits>

#include "tensorflow.h"

namespace fourier {

typedef float Floats __attribute__((vector_size(sizeof(ops::Lanes))));

// V is a number, or one number of each line. The lines never mix, so nothing is shuffled.
template <typename V>
struct alignas(sizeof(V)) Complex {
  V re, im;

  Complex operator+(const Complex &z) const { return {re + z.re, im + z.im}; }
  Complex operator-(const Complex &z) const { return {re - z.re, im - z.im}; }
  Complex Conjugate() const { return {re, -im}; }
  Complex TimesMinusI() const { return {im, -re}; }

  template <typename T>
  Complex Scaled(T by) const {
    return {re * by, im * by};
  }
  template <typename T>
  Complex operator*(const Complex<T> &w) const {
    return {re * w.re - im * w.im, re * w.im + im * w.re};
  }
};

// exp(-2 pi i k / n)
template <typename T>
Complex<T> Root(uint64_t k, uint64_t n) {
  const double angle = -2 * M_PI * (k % n) / n;
  return {static_cast<T>(std::cos(angle)), static_cast<T>(std::sin(angle))};
}

// The forward transform of one length. A length with a prime factor above 5 becomes a convolution
// with a chirp (Bluestein's method).
template <typename V>
class Plan {
 public:
  using Scalar = std::conditional_t<std::is_same_v<V, Floats>, float, V>;
  using Value = Complex<V>;

  explicit Plan(size_t length) : length_(length), size_(length) {
    if (!IsSmooth(length))
      for (size_ = 2 * length; !IsSmooth(size_);) size_ += 2;
    roots_.resize(size_);
    for (size_t k = 0; k < size_; ++k) roots_[k] = Root<Scalar>(k, size_);
    if (size_ != length) MakeChirp();
  }

  // The values that `x` and `spare` must each have room for.
  size_t size() const { return size_; }

  // Afterwards `x` points to the result, and `spare` to the other buffer.
  __attribute__((noinline)) void Run(Value *&x, Value *&spare) const {
    if (size_ == length_) return Passes(x, spare);
    Multiply(x, chirp_, /*conjugate=*/false);
    std::fill(x + length_, x + size_, Value{});
    Passes(x, spare);
    Multiply(x, filter_, /*conjugate=*/false);
    // The inverse transform is the forward one between two conjugations.
    for (size_t k = 0; k < size_; ++k) x[k].im = -x[k].im;
    Passes(x, spare);
    Multiply(x, chirp_, /*conjugate=*/true);
  }

  // Runs `body` with the processor's widest vectors, if V can use them.
  template <typename Body>
  static void Fast(Body body) {
    if constexpr (std::is_same_v<V, Floats>) {
      ops::Vectorised(body);
    } else {
      body();
    }
  }

 private:
  using Table = std::vector<Complex<Scalar>>;

  static bool IsSmooth(size_t n) {
    for (size_t factor : {2, 3, 5})
      while (n % factor == 0) n /= factor;
    return n == 1;
  }

  __attribute__((cold)) void MakeChirp() {
    std::vector<Complex<double>> room(2 * size_);
    Complex<double> *taps = room.data(), *spare = taps + size_;
    chirp_.resize(length_), filter_.resize(size_);
    for (uint64_t k = 0; k < length_; ++k) {
      chirp_[k] = Root<Scalar>(k * k, 2 * length_);
      taps[k] = taps[(size_ - k) % size_] = Root<double>(k * k, 2 * length_).Conjugate();
    }
    Plan<double>(size_).Run(taps, spare);
    for (size_t k = 0; k < size_; ++k)
      filter_[k] = {Scalar(taps[k].re / size_), Scalar(taps[k].im / size_)};
  }

  __attribute__((noinline)) static void Multiply(Value *x, const Table &by, bool conjugate) {
    Fast([&] {
      for (size_t k = 0; k < by.size(); ++k) x[k] = (conjugate ? x[k].Conjugate() : x[k]) * by[k];
    });
  }

  static void Butterfly(Value (&z)[2]) {
    const Value sum = z[0] + z[1];
    z[1] = z[0] - z[1], z[0] = sum;
  }

  static void Butterfly(Value (&z)[3]) {
    const Value sum = z[1] + z[2], middle = z[0] - sum.Scaled(Scalar(.5));
    const Value turned = (z[1] - z[2]).TimesMinusI().Scaled(Scalar(std::sqrt(.75)));
    z[0] = z[0] + sum, z[1] = middle + turned, z[2] = middle - turned;
  }

  static void Butterfly(Value (&z)[4]) {
    const Value even = z[0] + z[2], odd = z[1] + z[3];
    const Value middle = z[0] - z[2], turned = (z[1] - z[3]).TimesMinusI();
    z[0] = even + odd, z[1] = middle + turned, z[2] = even - odd, z[3] = middle - turned;
  }

  static void Butterfly(Value (&z)[5]) {
    const Scalar cos1 = std::cos(.4 * M_PI), cos2 = std::cos(.8 * M_PI);
    const Scalar sin1 = std::sin(.4 * M_PI), sin2 = std::sin(.8 * M_PI);
    const Value sum1 = z[1] + z[4], turned1 = (z[1] - z[4]).TimesMinusI();
    const Value sum2 = z[2] + z[3], turned2 = (z[2] - z[3]).TimesMinusI();
    const Value even1 = z[0] + sum1.Scaled(cos1) + sum2.Scaled(cos2);
    const Value even2 = z[0] + sum1.Scaled(cos2) + sum2.Scaled(cos1);
    const Value odd1 = turned1.Scaled(sin1) + turned2.Scaled(sin2);
    const Value odd2 = turned1.Scaled(sin2) - turned2.Scaled(sin1);
    z[0] = z[0] + sum1 + sum2;
    z[1] = even1 + odd1, z[2] = even2 + odd2, z[3] = even2 - odd2, z[4] = even1 - odd1;
  }

  // Stockham's passes leave the values in order. `done` is the product of the radixes so far.
  template <size_t kRadix>
  void PassesOf(size_t &done, Value *&x, Value *&y) const {
    const size_t part = size_ / kRadix;
    const Complex<Scalar> *roots = roots_.data();
    for (; size_ / done % kRadix == 0; done *= kRadix, std::swap(x, y)) {
      const size_t run = done;
      const Value *from = x;
      Value *to = y;
      for (size_t start = 0; start < part; start += run, to += (kRadix - 1) * run)
        for (size_t i = 0; i < run; ++i, ++from, ++to) {
          Value z[kRadix];
          for (size_t r = 0; r < kRadix; ++r) z[r] = {from[r * part].re, from[r * part].im};
          Butterfly(z);
          for (size_t r = 0; r < kRadix; ++r) {
            const Value result = r ? z[r] * roots[r * start] : z[r];
            to[r * run].re = result.re, to[r * run].im = result.im;
          }
        }
    }
  }

  __attribute__((noinline)) void Passes(Value *&x, Value *&spare) const {
    Fast([&] {
      size_t done = 1;
      PassesOf<4>(done, x, spare);
      PassesOf<2>(done, x, spare);
      PassesOf<3>(done, x, spare);
      PassesOf<5>(done, x, spare);
    });
  }

  size_t length_, size_;
  Table roots_, chirp_, filter_;
};

}  // namespace fourier
