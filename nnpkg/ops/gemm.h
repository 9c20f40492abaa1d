// Matrix products. They allocate nothing and use one thread: share out the rows of A and C.
#pragma once

#include <cstddef>
#include <type_traits>

#include "tensorflow.h"

namespace ops {

// A view in which element (i, j) is data[i * row_stride + j * column_stride]. Rows may overlap.
template <typename T>
struct Matrix {
  const T *data;
  ptrdiff_t row_stride;
  ptrdiff_t column_stride = 1;

  const T &operator()(ptrdiff_t i, ptrdiff_t j) const {
    return data[i * row_stride + j * column_stride];
  }
  Matrix From(ptrdiff_t i, ptrdiff_t j) const {
    return {&(*this)(i, j), row_stride, column_stride};
  }
  Matrix Transposed() const { return {data, column_stride, row_stride}; }
};

namespace gemm {

// A panel of B stays in the first cache while a block of A's rows passes it from the second.
constexpr ptrdiff_t kVector = kLanes, kPanelWidth = 2 * kVector, kPanelDepth = 256;
constexpr ptrdiff_t kTileRows = 6, kBlockRows = 64 * kTileRows, kWideTile = 8 * kVector;

struct Product {
  ptrdiff_t m, n, k;
  Matrix<float> a, b;
  float *c;
  ptrdiff_t c_stride;
  bool accumulate;

  Product Part(ptrdiff_t i, ptrdiff_t rows, ptrdiff_t j, ptrdiff_t columns) const {
    return {std::min(rows, m - i), std::min(columns, n - j), k,        a.From(i, 0),
            b.From(0, j),          c + i * c_stride + j,     c_stride, accumulate};
  }
};

inline Lanes &Vector(const float *address) { return *(Lanes *)address; }

__attribute__((noinline)) inline void StorePart(const Product &p, const float *tile,
                                                ptrdiff_t width) {
  for (ptrdiff_t i = 0; i < p.m; ++i)
    for (ptrdiff_t j = 0; j < p.n; ++j) {
      float &c = p.c[i * p.c_stride + j];
      c = p.accumulate ? c + tile[i * width + j] : tile[i * width + j];
    }
}

// A product whose result fits in registers. B's rows must be dense, and kVectors vectors long.
template <int kRows, int kVectors>
void Tile(const Product &p) {
  Lanes sums[kRows][kVectors] = {};
  const float *rows[kRows];
  for (int i = 0; i < kRows; ++i) rows[i] = &p.a(std::min<ptrdiff_t>(i, p.m - 1), 0);
  for (ptrdiff_t step = 0; step < p.k; ++step) {
    const float *b = p.b.data + step * p.b.row_stride;
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i)
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v)
        sums[i][v] += rows[i][step * p.a.column_stride] * Vector(b + v * kVector);
  }
  float tile[kRows][kVectors * kVector];
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i)
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) Vector(&tile[i][v * kVector]) = sums[i][v];
  if (p.n < kVectors * kVector) return StorePart(p, tile[0], kVectors * kVector);
#pragma GCC unroll 1
  for (ptrdiff_t i = 0; i < p.m; ++i)
    for (ptrdiff_t j = 0; j < kVectors * kVector; j += kVector) {
      Lanes &c = Vector(p.c + i * p.c_stride + j);
      c = p.accumulate ? c + Vector(tile[i] + j) : Vector(tile[i] + j);
    }
}

