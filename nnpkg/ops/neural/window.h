// The geometry of a window that slides over images, for convolution and pooling.
#pragma once

#include "op.h"

namespace neural {

// The part of a window that is inside the image, along one axis.
struct Span {
  int64_t first, count;  // Of the filter's cells.
  int64_t at;            // Where the first of them is in the image.
};

struct Axis {
  int64_t size = 1, filter = 1, stride = 1, dilation = 1;
  int64_t before = 0, after = 0;  // The padding.
  int64_t out = 1;

  Span Clip(int64_t position) const {
    const int64_t start = position * stride - before;
    int64_t first = std::max<int64_t>(0, -start), end = std::max<int64_t>(0, size - start);
    if (dilation > 1) {
      first = (first + dilation - 1) / dilation;
      end = (end + dilation - 1) / dilation;
    }
    const int64_t count = std::min(end, filter) - first;
    return count > 0 ? Span{first, count, start + first * dilation} : Span{0, 0, 0};
  }
};

// The window of one pixel of the output.
struct Place {
  int64_t image;
  Span depth, height, width;

  int64_t cells() const { return depth.count * height.count * width.count; }
};

// It always has three axes: a flat image has a depth of 1. Pixels are numbered through the whole
// batch, as if the channels came last. Count them only once the tensors are known not to be empty.
class Window {
 public:
  Axis depth, height, width;
  int64_t batch = 0, channels = 0;
  int channel_axis = kChannelsLast;

  Window() = default;

  // Reads the node's data_format. `spatial` is 2 or 3.
  RARELY Window(const Node &node, const Shape &input, int spatial, int batch_axes = 1)
      : spatial_(spatial) {
    const size_t rank = batch_axes + spatial + 1;
    REQUIRE(input.size() == rank, "the input must have %zu dimensions, not %s", rank,
            tf::Text(input).c_str());
    tf::Count(input);
    channel_axis = ChannelsFirst(node) ? batch_axes : kChannelsLast;
    batch_shape_.assign(input.begin(), input.begin() + batch_axes);
    batch = tf::Count(batch_shape_);
    channels = input[channels_first() ? batch_axes : rank - 1];
    for (int i = 0; i < spatial; ++i) axis(i).size = input[batch_axes + channels_first() + i];
  }

  bool channels_first() const { return channel_axis != kChannelsLast; }
  int64_t cells() const { return depth.filter * height.filter * width.filter; }
  int64_t pixels_in() const { return depth.size * height.size * width.size; }
  int64_t pixels_out() const { return depth.out * height.out * width.out; }

  // Takes a list such as the strides, and leaves out its 1 for the batch and for the channels.
  RARELY Shape Spatial(const Shape &list, const char *name) const {
    REQUIRE(list.size() == spatial_ + 2u, "%s must have %d values, not %s", name, spatial_ + 2,
            tf::Text(list).c_str());
    REQUIRE(list[0] == 1 && list[channels_first() ? 1 : spatial_ + 1] == 1,
            "%s is %s, and must be 1 for the batch and the channels", name, tf::Text(list).c_str());
    for (int64_t value : list)
      REQUIRE(value > 0 && value <= INT32_MAX, "%s must be positive 32-bit numbers, not %s", name,
              tf::Text(list).c_str());
    const auto first = list.begin() + 1 + channels_first();
    return {first, first + spatial_};
  }

  // Reads the node's dilations and padding, and finds the output's size. `filter` starts with
  // the spatial sizes.
  RARELY void Slide(const Node &node, const Shape &filter, const Shape &all_strides) {
    const Shape strides = Spatial(all_strides, "strides"), given = node.Ints("dilations");
    const Shape dilations = given.empty() ? Shape(spatial_, 1) : Spatial(given, "dilations");
    const std::string padding = node.String("padding");
    const Shape pads = ExplicitPaddings(node, padding);
    for (int i = 0; i < spatial_; ++i) {
      Axis &each = axis(i);
      each = {each.size, filter[i], strides[i], dilations[i], pads[2 * i], pads[2 * i + 1]};
      const int64_t reach = (each.filter - 1) * each.dilation + 1;
      if (padding == "SAME") {
        each.out = (each.size + each.stride - 1) / each.stride;
        const int64_t needed = (each.out - 1) * each.stride + reach - each.size;
        each.before = std::max<int64_t>(0, needed) / 2;
        each.after = std::max<int64_t>(0, needed) - each.before;
      } else {
        each.out = (each.size + each.before + each.after - reach + each.stride) / each.stride;
        REQUIRE(each.out >= 0, "a window of %lld is larger than the input's size of %lld",
                static_cast<long long>(reach), static_cast<long long>(each.size));
      }
    }
  }

