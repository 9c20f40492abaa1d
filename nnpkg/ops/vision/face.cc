// MediaPipe's attention ops, version 2: crop around landmarks, and map the results back.
#include <vector>

#include "support.h"

namespace {

using namespace ops;

constexpr int64_t kMaxSide = 1 << 14;

struct Landmarks2TransformMatrix : Stateless {
  size_t left, right;
  std::vector<size_t> subset;
  float width, height, scale_x, scale_y, target;

  nnpkg_status Prepare(nnpkg_node *node) {
    NNPKG_TRY(Expect(node, 0, {1, kAny, 3}, "[1, landmarks, 3]"));
    const int64_t last = node->inputs[0]->dims[1] - 1;
    NNPKG_TRY(ReadInt(node, "left_rotation_idx", 0, last, &left));
    NNPKG_TRY(ReadInt(node, "right_rotation_idx", 0, last, &right));
    NNPKG_TRY(ReadInt(node, "output_width", 1, kMaxSide, &width));
    NNPKG_TRY(ReadInt(node, "output_height", 1, kMaxSide, &height));
    NNPKG_TRY(ReadFloat(node, "scale_x", 1e-30, 1e30, &scale_x));
    NNPKG_TRY(ReadFloat(node, "scale_y", 1e-30, 1e30, &scale_y));
    NNPKG_TRY(ReadFloat(node, "target_rotation_radians", -1e30, 1e30, &target));
    const nnpkg_value indices = Option(node, "subset_idxs");
    subset.resize(nnpkg_length(indices));
    if (subset.empty()) return nnpkg_fail(node, "option 'subset_idxs' is empty");
    for (size_t i = 0; i < subset.size(); ++i) {
      int64_t index = 0;
      if (!nnpkg_as_int(nnpkg_at(indices, i), &index) || index < 0 || index > last)
        return nnpkg_fail(node, "subset_idxs[%zu] must be from 0 to %d", i, static_cast<int>(last));
      subset[i] = index;
    }
    return SetShape(node, 0, {1, 4, 4});
  }

  nnpkg_status Eval(nnpkg_node *node) {
    const float *points = In<float>(node, 0), *from = points + 3 * left, *to = points + 3 * right;
    const float angle = std::atan2(to[1] - from[1], to[0] - from[0]) - target;
    const float cos = std::cos(angle), sin = std::sin(angle);
    float low_x = INFINITY, low_y = INFINITY, high_x = -INFINITY, high_y = -INFINITY;
    for (size_t index : subset) {
      const float *point = points + 3 * index;
      const float x = cos * point[0] + sin * point[1], y = cos * point[1] - sin * point[0];
      low_x = std::min(low_x, x), high_x = std::max(high_x, x);
      low_y = std::min(low_y, y), high_y = std::max(high_y, y);
    }
    // The crop's size and corner, in the rotated frame.
    const float span_x = scale_x * (high_x - low_x), span_y = scale_y * (high_y - low_y);
    const float x = (low_x + high_x - span_x) / 2, y = (low_y + high_y - span_y) / 2;
    const float step_x = span_x / width, step_y = span_y / height;
    const float matrix[4][4] = {{cos * step_x, -sin * step_y, 0, cos * x - sin * y},
                                {sin * step_x, cos * step_y, 0, sin * x + cos * y},
                                {0, 0, 1, 0},
                                {0, 0, 0, 1}};
    std::memcpy(Out<float>(node, 0), matrix, sizeof matrix);
    return NNPKG_OK;
  }
};

struct TransformTensorBilinear : Stateless {
  int rows, columns;