// For a B that is no larger than a panel.
inline void Panel(Product p) {
  alignas(32) float packed[kPanelDepth * kPanelWidth];
  const bool whole = p.b.column_stride == 1 && p.n % kVector == 0;
  if (!whole || (p.m > 2 * kTileRows && p.b.row_stride > 4 * kPanelWidth)) {
    for (ptrdiff_t step = 0; step < p.k; ++step) {
      float *row = packed + step * kPanelWidth;
      Vector(row) = Vector(row + kVector) = Lanes{};
      if (whole) {
        for (ptrdiff_t j = 0; j < p.n; j += kVector) Vector(row + j) = Vector(&p.b(step, j));
      } else {
        for (ptrdiff_t j = 0; j < p.n; ++j) row[j] = p.b(step, j);
      }
    }
    p.b = {packed, kPanelWidth};
  }
  for (ptrdiff_t i = 0; i < p.m; i += kTileRows) {
    const Product tile = p.Part(i, kTileRows, 0, p.n);
    if (p.n <= kVector) {
      Tile<kTileRows, 1>(tile);
    } else if (tile.m <= 2) {
      Tile<2, 2>(tile);
    } else {
      Tile<kTileRows, 2>(tile);
    }
  }
}

// For dense rows of A and dense columns of B, when there are too few of either to fill tiles.
inline void Dots(const Product &p) {
  for (ptrdiff_t j = 0; j < p.n; ++j)
    for (ptrdiff_t i = 0; i < p.m; ++i) {
      const float *a = &p.a(i, 0), *b = &p.b(0, j);
      Lanes even = {}, odd = {};
      ptrdiff_t step = 0;
      for (; step + 2 * kVector <= p.k; step += 2 * kVector) {
        even += Vector(a + step) * Vector(b + step);
        odd += Vector(a + step + kVector) * Vector(b + step + kVector);
      }
      even += odd;
      auto quarter = [&](int at) { return kVector == 8 ? even[at] + even[at + 4] : even[at]; };
      float sum = (quarter(0) + quarter(1)) + (quarter(2) + quarter(3));
      for (; step < p.k; ++step) sum += a[step] * b[step];
      float &c = p.c[i * p.c_stride + j];
      c = p.accumulate ? c + sum : sum;
    }
}

inline void Multiply(Product p) {
  const bool thin = p.m <= 3 || p.n <= 2;
  if (thin && p.a.column_stride == 1 && p.b.row_stride == 1 && p.k >= 2 * kVector) return Dots(p);
  ptrdiff_t first_column = 0;
  if (p.m == 1 && p.b.column_stride == 1)
    for (; first_column + kWideTile <= p.n; first_column += kWideTile)
      Tile<1, kWideTile / kVector>(p.Part(0, 1, first_column, kWideTile));
  for (ptrdiff_t done = 0; done < p.k; done += kPanelDepth) {
    Product slice = p;
    slice.k = std::min(kPanelDepth, p.k - done);
    slice.a = p.a.From(0, done);
    slice.b = p.b.From(done, 0);
    slice.accumulate |= done > 0;
    for (ptrdiff_t i = 0; i < p.m; i += kBlockRows)
      for (ptrdiff_t j = first_column; j < p.n; j += kPanelWidth)
        Panel(slice.Part(i, kBlockRows, j, kPanelWidth));
  }
}

// Never inlined, so that a library holds one copy, however many callers it has.
__attribute__((noinline)) inline void Dispatch(const Product &p) {
  Vectorised([&] { Multiply(p); });
}

}  // namespace gemm

// Sets the m x n matrix C to A B, or adds that to it. A is m x k, and B is k x n. C's rows are
// dense and start `c_stride` apart. It must not overlap A or B.
template <typename T>
void Gemm(ptrdiff_t m, ptrdiff_t n, ptrdiff_t k, Matrix<T> a, Matrix<T> b, T *c, ptrdiff_t c_stride,
          bool accumulate = false) {
  if (m == 0 || n == 0) return;
  if constexpr (std::is_same_v<T, float>)
    if (k > 0) return gemm::Dispatch({m, n, k, a, b, c, c_stride, accumulate});
  for (ptrdiff_t i = 0; i < m; ++i) {
    T *row = c + i * c_stride;
    if (!accumulate) std::fill_n(row, n, T());
    for (ptrdiff_t step = 0; step < k; ++step) {
      const T factor = a(i, step);
      for (ptrdiff_t j = 0; j < n; ++j) row[j] += factor * b(step, j);
    }
  }
}

}  // namespace ops
