// What the native ops of this family share.
#pragma once

#include "staging.h"

namespace neural {

using tf::Node;
using tf::Shape;

// The least work, in elements, that is worth another thread.
constexpr int64_t kGrain = 1 << 15;

template <typename Body, typename... Arguments>
RARELY void Untuned(Body body, Arguments... arguments) {
  body(arguments...);
}

// Calls body(0.f) or body(0.), by the type that the node computes in, unless its result is empty.
template <typename Body>
void InItsType(const Node &node, Body body) {
  if (node.out(0).count()) InFloat(node.out(0)) ? body(0.f) : Untuned(body, 0.);
}

// Only float is worth vectorising.
template <typename T, typename Body>
void Tuned(Body body) {
  if constexpr (std::is_same_v<T, float>)
    ops::Vectorised(body);
  else
    Untuned(body);
}

using ops::At;
inline double &At(double *, const double *address) { return *const_cast<double *>(address); }

// As ops::ForLanes, but doubles come one by one.
template <typename T, typename Body>
void ForChannels(int64_t count, Body body) {
  int64_t c = 0;
  if constexpr (std::is_same_v<T, float>)
    for (; c + int64_t{ops::kLanes} <= count; c += ops::kLanes)
      body(static_cast<ops::Lanes *>(nullptr), c);
  for (; c < count; ++c) body(static_cast<T *>(nullptr), c);
}

RARELY inline void RequireShape(const tf::Tensor &tensor, const Shape &shape, const char *name) {
  REQUIRE(tensor.shape() == shape, "%s must have the shape %s, not %s", name,
          tf::Text(shape).c_str(), tf::Text(tensor.shape()).c_str());
}

// Gives an op's constructor more arguments, so that one class serves several ops.
template <typename Base, auto... kArguments>
struct With : Base {
  explicit With(const tf::Node &node) : Base(node, kArguments...) {}
};

}  // namespace neural