  nnpkg_status Prepare(nnpkg_node *node) {
    NNPKG_TRY(Expect(node, 0, {1, kAny, kAny, kAny}, "[1, height, width, channels]"));
    NNPKG_TRY(Expect(node, 1, {1, 4, 4}, "[1, 4, 4]"));
    const int32_t *dims = node->inputs[0]->dims;
    if (std::max(dims[1], dims[2]) > 1 << 24)
      return nnpkg_fail(node, "input 0 has more rows or columns than a float can count");
    NNPKG_TRY(ReadInt(node, "output_height", 1, kMaxSide, &rows));
    NNPKG_TRY(ReadInt(node, "output_width", 1, kMaxSide, &columns));
    return SetShape(node, 0, {1, rows, columns, dims[3]});
  }

  nnpkg_status Eval(nnpkg_node *node) {
    const float *x = In<float>(node, 0), *m = In<float>(node, 1);
    const int32_t *dims = node->inputs[0]->dims;
    const size_t width = dims[2], depth = dims[3];
    const float last_row = dims[1] - 1, last_column = dims[2] - 1;
    Vectorised([&] {
      float *y = Out<float>(node, 0);
      for (int i = 0; i < rows; ++i)
        for (int j = 0; j < columns; ++j, y += depth) {
          const float u = m[0] * (j + .5f) + m[1] * (i + .5f) + m[3] - .5f;
          const float v = m[4] * (j + .5f) + m[5] * (i + .5f) + m[7] - .5f;
          if (!(u >= 0 && u <= last_column && v >= 0 && v <= last_row)) {  // NaN too.
            std::fill_n(y, depth, 0.f);
            continue;
          }
          const int column = static_cast<int>(u), row = static_cast<int>(v);
          const float across = u - column, down = v - row;
          const size_t right = u < last_column ? depth : 0;
          const float *upper = x + (row * width + column) * depth;
          const float *lower = upper + (v < last_row ? width * depth : 0);
          ForLanes(depth, [&](auto lanes, size_t c) {
            At(lanes, y + c) = At(lanes, upper + c) * ((1 - across) * (1 - down)) +
                               At(lanes, upper + right + c) * (across * (1 - down)) +
                               At(lanes, lower + c) * ((1 - across) * down) +
                               At(lanes, lower + right + c) * (across * down);
          });
        }
    });
    return NNPKG_OK;
  }
};

struct TransformLandmarks : Stateless {
  nnpkg_status Prepare(nnpkg_node *node) {
    const nnpkg_tensor &points = *node->inputs[0];
    const int depth = points.rank == 3 && points.dims[2] == 2 ? 2 : 3;
    NNPKG_TRY(Expect(node, 0, {1, kAny, depth}, "[1, landmarks, 2 or 3]"));
    NNPKG_TRY(Expect(node, 1, {1, 4, 4}, "[1, 4, 4]"));
    return ShapeLike(node, 0);
  }

  nnpkg_status Eval(nnpkg_node *node) {
    const float *x = In<float>(node, 0), *m = In<float>(node, 1);
    float *y = Out<float>(node, 0);
    const size_t depth = node->inputs[0]->dims[2];
    for (size_t i = 0; i < node->inputs[0]->count; i += depth) {
      y[i] = m[0] * x[i] + m[1] * x[i + 1] + m[3];
      y[i + 1] = m[4] * x[i] + m[5] * x[i + 1] + m[7];
      if (depth == 3) y[i + 2] = x[i + 2];
    }
    return NNPKG_OK;
  }
};

}  // namespace

NNPKG_LIBRARY(
    LIBRARY_OP(Landmarks2TransformMatrix, 2,
               "(float32 landmarks, *, int left_rotation_idx, int right_rotation_idx, "
               "int[] subset_idxs, int output_width, int output_height, float scale_x, "
               "float scale_y, float target_rotation_radians = 0) -> (float32 matrix)"),
    LIBRARY_OP(TransformTensorBilinear, 2,
               "(float32 x, float32 matrix, *, int output_height, int output_width) -> (float32)"),
    LIBRARY_OP(TransformLandmarks, 2, "(float32 landmarks, float32 matrix) -> (float32)"));
