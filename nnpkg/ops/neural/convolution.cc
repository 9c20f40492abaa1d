// Convolution in two and three dimensions, grouped and depthwise, and its gradients.
#include "convolving.h"

namespace {

using namespace neural;

enum Form {
  kFlat,       // Conv2D
  kDepthwise,  // Its filter is [height, width, channels, outputs for each channel].
  kSolid,      // Conv3D
  kAnyRank,    // Conv, which may have several batch dimensions.
};

class Convolution : public tf::Op {
 public:
  Convolution(const Node &node, Form form, Part wanted) : Op(node), form_(form), wanted_(wanted) {}

  // A gradient op gets the sizes of what it is to find.
  bool ShapesRead(const Node &, int input) const override { return input == wanted_; }

  RARELY void Plan(const Node &node) override {
    for (int i = 0; i < node.num_inputs(); ++i)
      if (i != wanted_) node.RequireDtype(node.in(i), node.out(0));
    const Shape filter = ShapeOf(node, kFilter);
    const size_t spatial = form_ == kSolid || (form_ == kAnyRank && filter.size() == 5) ? 3 : 2;
    REQUIRE(filter.size() == spatial + 2, "the filter must have %zu dimensions, not %s",
            spatial + 2, tf::Text(filter).c_str());
    REQUIRE(
        tf::Count(filter) || (wanted_ != kOutput && tf::Count({filter.begin(), filter.end() - 1})),
        "the filter must not be empty, and has the shape %s", tf::Text(filter).c_str());
    const Shape input = InputShape(node, filter);
    const int64_t batch_axes = form_ == kAnyRank ? node.Int("batch_dims") : 1;
    REQUIRE(batch_axes >= 0 && batch_axes < INT8_MAX, "batch_dims is out of range");
    Window &window = sizes_.window = Window(node, input, spatial, batch_axes);
    window.Slide(node, filter, node.Ints("strides"));
    PlanGroups(node, filter[spatial], filter[spatial + 1]);
    const Shape output = window.OutputShape(sizes_.outputs);
    if (wanted_ != kOutput) RequireShape(node.in(kOutput), output, "out_backprop");
    node.SetShape(0, wanted_ == kOutput ? output : wanted_ == kInput ? input : filter);
  }

  void Run(const Node &node) override {
    InItsType(node, [&](auto zero) {
      using T = decltype(zero);
      auto axis = [&](int part) {
        return part == kFilter ? kChannelsLast : sizes_.window.channel_axis;
      };
      const int first = wanted_ == kInput ? kFilter : kInput,
                second = wanted_ == kOutput ? kFilter : kOutput;
      const StagedInput<T> a(node.in(first), axis(first)), b(node.in(second), axis(second));
      const Staged<T> result(node.out(0), axis(wanted_));
      const T *parts[3] = {};
      parts[first] = a.data();
      parts[second] = b.data();
      const bool is_empty = !node.in(first).count() || !node.in(second).count();
      if (is_empty || wanted_ != kOutput) result.Zeroed();
      if (!is_empty)
        Convolve<T>(node, sizes_, wanted_,
                    {parts[kInput], parts[kFilter], parts[kOutput], result.data()});
      result.Finish();
    });
  }

 private:
  Shape ShapeOf(const Node &node, Part part) const {
    return ShapesRead(node, part) ? node.in(part).OfRank(1, "the sizes").Ints()
                                  : node.in(part).shape();
  }

  RARELY Shape InputShape(const Node &node, const Shape &filter) const {
    Shape input = ShapeOf(node, kInput);
    if (form_ == kFlat && wanted_ == kInput && input.size() == 2) {  // Just the height and width.
      input.insert(ChannelsFirst(node) ? input.begin() : input.end(), filter[2]);
      input.insert(input.begin(), node.in(kOutput).OfRank(4, "out_backprop").dim(0));
    }
    return input;
  }

  void PlanGroups(const Node &node, int64_t inputs, int64_t outputs) {
    const int64_t channels = sizes_.window.channels, groups = sizes_.groups = channels / inputs;
    const int64_t stated = form_ == kAnyRank     ? node.Int("groups")
                           : form_ == kDepthwise ? 1
                                                 : groups;
    REQUIRE(groups > 0 && channels % inputs == 0 && outputs % groups == 0 && groups == stated,
            "a filter from %lld to %lld channels does not fit an input with %lld",
            static_cast<long long>(inputs), static_cast<long long>(outputs),
            static_cast<long long>(channels));
    if (form_ == kDepthwise) sizes_.groups = channels;
    sizes_.outputs = form_ == kDepthwise ? channels * outputs : outputs;
  }

  Form form_;
  Part wanted_;
  Sizes sizes_{};
};

template <Form kForm, Part kWanted = kOutput>
using Conv = With<Convolution, kForm, kWanted>;

}  // namespace

#define OR_INT TF_FLOAT "|int32"
#define FORWARD(dtypes) "(" dtypes " input, " dtypes " filter) -> (any)"
#define TO_INPUT(sizes, dtypes) "(" sizes ", " dtypes " filter, " dtypes " out_backprop) -> (any)"
#define TO_FILTER "(" TF_FLOAT " input, int32 filter_sizes, " TF_FLOAT " out_backprop) -> (any)"

NNPKG_LIBRARY(TF_OP("Conv", FORWARD(OR_INT), Conv<kAnyRank>),
              TF_OP("Conv2D", FORWARD(OR_INT), Conv<kFlat>),
              TF_OP("Conv2DBackpropInput", TO_INPUT("int32 input_sizes", OR_INT),
                    Conv<kFlat, kInput>),
              TF_OP("Conv2DBackpropFilter", TO_FILTER, Conv<kFlat, kFilter>),
              TF_OP("Conv3D", FORWARD(TF_FLOAT), Conv<kSolid>),
              TF_OP("Conv3DBackpropInputV2", TO_INPUT(TF_INDEX " input_sizes", TF_FLOAT),
                    Conv<kSolid, kInput>),
              TF_OP("Conv3DBackpropFilterV2", TO_FILTER, Conv<kSolid, kFilter>),
              TF_OP("DepthwiseConv2dNative", FORWARD(TF_FLOAT), Conv<kDepthwise>),
              TF_OP("DepthwiseConv2dNativeBackpropInput", TO_INPUT("int32 input_sizes", TF_FLOAT),
                    Conv<kDepthwise, kInput>),
              TF_OP("DepthwiseConv2dNativeBackpropFilter", TO_FILTER, Conv<kDepthwise, kFilter>));
