// The elements of numeric and string tensors alike, as items of one size that can be moved about.
#pragma once

#include "strided_copy.h"

#define TF_VALUE TF_NUMBER "|bool|string"

namespace tf {

inline size_t SizeOfItem(const Tensor &tensor) {
  const size_t size =
      tensor.dtype() == NNPKG_STRING ? sizeof(nnpkg_string) : ItemSize(tensor.dtype());
  REQUIRE(size, "it takes only numbers, booleans and strings");
  return size;
}

// An input's items. Those of a string tensor point into it.
class Source {
 public:
  __attribute__((noinline)) explicit Source(const Tensor &tensor) : data_(tensor.data<char>()) {
    if (tensor.dtype() != NNPKG_STRING) return;
    strings_.resize(tensor.count());
    for (size_t i = 0; i < strings_.size(); ++i) strings_[i] = nnpkg_string_at(tensor.get(), i);
    data_ = reinterpret_cast<const char *>(strings_.data());
  }
  const char *data() const { return data_; }

 private:
  const char *data_;
  std::vector<nnpkg_string> strings_;
};

// The base of the ops whose one output is made of their inputs' items, and zeros.
class Move : public Op {
 public:
  using Op::Op;

  void Plan(const Node &node) final {
    node.RequireDtype(node.out(0), node.in(0));
    size_ = SizeOfItem(node.out(0));
    shape_ = Arrange(node);
    node.SetShape(0, shape_);
  }

  void Run(const Node &node) final {
    const Tensor out = node.out(0);
    if (out.dtype() != NNPKG_STRING) return Write(node, out.data<char>());
    node.SetShape(0, shape_);
    std::vector<nnpkg_string> strings(out.count());
    Write(node, reinterpret_cast<char *>(strings.data()));
    for (nnpkg_string &text : strings)
      if (!text.data) text.data = "";
    Check(nnpkg_set_strings(node.get(), 0, strings.data()));
  }

 protected:
  // Checks the inputs' shapes, and returns the output's.
  virtual Shape Arrange(const Node &) = 0;
  virtual void Write(const Node &, char *to) = 0;

  int64_t size_ = 0;  // Of an item, in bytes.
  Shape shape_;
};

// The values of a tensor of indices, of any of the dtypes that they come in.
__attribute__((noinline)) inline Shape Indices(const Tensor &tensor) {
  auto widened = [&](auto *first) { return Shape(first, first + tensor.count()); };
  if (tensor.dtype() == NNPKG_INT16) return widened(tensor.data<int16_t>());
  if (tensor.dtype() == NNPKG_UINT16) return widened(tensor.data<uint16_t>());
  if (tensor.dtype() == NNPKG_INT32) return widened(tensor.data<int32_t>());
  REQUIRE(tensor.dtype() == NNPKG_INT64, "an index or axis must be int32 or int64");
  return widened(tensor.data<int64_t>());
}

// A negative axis counts from the end.
inline int Axis(int64_t axis, int rank) {
  REQUIRE(axis >= -rank && axis < rank, "there is no axis %lld among %d dimensions",
          static_cast<long long>(axis), rank);
  return axis < 0 ? axis + rank : axis;
}

// The product of some sizes of a tensor. It is right only if the tensor is not empty.
inline int64_t Product(const Shape &shape, size_t begin, size_t end) {
  int64_t product = 1;
  for (size_t i = begin; i < end; ++i) product = std::min(product * shape[i], kMaxElements);
  return product;
}

}  // namespace tf
