// The static kernels. Images are NHWC, and one work item makes one output element.

#define ITEM                      \
  const int i = get_global_id(0); \
  if (i >= count) return

#define WINDOW_ARGUMENTS                                                                       \
  int count, int height, int width, int depth, int out_height, int out_width, int out_depth,   \
      int filter_h, int filter_w, int stride_h, int stride_w, int spread_h, int spread_w,      \
      int top, int left, float low, float high

// Visits each cell (a, e) of item i's window that lies in the image; `pixel` is its offset in x.
#define FOR_WINDOW                                                                          \
  const int o = i % out_depth, column = i / out_depth % out_width;                          \
  const int row = i / out_depth / out_width % out_height;                                   \
  const int batch = i / out_depth / out_width / out_height;                                 \
  for (int a = 0, v = row * stride_h - top; a < filter_h; ++a, v += spread_h)               \
    for (int e = 0, u = column * stride_w - left,                                           \
             pixel = ((batch * height + v) * width + u) * depth;                            \
         e < filter_w; ++e, u += spread_w, pixel += spread_w * depth)                       \
      if (v >= 0 && v < height && u >= 0 && u < width)

float inner(__global const float *a, __global const float *b, int size) {
  float8 sums = 0;
  int c = 0;
  for (; c + 8 <= size; c += 8) sums += vload8(0, a + c) * vload8(0, b + c);
  float sum = dot(sums.lo + sums.hi, (float4)1);
  for (; c < size; ++c) sum += a[c] * b[c];
  return sum;
}

__kernel void CONV_2D(__global const float *x, __global const float *w, __global const float *bias,
                      __global float *y, WINDOW_ARGUMENTS) {
  ITEM;
  float sum = 0;
  FOR_WINDOW sum += inner(x + pixel, w + ((o * filter_h + a) * filter_w + e) * depth, depth);
  y[i] = clamp(sum + (bias ? bias[o] : 0), low, high);
}

__kernel void DEPTHWISE_CONV_2D(__global const float *x, __global const float *w,
                                __global const float *bias, __global float *y, WINDOW_ARGUMENTS) {
  ITEM;
  const int c = i % out_depth / (out_depth / depth);
  float sum = 0;
  FOR_WINDOW sum += x[pixel + c] * w[(a * filter_w + e) * out_depth + o];
  y[i] = clamp(sum + (bias ? bias[o] : 0), low, high);
}

__kernel void AVERAGE_POOL_2D(__global const float *x, __global float *y, WINDOW_ARGUMENTS) {
  ITEM;
  float sum = 0, cells = 0;
  FOR_WINDOW sum += x[pixel + o], ++cells;
  y[i] = clamp(sum / cells, low, high);
}

__kernel void MAX_POOL_2D(__global const float *x, __global float *y, WINDOW_ARGUMENTS) {
  ITEM;
  float best = -INFINITY;
  FOR_WINDOW best = fmax(best, x[pixel + o]);
  y[i] = clamp(best, low, high);
}

__kernel void FULLY_CONNECTED(__global const float *x, __global const float *w,
                              __global const float *bias, __global float *y, int count, int depth,
                              int units, float low, float high) {
  ITEM;
  const float sum = inner(x + i / units * depth, w + i % units * depth, depth);
  y[i] = clamp(sum + (bias ? bias[i % units] : 0), low, high);
}

// One work item for each row.
__kernel void SOFTMAX(__global const float *x, __global float *y, int count, int depth, float beta) {
  ITEM;
  x += i * depth, y += i * depth;
  float best = -INFINITY, sum = 0;
  for (int c = 0; c < depth; ++c) best = fmax(best, x[c] * beta);
  for (int c = 0; c < depth; ++c) sum += y[c] = exp(x[c] * beta - best);
  for (int c = 0; c < depth; ++c) y[c] /= sum;
}

__kernel void COPY(__global const float *x, __global float *y, int count) {
  ITEM;
  y[i] = x[i];
}
