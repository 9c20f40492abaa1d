// MediaPipe's segmentation ops. Their options are raw int32 structs, width before height.
#include "support.h"

namespace {

using namespace ops;

constexpr int32_t kSame = 1, kValid = 2, kMaxWindow = 1 << 11;

struct Window {
  int32_t padding, stride_w, stride_h, filter_w, filter_h, activation;

  nnpkg_status Read(nnpkg_node *node, size_t words) {
    if (node->options_size < 4 * words)
      return nnpkg_fail(node, "its options have %zu bytes, and need %zu", node->options_size,
                        4 * words);
    *this = {kSame, 1, 1, 1, 1, 0};
    std::memcpy(this, node->options, 4 * words);
    if (padding != kSame && padding != kValid)
      return nnpkg_fail(node, "padding is %d, not 1 (SAME) or 2 (VALID)", padding);
    for (int32_t size : {stride_w, stride_h, filter_w, filter_h})
      if (size < 1 || size > kMaxWindow)
        return nnpkg_fail(node, "a stride or filter size is %d, not 1 to %d", size, kMaxWindow);
    return Expect(node, 0, {kAny, kAny, kAny, kAny}, "[batch, height, width, channels]");
  }
};

struct Image {
  int64_t batch, height, width, depth;
  explicit Image(const nnpkg_tensor *tensor)
      : batch(tensor->dims[0]),
        height(tensor->dims[1]),
        width(tensor->dims[2]),
        depth(tensor->dims[3]) {}
};

// Along an axis, a transposed convolution gives stride * (size - 1) + tail outputs. Several tails
// are valid, so the model's declared output size (0 if it has none) chooses, as in LiteRT. Only
// that size is used, since the first input that the op sees may already be a resized one.
int64_t Tail(int32_t padding, int64_t size, int64_t kernel, int64_t stride, int64_t declared) {
  if (padding == kValid) return kernel + std::max<int64_t>(0, declared - kernel) % stride;
  auto mediapipe = [&](int64_t n) { return std::min(kernel, 1 + (n - 1) % stride); };
  if (!declared) return mediapipe(size);
  const int64_t declared_input = (declared - 1) / stride + 1, tail = (declared - 1) % stride + 1;
  // MediaPipe's tail varies with the size. Where TensorFlow's, a whole stride, fits too, it wins.
  return tail != stride && tail == mediapipe(declared_input) ? mediapipe(size) : tail;
}

// A row of pixels times the weights gives each pixel's patch, which then goes to its place.
struct Convolution2DTransposeBias : Stateless {
  Window window;
  int64_t top, left;
  size_t run, patch;  // The floats in one row of a patch, and in a patch padded to whole vectors.
  bool tiles;         // The patches cover the output exactly, so none needs adding to another.

  nnpkg_status Prepare(nnpkg_node *node) {
    NNPKG_TRY(window.Read(node, 3));
    const Image x(node->inputs[0]);
    NNPKG_TRY(Expect(node, 1, {kAny, kAny, kAny, x.depth}, "[outputs, height, width, channels]"));
    const Image w(node->inputs[1]);
    NNPKG_TRY(Expect(node, 2, {w.batch}, "[outputs]"));
    if (!x.height || !x.width || !node->inputs[1]->count)
      return nnpkg_fail(node, "the image and the weights must not be empty");
    // Here the output still has the shape that the model declares, whatever the input's is now.
    const nnpkg_tensor &y = *node->outputs[0];
    auto declared = [&](int axis) {
      return y.rank == 4 && y.dims[3] == w.batch ? y.dims[axis] : 0;
    };
    const int64_t tail_h = Tail(window.padding, x.height, w.height, window.stride_h, declared(1));
    const int64_t tail_w = Tail(window.padding, x.width, w.width, window.stride_w, declared(2));
    top = std::max<int64_t>(0, w.height - tail_h) / 2;
    left = std::max<int64_t>(0, w.width - tail_w) / 2;
    tiles = w.height == window.stride_h && w.height == tail_h && w.width == window.stride_w &&
            w.width == tail_w;
    run = w.width * w.batch;
    patch = (w.height * run + kLanes - 1) / kLanes * kLanes;
    size_t bytes;
    if (__builtin_mul_overflow(patch, x.depth + 1 + x.width, &bytes) ||
        __builtin_mul_overflow(bytes, sizeof(float), &bytes))
      return nnpkg_fail(node, "the weights are too large");
    NNPKG_TRY(nnpkg_request_scratch(node, bytes));
    return SetShape(node, 0,
                    {x.batch, window.stride_h * (x.height - 1) + tail_h,
                     window.stride_w * (x.width - 1) + tail_w, w.batch});
  }

