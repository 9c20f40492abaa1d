// Cuts parts out of images: boxes, which are resized, and patches on a grid.
#include "half.h"
#include "tensorflow.h"

namespace {

using namespace tf;

class CropAndResize : public Op {
 public:
  explicit CropAndResize(const Node &node)
      : Op(node),
        nearest_(node.String("method") == "nearest"),
        outside_(node.Float("extrapolation_value")) {
    REQUIRE(nearest_ || node.String("method") == "bilinear", "method must be bilinear or nearest");
  }

  bool ShapesRead(const Node &, int input) const override { return input == 3; }

  void Plan(const Node &node) override {
    const Tensor image = node.in(0).OfRank(4, "image"), boxes = node.in(1), sources = node.in(2);
    REQUIRE(image.dim(1) && image.dim(2), "the image must have rows and columns");
    const int64_t count = sources.count();
    REQUIRE((!count && !boxes.count()) || (sources.rank() == 1 && boxes.shape() == Shape{count, 4}),
            "boxes and box_ind must have the shapes [n, 4] and [n], not %s and %s",
            Text(boxes.shape()).c_str(), Text(sources.shape()).c_str());
    const Shape size = node.in(3).OfRank(1, "crop_size").Ints();
    REQUIRE(size.size() == 2 && size[0] > 0 && size[1] > 0,
            "crop_size must be two positive numbers, not %s", Text(size).c_str());
    node.SetShape(0, {count, size[0], size[1], image.dim(3)});
  }

  void Run(const Node &node) override {
    const Tensor image = node.in(0), crops = node.out(0);
    for (int64_t box = 0; box < crops.dim(0); ++box) {
      const int source = node.in(2).Int(box);
      REQUIRE(source >= 0 && source < image.dim(0), "box_ind has %d, and the batch has %d images",
              source, static_cast<int>(image.dim(0)));
      for (int i = 0; i < 4; ++i)
        REQUIRE(std::isfinite(node.in(1).data<float>()[4 * box + i]), "boxes must be finite");
    }
    if (!crops.count()) return;
    const float *floats = image.dtype() == NNPKG_UINT8 ? nullptr : Floats(image);
    columns_.resize(node.threads() * crops.dim(2));
    const size_t grain = kGrain / (crops.count() / crops.dim(0)) + 1;
    node.ParallelFor(crops.dim(0), grain, [&](size_t begin, size_t end, int thread) {
      Tap *columns = &columns_[thread * crops.dim(2)];
      for (size_t box = begin; box < end; ++box)
        floats ? Crop(node, floats, box, columns) : Crop(node, image.data<uint8_t>(), box, columns);
    });
  }

 private:
  static constexpr size_t kGrain = 1 << 15;

  // The offsets of the two neighbours on one axis, and the share of the second.
  struct Tap {
    size_t low, high;
    float share;
    bool inside;
  };

  Tap Locate(float from, float to, int64_t at, int64_t count, int64_t size, size_t stride) const {
    const float last = size - 1;
    float place = .5 * (from + to) * (size - 1);
    if (count > 1) {
      // Rounding decides whether a box's edge is inside, so no multiplication may be fused.
      const volatile float start = from * last, way = at * ((to - from) * last / (count - 1));
      place = start + way;
    }
    if (!(place >= 0 && place <= last)) return {};
    if (nearest_) place = std::round(place);
    const int64_t low = std::min<int64_t>(place, size - 1);
    const int64_t high = std::min<int64_t>(low + (place > low), size - 1);
    return {static_cast<size_t>(low) * stride, static_cast<size_t>(high) * stride, place - low,
            true};
  }