  RARELY Shape OutputShape(int64_t output_channels) const {
    Shape shape = batch_shape_;
    if (spatial_ == 3) shape.push_back(depth.out);
    shape.push_back(height.out);
    shape.push_back(width.out);
    shape.insert(channels_first() ? shape.begin() + channel_axis : shape.end(), output_channels);
    return shape;
  }

  // The place of a row of the output, but for its `width`.
  Place Row(uint32_t row) const {
    const uint32_t rows = height.out, planes = depth.out, plane = row / rows;
    return {plane / planes, depth.Clip(plane % planes), height.Clip(row % rows), {}};
  }

  // Calls body(pixel, place) for a range of the output's pixels.
  template <typename Body>
  void ForPlaces(int64_t begin, int64_t end, Body body) const {
    if (begin == end) return;
    int64_t row = begin / width.out, column = begin % width.out;
    for (int64_t pixel = begin; pixel < end; ++row, column = 0)
      for (Place place = Row(row); column < width.out && pixel < end; ++column, ++pixel) {
        place.width = width.Clip(column);
        body(pixel, place);
      }
  }

  // Calls body(cell of the filter, pixel of the input) with the start of each row of a window.
  template <typename Body>
  void ForRows(const Place &place, Body body) const {
    for (int64_t a = 0; a < place.depth.count; ++a) {
      const int64_t plane = place.image * depth.size + place.depth.at + a * depth.dilation;
      for (int64_t b = 0; b < place.height.count; ++b) {
        const int64_t filter_row = (place.depth.first + a) * height.filter + place.height.first + b;
        const int64_t row = plane * height.size + place.height.at + b * height.dilation;
        body(filter_row * width.filter + place.width.first, row * width.size + place.width.at);
      }
    }
  }

  // Likewise for each cell of a window that is inside the image, in order.
  template <typename Body>
  void ForCells(const Place &place, Body body) const {
    ForRows(place, [&](int64_t cell, int64_t pixel) {
      for (int64_t e = 0; e < place.width.count; ++e) body(cell + e, pixel + e * width.dilation);
    });
  }

 private:
  Axis &axis(int i) { return i == spatial_ - 1 ? width : i == spatial_ - 2 ? height : depth; }

  // Before and after each spatial axis. Zeros unless the padding is EXPLICIT.
  RARELY Shape ExplicitPaddings(const Node &node, const std::string &padding) const {
    const Shape all = node.Ints("explicit_paddings");
    if (padding != "EXPLICIT") {
      REQUIRE(padding == "SAME" || padding == "VALID",
              "padding is '%s', not SAME, VALID or EXPLICIT", padding.c_str());
      REQUIRE(all.empty(), "explicit_paddings must be empty unless the padding is EXPLICIT");
      return Shape(2 * spatial_, 0);
    }
    const int count = 2 * (spatial_ + 2), first = channels_first() ? 4 : 2;
    REQUIRE(all.size() == size_t(count), "explicit_paddings must have %d values", count);
    for (int i = 0; i < count; ++i)
      REQUIRE(all[i] >= 0 && all[i] <= (i >= first && i < first + 2 * spatial_ ? INT32_MAX : 0),
              "explicit_paddings is %s: none may be negative, or pad the batch or the channels",
              tf::Text(all).c_str());
    return {all.begin() + first, all.begin() + first + 2 * spatial_};
  }

  int spatial_ = 0;
  Shape batch_shape_;
};

}  // namespace neural