  // Eight sums at a time hide the latency of a multiply-add.
  template <int kPixels, int kVectors>
  void Block(const float *x, size_t depth, const float *weights, float *patches) const {
    constexpr Lanes *lanes = nullptr;
    Lanes sums[kPixels][kVectors];
#pragma GCC unroll 8
    for (int i = 0; i < kPixels * kVectors; ++i)
      sums[i / kVectors][i % kVectors] = At(lanes, weights + depth * patch + i % kVectors * kLanes);
    for (size_t c = 0; c < depth; ++c, weights += patch)
#pragma GCC unroll 8
      for (int i = 0; i < kPixels * kVectors; ++i)
        sums[i / kVectors][i % kVectors] +=
            x[i / kVectors * depth + c] * At(lanes, weights + i % kVectors * kLanes);
#pragma GCC unroll 8
    for (int i = 0; i < kPixels * kVectors; ++i)
      At(lanes, patches + i / kVectors * patch + i % kVectors * kLanes) =
          sums[i / kVectors][i % kVectors];
  }

  template <int kVectors>
  void Columns(const float *x, const Image &in, const float *weights, float *patches) const {
    constexpr int kPixels = 8 / kVectors;
    int64_t j = 0;
    for (; j + kPixels <= in.width; j += kPixels)
      Block<kPixels, kVectors>(x + j * in.depth, in.depth, weights, patches + j * patch);
    for (; j < in.width; ++j)
      Block<1, kVectors>(x + j * in.depth, in.depth, weights, patches + j * patch);
  }

  template <size_t kRun>  // 0 for any: a copy of a known size needs no call.
  void Tile(const float *patches, int64_t width, float *row) const {
    const size_t size = kRun ? kRun : run;
    for (int64_t j = 0; j < width; ++j)
      std::memcpy(row + j * size, patches + j * patch, size * sizeof(float));
  }

  void Add(const float *patches, int64_t width, const Image &out, float *row) const {
    for (int64_t j = 0; j < width; ++j) {
      const int64_t start = (j * window.stride_w - left) * out.depth;
      const int64_t begin = std::max<int64_t>(0, -start);
      const int64_t end = std::min<int64_t>(run, out.width * out.depth - start);
      if (begin >= end) continue;
      const float *from = patches + j * patch + begin;
      float *to = row + (start + begin);
      ForLanes(end - begin,
               [&](auto lanes, size_t i) { At(lanes, to + i) += At(lanes, from + i); });
    }
  }

