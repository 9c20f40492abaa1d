// Between tensors and a list's elements.
#pragma once

#include "list.h"

namespace tf {

constexpr char kListKind[] = "nnpkg.TensorList";

inline const List &ListIn(const Tensor &tensor) {
  const void *value = nnpkg_object_value(tensor.get(), kListKind);
  REQUIRE(value, "its variant input holds no list");
  return *static_cast<const List *>(value);
}

inline void Give(const Node &node, List list) {
  auto destroy = [](void *value) { delete static_cast<List *>(value); };
  Check(nnpkg_new_object(node.get(), 0, kListKind, new List(std::move(list)), destroy));
}

inline List AsVector(List list, bool is_vector = true) {
  list.is_vector = is_vector;
  return list;
}

inline PartialShape ShapeIn(const Tensor &tensor) {
  REQUIRE(tensor.rank() == 1 || (!tensor.rank() && tensor.Int(0) == -1),
          "element_shape must be a vector, or -1 for an unknown rank");
  if (!tensor.rank()) return std::nullopt;
  Shape shape = tensor.Ints();
  for (int64_t size : shape)
    REQUIRE(size >= -1 && size <= kMaxElements, "no element has the shape %s", Text(shape).c_str());
  return shape;
}

inline bool IsKnown(const PartialShape &shape) {
  return shape && !std::count(shape->begin(), shape->end(), -1);
}

inline void RequireFit(const PartialShape &shape, const Shape &other) {
  auto fits = [](int64_t a, int64_t b) { return a == b || a < 0 || b < 0; };
  REQUIRE(!shape || std::equal(shape->begin(), shape->end(), other.begin(), other.end(), fits),
          "the element shapes %s and %s do not agree", Text(*shape).c_str(), Text(other).c_str());
}

// Fills in the unknown parts of `shape`.
inline void Merge(PartialShape &shape, const Shape &other) {
  RequireFit(shape, other);
  if (!shape) shape = other;
  for (size_t i = 0; i < other.size(); ++i) (*shape)[i] = std::max((*shape)[i], other[i]);
}

// What the list and the node that reads it know of the elements' shape.
inline PartialShape Merged(const List &list, const Tensor &given) {
  PartialShape shape = ShapeIn(given);
  if (list.element_shape) Merge(shape, *list.element_shape);
  return shape;
}

inline const Shape &Known(const PartialShape &shape) {
  REQUIRE(IsKnown(shape), "no element is set, and the list's element shape is not fully known");
  return *shape;
}

// The part of a tensor that begins at its item `start`.
inline ElementRef Cut(const Tensor &tensor, Shape shape, int64_t start = 0) {
  auto element = std::make_shared<Element>();
  const int64_t count = Count(shape);
  element->dtype = tensor.dtype();
  element->shape = std::move(shape);
  if (const size_t size = ItemSize(tensor.dtype())) {
    const char *first = tensor.data<char>() + start * size;
    element->bytes.assign(first, first + count * size);
  } else if (tensor.dtype() == NNPKG_STRING) {
    for (int64_t i = 0; i < count; ++i) {
      const nnpkg_string text = nnpkg_string_at(tensor.get(), start + i);
      element->strings.emplace_back(text.data, text.size);
    }
  } else {
    auto *object = tensor.dtype() == NNPKG_VARIANT ? tensor.data<nnpkg_object>() : nullptr;
    REQUIRE(object, "a list holds numbers, strings or variants");
    object->retain(object);
    element->object.reset(object, object->release);
  }
  return element;
}

// Fills an output with elements, one after another.
class Writer {
 public:
  Writer(const Node &node, int output, const Shape &shape)
      : node_(node), output_(output), tensor_(node.out(output)) {
    REQUIRE(ItemSize(tensor_.dtype()) || tensor_.dtype() == NNPKG_STRING,
            "it cannot join elements that are variants");
    node.SetShape(output, shape);
  }

  // One that was never set stands for `count` zeros.
  void Add(const ElementRef &element, int64_t count) {
    REQUIRE(!element || element->dtype == tensor_.dtype(), "the list holds another dtype");
    REQUIRE(count <= tensor_.count() - written_, "the elements' shapes do not agree");
    if (const size_t size = ItemSize(tensor_.dtype())) {
      char *target = tensor_.data<char>() + written_ * size;
      if (element)
        std::copy(element->bytes.begin(), element->bytes.end(), target);
      else
        std::fill_n(target, count * size, 0);
    } else {
      for (int64_t i = 0; i < count; ++i) {
        const std::string_view text = element ? std::string_view(element->strings[i]) : "";
        strings_.push_back({text.data(), text.size()});
      }
    }
    written_ += count;
  }

  void Finish() {
    if (tensor_.dtype() == NNPKG_STRING)
      Check(nnpkg_set_strings(node_.get(), output_, strings_.data()));
  }

 private:
  Node node_;
  int output_;
  Tensor tensor_;
  int64_t written_ = 0;
  std::vector<nnpkg_string> strings_;
};

}  // namespace tf