  template <typename T>
  void Crop(const Node &node, const T *pixels, size_t box, Tap *columns) const {
    const Tensor image = node.in(0), crops = node.out(0);
    const size_t height = crops.dim(1), width = crops.dim(2), depth = crops.dim(3);
    const size_t stride = image.dim(2) * depth;
    const float *corners = node.in(1).data<float>() + 4 * box;
    pixels += node.in(2).Int(box) * image.dim(1) * stride;
    for (size_t x = 0; x < width; ++x)
      columns[x] = Locate(corners[1], corners[3], x, width, image.dim(2), depth);
    float *out = crops.data<float>() + box * height * width * depth;
    for (size_t y = 0; y < height; ++y, out += width * depth) {
      const Tap row = Locate(corners[0], corners[2], y, height, image.dim(1), stride);
      if (!row.inside) {
        std::fill_n(out, width * depth, outside_);
      } else if (depth == 3) {
        Row(pixels, row, columns, width, std::integral_constant<size_t, 3>(), out);
      } else {
        ops::Vectorised([&] { Row(pixels, row, columns, width, depth, out); });
      }
    }
  }

  template <typename T, typename Depth>
  void Row(const T *pixels, Tap row, const Tap *columns, size_t width, Depth depth,
           float *__restrict out) const {
    const T *upper = pixels + row.low, *lower = pixels + row.high;
    for (size_t x = 0; x < width; ++x, out += depth) {
      const Tap column = columns[x];
      const T *a = upper + column.low, *b = upper + column.high;
      const T *c = lower + column.low, *d = lower + column.high;
      if (!column.inside) {
        std::fill_n(out, size_t{depth}, outside_);
      } else if (nearest_) {
        std::copy_n(a, size_t{depth}, out);
      } else {
        for (size_t i = 0; i < depth; ++i) {
          const float top = a[i] + (b[i] - a[i]) * column.share;
          const float bottom = c[i] + (d[i] - c[i]) * column.share;
          out[i] = top + (bottom - top) * row.share;
        }
      }
    }
  }

  const float *Floats(const Tensor &image) {
    if (image.dtype() == NNPKG_FLOAT32) return image.data<float>();
    widened_.resize(image.count());
    for (int64_t i = 0; i < image.count(); ++i) widened_[i] = Element(image, i);
    return widened_.data();
  }

  static float Element(const Tensor &image, int64_t at) {
    switch (image.dtype()) {
      case NNPKG_FLOAT16:
        return images::FromHalf(image.data<uint16_t>()[at]);
      case NNPKG_FLOAT64:
        return image.data<double>()[at];
      case NNPKG_INT8:
        return image.data<int8_t>()[at];
      case NNPKG_INT16:
        return image.data<int16_t>()[at];
      case NNPKG_UINT16:
        return image.data<uint16_t>()[at];
      default:
        return image.Int(at);
    }
  }

  const bool nearest_;
  const float outside_;
  std::vector<Tap> columns_;
  std::vector<float> widened_;
};

// Serves images and volumes: an image is a volume of one plane.
class Patches : public Op {
 public:
  Patches(const Node &node, int rank) : Op(node), rank_(rank) {
    const std::string padding = node.String("padding");
    REQUIRE((same_ = padding == "SAME") || padding == "VALID", "padding must be SAME or VALID");
    Read(node, "ksizes", &Axis::window);
    Read(node, "strides", &Axis::stride);
    if (rank == 4) Read(node, "rates", &Axis::rate);
  }

  void Plan(const Node &node) override {
    const Tensor input = node.in(0).OfRank(rank_, "the input");
    node.RequireDtype(node.out(0), input);
    Shape shape = input.shape();
    for (int at = 1; at < rank_ - 1; ++at) {
      Axis &axis = axes_[at + 4 - rank_];
      const int64_t span = (axis.window - 1) * axis.rate + 1;
      axis.size = shape[at];
      axis.count = shape[at] = (axis.size + axis.stride - (same_ ? 1 : span)) / axis.stride;
      REQUIRE(axis.count >= 0, "the patches are larger than the input, of the shape %s",
              Text(input.shape()).c_str());
      axis.padding = same_ ? ((axis.count - 1) * axis.stride + span - axis.size) / 2 : 0;
      // If the patches leave some of the input over, TensorFlow centres them only in volumes.
      if (rank_ == 4) axis.padding = std::max<int64_t>(axis.padding, 0);
      shape.back() = Count({shape.back(), axis.window});
    }
    node.SetShape(0, shape);
  }