  nnpkg_status Eval(nnpkg_node *node) {
    const Image in(node->inputs[0]), kernel(node->inputs[1]), out(node->outputs[0]);
    const float *w = In<float>(node, 1), *bias = In<float>(node, 2);
    float *y = Out<float>(node, 0);
    // As [channel][kernel row][kernel column][output], and a last row that the sums start from.
    // Packed in each run, since weights may come from another node.
    float *weights = static_cast<float *>(node->scratch);
    float *patches = std::fill_n(weights, (in.depth + 1) * patch, 0.f);
    const int64_t cells = kernel.height * kernel.width;
    for (int64_t o = 0; o < out.depth; ++o)
      for (int64_t cell = 0; cell < cells; ++cell) {
        float *column = weights + cell * out.depth + o;
        for (int64_t c = 0; c < in.depth; ++c) column[c * patch] = *w++;
        column[in.depth * patch] = tiles ? bias[o] : 0;
      }

    Vectorised([&] {
      for (size_t at = 0; !tiles && at < node->outputs[0]->count; at += out.depth)
        ForLanes(out.depth,
                 [&](auto lanes, size_t o) { At(lanes, y + at + o) = At(lanes, bias + o); });
      const float *x = In<float>(node, 0);
      for (int64_t n = 0; n < in.batch; ++n)
        for (int64_t i = 0; i < in.height; ++i, x += in.width * in.depth) {
          size_t at = 0;
          for (; at + 2 * kLanes <= patch; at += 2 * kLanes)
            Columns<2>(x, in, weights + at, patches + at);
          if (at < patch) Columns<1>(x, in, weights + at, patches + at);
          for (int64_t a = 0; a < kernel.height; ++a) {
            const int64_t target = i * window.stride_h + a - top;
            if (target < 0 || target >= out.height) continue;
            const float *from = patches + a * run;
            float *row = y + (n * out.height + target) * out.width * out.depth;
            if (!tiles)
              Add(from, in.width, out, row);
            else if (run == 2)
              Tile<2>(from, in.width, row);
            else if (run == 4)
              Tile<4>(from, in.width, row);
            else if (run == 8)
              Tile<8>(from, in.width, row);
            else if (run == 16)
              Tile<16>(from, in.width, row);
            else
              Tile<0>(from, in.width, row);
          }
        }
    });
    return NNPKG_OK;
  }
};

struct MaxPoolingWithArgmax2D : Stateless {
  Window window;
  int64_t top, left;

  nnpkg_status Prepare(nnpkg_node *node) {
    NNPKG_TRY(window.Read(node, 6));
    if (window.activation < 0 || window.activation > 3)
      return nnpkg_fail(node, "activation %d is not implemented", window.activation);
    const Image x(node->inputs[0]);
    const bool same = window.padding == kSame;
    if (!same && (x.height < window.filter_h || x.width < window.filter_w))
      return nnpkg_fail(node, "the filter is larger than the image");
    auto size = [&](int64_t n, int64_t filter, int64_t stride, int64_t *before) {
      const int64_t result = same ? (n + stride - 1) / stride : (n - filter) / stride + 1;
      *before = std::max<int64_t>(0, (result - 1) * stride + filter - n) / 2;
      return result;
    };
    NNPKG_TRY(SetShape(node, 0,
                       {x.batch, size(x.height, window.filter_h, window.stride_h, &top),
                        size(x.width, window.filter_w, window.stride_w, &left), x.depth}));
    return nnpkg_set_shape(node, 1, 4, node->outputs[0]->dims);
  }

  nnpkg_status Eval(nnpkg_node *node) {
    const Image in(node->inputs[0]), out(node->outputs[0]);
    const float low = window.activation == 0 ? -INFINITY : window.activation == 2 ? -1 : 0;
    const float high = window.activation == 2 ? 1 : window.activation == 3 ? 6 : INFINITY;
    Vectorised([&] {
      const float *x = In<float>(node, 0);
      float *values = Out<float>(node, 0), *indices = Out<float>(node, 1);
      for (int64_t n = 0; n < in.batch; ++n, x += in.height * in.width * in.depth)
        for (int64_t i = 0; i < out.height; ++i)
          for (int64_t j = 0; j < out.width; ++j, values += in.depth, indices += in.depth) {
            const int64_t row = i * window.stride_h - top, column = j * window.stride_w - left;
            const int a0 = std::max<int64_t>(0, -row), e0 = std::max<int64_t>(0, -column);
            const int a1 = std::min<int64_t>(window.filter_h, in.height - row);
            const int e1 = std::min<int64_t>(window.filter_w, in.width - column);
            ForLanes(in.depth, [&](auto lanes, size_t c) {
              auto cell = [&](int a, int e) {
                return x + ((row + a) * in.width + column + e) * in.depth + c;
              };
              auto best = At(lanes, cell(a0, e0));
              const decltype(best) zero = {};
              auto winner = zero + (a0 * window.filter_w + e0 + .1f);
              for (int a = a0; a < a1; ++a)
                for (int e = e0; e < e1; ++e) {
                  const auto value = At(lanes, cell(a, e));
                  winner = value > best ? zero + (a * window.filter_w + e + .1f) : winner;
                  best = value > best ? value : best;
                }
              best = best < low ? zero + low : best;
              At(lanes, values + c) = best > high ? zero + high : best;
              At(lanes, indices + c) = winner;
            });
          }
    });
    return NNPKG_OK;
  }
};

struct MaxUnpooling2D : Stateless {
  Window window;

