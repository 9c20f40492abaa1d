// What pooling and its gradients share.
#pragma once

#include "window.h"

namespace neural {

class Pooling : public tf::Op {
 public:
  // The V2 ops have two inputs after their `operands`: the window's size and the strides.
  Pooling(const Node &node, int spatial, int operands)
      : Op(node), spatial_(spatial), operands_(operands) {}

  bool ShapesRead(const Node &, int input) const override { return input >= operands_; }

 protected:
  RARELY Shape List(const Node &node, const char *name, int position) const {
    if (node.num_inputs() == operands_) return node.Ints(name);
    return node.in(operands_ + position).OfRank(1, name).Ints();
  }

  // Returns the shape of the pooled tensor.
  RARELY Shape PlanWindow(const Node &node, const Shape &input) {
    window_ = Window(node, input, spatial_);
    REQUIRE(node.Ints("dilations").empty(), "pooling has no dilations");
    window_.Slide(node, window_.Spatial(List(node, "ksize", 0), "ksize"), List(node, "strides", 1));
    for (const Axis &axis : {window_.depth, window_.height, window_.width})
      REQUIRE(std::max(axis.before, axis.after) < axis.filter && (axis.size || !axis.out),
              "a window would hold only padding");
    return window_.OutputShape(window_.channels);
  }

  Window window_;

 private:
  int spatial_, operands_;
};

}  // namespace neural