  void Run(const Node &node) override {
    const Tensor input = node.in(0), output = node.out(0);
    if (!output.count()) return;
    const size_t pixel = input.dim(-1) * ItemSize(input.dtype());
    const size_t lines = input.dim(0) * axes_[0].count * axes_[1].count;
    const size_t bytes = output.bytes() / lines;
    node.ParallelFor(lines, kGrain / bytes + 1, [&](size_t begin, size_t end, int) {
      for (size_t line = begin; line < end; ++line)
        Line(input.data<char>(), line, pixel, output.data<char>() + line * bytes);
    });
  }

 private:
  static constexpr size_t kGrain = 1 << 17;

  struct Axis {
    int64_t window = 1, stride = 1, rate = 1, size = 1, count = 1, padding = 0;

    int64_t Place(int64_t patch, int64_t tap) const {
      return patch * stride + tap * rate - padding;
    }
    bool Has(int64_t place) const { return place >= 0 && place < size; }
  };

  void Read(const Node &node, const char *name, int64_t Axis::*field) {
    const Shape values = node.Ints(name);
    auto fits = [](int64_t value) { return value > 0 && value <= kMaxElements; };
    REQUIRE(static_cast<int>(values.size()) == rank_ && values[0] == 1 && values.back() == 1 &&
                std::all_of(values.begin(), values.end(), fits),
            "%s must be %d positive numbers with 1 at both ends, not %s", name, rank_,
            Text(values).c_str());
    for (int at = 1; at < rank_ - 1; ++at) axes_[at + 4 - rank_].*field = values[at];
  }

  // Writes one row of patches.
  void Line(const char *input, int64_t line, size_t pixel, char *out) const {
    const auto [planes, rows, columns] = axes_;
    const int64_t image = line / rows.count / planes.count;
    const size_t run = columns.window * pixel, patch = planes.window * rows.window * run;
    for (int64_t i = 0; i < planes.window; ++i)
      for (int64_t j = 0; j < rows.window; ++j, out += run) {
        const int64_t z = planes.Place(line / rows.count % planes.count, i);
        const int64_t y = rows.Place(line % rows.count, j);
        if (!planes.Has(z) || !rows.Has(y)) {
          for (int64_t x = 0; x < columns.count; ++x) std::memset(out + x * patch, 0, run);
          continue;
        }
        const char *row =
            input + ((image * planes.size + z) * rows.size + y) * columns.size * pixel;
        for (int64_t x = 0; x < columns.count; ++x) Copy(row, columns, x, pixel, out + x * patch);
      }
  }

  static void Copy(const char *row, const Axis &columns, int64_t patch, size_t pixel, char *out) {
    const int64_t first = columns.Place(patch, 0);
    if (columns.rate == 1 && first >= 0 && first + columns.window <= columns.size) {
      std::memcpy(out, row + first * pixel, columns.window * pixel);
      return;
    }
    for (int64_t tap = 0; tap < columns.window; ++tap, out += pixel) {
      const int64_t x = columns.Place(patch, tap);
      columns.Has(x) ? std::memcpy(out, row + x * pixel, pixel) : std::memset(out, 0, pixel);
    }
  }

  const int rank_;
  bool same_;
  Axis axes_[3];
};

template <int kRank>
struct PatchesOf : Patches {
  explicit PatchesOf(const Node &node) : Patches(node, kRank) {}
};

}  // namespace

NNPKG_LIBRARY(
    TF_OP("CropAndResize",
          "(float16|float32|float64|int8|int16|int32|int64|uint8|uint16 image, float32 boxes, "
          "int32 box_ind, int32 crop_size) -> (float32)",
          CropAndResize),
    TF_OP("ExtractImagePatches", "(" TF_NUMBER "|bool images) -> (any)", PatchesOf<4>),
    TF_OP("ExtractVolumePatches", "(" TF_REAL " volumes) -> (any)", PatchesOf<5>));