  nnpkg_status Prepare(nnpkg_node *node) {
    NNPKG_TRY(window.Read(node, 5));
    const Image x(node->inputs[0]);
    NNPKG_TRY(Expect(node, 1, {x.batch, x.height, x.width, x.depth}, "of input 0"));
    return SetShape(node, 0,
                    {x.batch, x.height * window.filter_h, x.width * window.filter_w, x.depth});
  }

  // The windows overlap, and the last value stays, or they spread from the output's centre.
  nnpkg_status Scatter(nnpkg_node *node) const {
    const Image in(node->inputs[0]), out(node->outputs[0]);
    auto padding = [](int64_t size, int64_t stride, int64_t filter) {
      return std::max<int64_t>(0, (size - 1) * (stride - filter)) / 2;
    };
    const int64_t top = padding(in.height, window.stride_h, window.filter_h);
    const int64_t left = padding(in.width, window.stride_w, window.filter_w);
    const float *x = In<float>(node, 0), *indices = In<float>(node, 1);
    float *y = Out<float>(node, 0);
    std::fill_n(y, node->outputs[0]->count, 0.f);
    for (int64_t n = 0; n < in.batch; ++n)
      for (int64_t i = 0; i < in.height; ++i)
        for (int64_t j = 0; j < in.width; ++j)
          for (int64_t c = 0; c < in.depth; ++c) {
            const int cell = *indices++;
            const int64_t row = i * window.stride_h - top + cell / window.filter_w;
            const int64_t column = j * window.stride_w - left + cell % window.filter_w;
            if (row < 0 || row >= out.height || column < 0 || column >= out.width)
              return nnpkg_fail(node, "an index lies outside the output");
            y[((n * out.height + row) * out.width + column) * out.depth + c] = *x++;
          }
    return NNPKG_OK;
  }

  nnpkg_status Eval(nnpkg_node *node) {
    if (!node->inputs[0]->count) return NNPKG_OK;
    const bool tiles = window.stride_w == window.filter_w && window.stride_h == window.filter_h;
    const Image in(node->inputs[0]);
    const float cells = window.filter_h * window.filter_w;
    int outside = 0;
    Vectorised([&] {
      const float *x = In<float>(node, 0), *indices = In<float>(node, 1);
      float *y = Out<float>(node, 0);
      int bad = 0;
      for (size_t i = 0; i < node->inputs[1]->count; ++i)
        bad |= !(indices[i] > -1) | !(indices[i] < cells);
      if ((outside = bad) || !tiles) return;
      // Every output is written once and in order, with no pass to clear it first.
      for (int64_t row = 0; row < in.batch * in.height; ++row)
        for (int a = 0; a < window.filter_h; ++a)
          for (int64_t j = 0; j < in.width; ++j)
            for (int e = 0; e < window.filter_w; ++e, y += in.depth) {
              const float cell = a * window.filter_w + e, from = cell ? cell : -1;
              const int64_t at = (row * in.width + j) * in.depth;
              ForLanes(in.depth, [&](auto lanes, size_t c) {
                const auto index = At(lanes, indices + at + c), value = At(lanes, x + at + c);
                const decltype(index) zero = {};
                const auto kept = index >= from ? value : zero;
                At(lanes, y + c) = index < cell + 1 ? kept : zero;
              });
            }
    });
    if (outside) return nnpkg_fail(node, "an index lies outside its window");
    return tiles ? NNPKG_OK : Scatter(node);
  }
};

}  // namespace

NNPKG_LIBRARY(LIBRARY_OP(Convolution2DTransposeBias, 1,
                         "(float32 x, float32 weights, float32 bias) -> (float32)"),
              LIBRARY_OP(MaxPoolingWithArgmax2D, 1,
                         "(float32 x) -> (float32 values, float32 indices)"),
              LIBRARY_OP(MaxUnpooling2D, 1, "(float32 values, float32 indices) -> (float32)"));
