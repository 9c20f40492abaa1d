// TensorFlow's lists, in which a converted loop collects its results.
#include "elements.h"

namespace tf {
namespace {

struct ListOp : Op {
  using Op::Op;
  bool ShapesInRun(const Node &) const override { return true; }
};

int64_t IndexIn(const List &list, int64_t index) {
  REQUIRE(index >= 0 && index < list.size(), "there is no element %lld in a list of %lld",
          static_cast<long long>(index), static_cast<long long>(list.size()));
  return index;
}

Shape Rest(const Shape &shape) {
  REQUIRE(!shape.empty(), "it needs at least one dimension, and got a scalar");
  return {shape.begin() + 1, shape.end()};
}

Shape WithFirst(int64_t size, Shape shape) {
  shape.insert(shape.begin(), size);
  return shape;
}

List EmptyList(const Tensor &element_shape) {
  List list;
  list.element_shape = ShapeIn(element_shape);
  return list;
}

void Put(List &list, int64_t index, const Tensor &item) {
  Shape shape = item.shape();
  RequireFit(list.element_shape, shape);
  list.Set(index, Cut(item, std::move(shape)));
}

// Sets element `indices[i]` to row i, or element i if there are no indices.
void PutRows(List &list, const Tensor &rows, const Tensor *indices) {
  REQUIRE(rows.dtype() != NNPKG_VARIANT, "it cannot split a tensor of variants");
  const Shape shape = Rest(rows.shape());
  REQUIRE(!indices || indices->OfRank(1, "indices").count() == rows.dim(0),
          "it needs one index for each row");
  RequireFit(list.element_shape, shape);
  const int64_t count = Count(shape);
  // Empty rows are all alike, and their number is bounded by no memory.
  REQUIRE(count || rows.dim(0) <= 1 << 24, "it has too many empty rows");
  for (int64_t row = 0; row < rows.dim(0); ++row) {
    const int64_t index = indices ? indices->Int(row) : row;
    REQUIRE(index >= 0, "the index %lld is negative", static_cast<long long>(index));
    if (index >= list.size()) list.Resize(index + 1);
    list.Set(index, Cut(rows, shape, row * count));
  }
}

void WriteElement(const Node &node, int output, const ElementRef &element, const Shape &shape) {
  if (element && element->object)
    return Check(nnpkg_set_object(node.get(), output, element->object.get()));
  Writer writer(node, output, shape);
  writer.Add(element, Count(shape));
  writer.Finish();
}

template <typename IndexAt>
void StackElements(const Node &node, const List &list, PartialShape shape, int64_t length,
                   IndexAt index_at) {
  for (int64_t i = 0; i < length && !IsKnown(shape); ++i)
    if (const ElementRef element = list.Get(index_at(i))) Merge(shape, element->shape);
  const int64_t count = Count(Known(shape));
  Writer writer(node, 0, WithFirst(length, *shape));
  for (int64_t i = 0; i < length && count; ++i) {
    const ElementRef element = list.Get(index_at(i));
    if (element) RequireFit(shape, element->shape);
    writer.Add(element, count);
  }
  writer.Finish();
}

struct Reserve : Op {
  using Op::Op;
  void Run(const Node &node) override {
    List list = EmptyList(node.in(0));
    list.Resize(node.in(1).Scalar("num_elements").Int(0));
    Give(node, std::move(list));
  }
};

struct Empty : Op {
  using Op::Op;
  void Run(const Node &node) override {
    List list = EmptyList(node.in(0));
    list.capacity = node.in(1).Scalar("max_num_elements").Int(0);
    Give(node, std::move(list));
  }
};

struct FromTensor : Op {
  using Op::Op;
  void Run(const Node &node) override {
    if (node.in(0).dtype() == NNPKG_VARIANT) return Give(node, AsVector(ListIn(node.in(0)), false));
    List list = EmptyList(node.in(1));
    PutRows(list, node.in(0), nullptr);
    Give(node, std::move(list));
  }
};

struct Scatter : Op {
  using Op::Op;
  void Run(const Node &node) override {
    List list = EmptyList(node.in(2));
    const int64_t size = node.num_inputs() > 3 ? node.in(3).Scalar("num_elements").Int(0) : -1;
    if (size != -1) list.Resize(size);
    const Tensor indices = node.in(1);
    PutRows(list, node.in(0), &indices);
    REQUIRE(size == -1 || list.size() == size, "an index is not below num_elements");
    Give(node, std::move(list));
  }
};

struct ScatterInto : Op {
  using Op::Op;
  void Run(const Node &node) override {
    List list = ListIn(node.in(0));
    const Tensor indices = node.in(2);
    PutRows(list, node.in(1), &indices);
    Give(node, std::move(list));
  }
};

struct Split : Op {
  using Op::Op;
  void Run(const Node &node) override {
    const Tensor whole = node.in(0);
    List list = EmptyList(node.in(1));
    const Shape rest = Rest(whole.shape());
    RequireFit(list.element_shape, WithFirst(-1, rest));
    int64_t start = 0;
    for (int64_t length : node.in(2).OfRank(1, "lengths").Ints()) {
      REQUIRE(length >= 0 && length <= whole.dim(0) - start, "the lengths do not fit the tensor");
      list.Resize(list.size() + 1);
      list.Set(list.size() - 1, Cut(whole, WithFirst(length, rest), start * Count(rest)));
      start += length;
    }
    REQUIRE(start == whole.dim(0), "the lengths do not add up to the tensor's");
    Give(node, std::move(list));
  }
};

class SetItem : public Op {
 public:
  explicit SetItem(const Node &node)
      : Op(node), grows_(node.Bool("resize_if_index_out_of_bounds")) {}

  void Run(const Node &node) override {
    List list = ListIn(node.in(0));
    const int64_t index = node.in(1).Scalar("index").Int(0);
    if (grows_ && index >= list.size()) list.Resize(index + 1);
    Put(list, IndexIn(list, index), node.in(2));
    Give(node, std::move(list));
  }

 private:
  bool grows_;
};

struct PushBack : Op {
  using Op::Op;
  void Run(const Node &node) override {
    List list = ListIn(node.in(0));
    REQUIRE(list.capacity < 0 || list.size() < list.capacity, "the list is full");
    list.Resize(list.size() + 1);
    Put(list, list.size() - 1, node.in(1));
    Give(node, std::move(list));
  }
};

// Adds row i to list i of a vector of lists.
struct PushBackBatch : Op {
  using Op::Op;
  void Run(const Node &node) override {
    List lists = ListIn(node.in(0));
    const Tensor rows = node.in(1);
    const Shape shape = Rest(rows.shape());
    REQUIRE(rows.dtype() != NNPKG_VARIANT, "it cannot split a tensor of variants");
    REQUIRE(lists.is_vector && lists.size() == rows.dim(0), "it needs one list for each row");
    for (int64_t row = 0; row < lists.size(); ++row) {
      const ElementRef element = lists.Get(row);
      const nnpkg_object *object = element ? element->object.get() : nullptr;
      REQUIRE(object && !strcmp(object->kind, kListKind), "its variant input holds no list");
      List list = *static_cast<const List *>(object->value);
      RequireFit(list.element_shape, shape);
      list.Resize(list.size() + 1);
      list.Set(list.size() - 1, Cut(rows, shape, row * Count(shape)));
      Give(node, std::move(list));  // Objects are made only in outputs.
      lists.Set(row, Cut(node.out(0), {}));
    }
    Give(node, std::move(lists));
  }
};

struct Resize : Op {
  using Op::Op;
  void Run(const Node &node) override {
    List list = ListIn(node.in(0));
    list.Resize(node.in(1).Scalar("size").Int(0));
    Give(node, std::move(list));
  }
};

struct GetItem : ListOp {
  using ListOp::ListOp;
  void Run(const Node &node) override {
    const List &list = ListIn(node.in(0));
    const ElementRef element = list.Get(IndexIn(list, node.in(1).Scalar("index").Int(0)));
    if (element) return WriteElement(node, 0, element, element->shape);
    PartialShape shape = Merged(list, node.in(2));
    if (!IsKnown(shape))
      list.ForEach([&](int64_t, const ElementRef &other) { Merge(shape, other->shape); });
    WriteElement(node, 0, nullptr, Known(shape));
  }
};

struct PopBack : ListOp {
  using ListOp::ListOp;
  void Run(const Node &node) override {
    List list = ListIn(node.in(0));
    REQUIRE(list.size(), "the list is empty");
    const ElementRef element = list.Get(list.size() - 1);
    WriteElement(node, 1, element, element ? element->shape : Known(Merged(list, node.in(1))));
    list.Resize(list.size() - 1);
    Give(node, std::move(list));
  }
};

class Stack : public ListOp {
 public:
  explicit Stack(const Node &node) : ListOp(node), length_(node.Int("num_elements")) {}

  void Run(const Node &node) override {
    const List &list = ListIn(node.in(0));
    REQUIRE(length_ == -1 || length_ == list.size(), "the list has %lld elements, not %lld",
            static_cast<long long>(list.size()), static_cast<long long>(length_));
    if (node.out(0).dtype() == NNPKG_VARIANT) return Give(node, AsVector(list));
    PartialShape shape = Merged(list, node.in(1));
    if (!IsKnown(shape))
      list.ForEach([&](int64_t, const ElementRef &element) { Merge(shape, element->shape); });
    StackElements(node, list, Known(shape), list.size(), [](int64_t i) { return i; });
  }

 private:
  int64_t length_;
};

struct Gather : ListOp {
  using ListOp::ListOp;
  void Run(const Node &node) override {
    const List &list = ListIn(node.in(0));
    const Tensor indices = node.in(1);
    StackElements(node, list, Merged(list, node.in(2)), indices.count(),
                  [&](int64_t i) { return IndexIn(list, indices.Int(i)); });
  }
};

struct Concat : ListOp {
  using ListOp::ListOp;
  void Run(const Node &node) override {
    const List &list = ListIn(node.in(0));
    const bool is_v2 = node.num_inputs() > 1;
    const PartialShape whole = is_v2 ? Merged(list, node.in(1)) : list.element_shape;
    PartialShape rest = whole ? PartialShape(Rest(*whole)) : std::nullopt;
    // An element that was never set is as long as all the others, unless leading_dims tells.
    int64_t usual = whole ? whole->front() : -1;
    bool alike = true;
    list.ForEach([&](int64_t, const ElementRef &element) {
      RequireFit(whole, element->shape);
      Merge(rest, Rest(element->shape));
      alike &= usual < 0 || usual == element->shape[0];
      usual = element->shape[0];
    });
    node.SetShape(1, {list.size()});
    int64_t *lengths = node.out(1).data<int64_t>(), total = 0;
    for (int64_t i = 0; i < list.size(); ++i) {
      const ElementRef element = list.Get(i);
      const bool told = is_v2 && i < node.in(2).count();
      lengths[i] = element ? element->shape[0] : told ? node.in(2).Int(i) : alike ? usual : -1;
      REQUIRE(lengths[i] >= 0 && lengths[i] <= kMaxElements,
              "element %lld was never set, and its length is unknown", static_cast<long long>(i));
      total += lengths[i];
    }
    Writer writer(node, 0, WithFirst(total, Known(rest)));
    for (int64_t i = 0; i < list.size(); ++i) writer.Add(list.Get(i), lengths[i] * Count(*rest));
    writer.Finish();
  }
};

struct ConcatLists : Op {
  using Op::Op;
  void Run(const Node &node) override {
    List list = ListIn(node.in(0));
    const List &second = ListIn(node.in(1));
    REQUIRE(list.element_shape == second.element_shape, "the lists' element shapes differ");
    const int64_t start = list.size();
    list.Resize(start + second.size());
    second.ForEach([&](int64_t i, const ElementRef &element) { list.Set(start + i, element); });
    Give(node, std::move(list));
  }
};

struct Length : Op {
  using Op::Op;
  void Plan(const Node &node) override { node.SetShape(0, {}); }
  void Run(const Node &node) override { *node.out(0).data<int32_t>() = ListIn(node.in(0)).size(); }
};

struct ElementShape : ListOp {
  using ListOp::ListOp;
  void Run(const Node &node) override {
    const PartialShape &shape = ListIn(node.in(0)).element_shape;
    const Shape sizes = shape.value_or(Shape{-1});
    node.SetShape(0, shape ? Shape{static_cast<int64_t>(sizes.size())} : Shape{});
    if (node.out(0).dtype() == NNPKG_INT32)
      std::copy(sizes.begin(), sizes.end(), node.out(0).data<int32_t>());
    else
      std::copy(sizes.begin(), sizes.end(), node.out(0).data<int64_t>());
  }
};

// The gradient of a loop starts lists at zero, and adds them up.
struct ZerosLike : Op {
  using Op::Op;
  void Run(const Node &node) override {
    const List &given = ListIn(node.in(0));
    List list = given;
    given.ForEach([&](int64_t index, const ElementRef &element) {
      REQUIRE(ItemSize(element->dtype), "the list holds no numbers");
      auto zeros = std::make_shared<Element>(*element);
      std::fill(zeros->bytes.begin(), zeros->bytes.end(), 0);
      list.Set(index, zeros);
    });
    Give(node, std::move(list));
  }
};

class AddN : public Op {
 public:
  using Op::Op;
  void Run(const Node &node) override {
    List sum = ListIn(node.in(0));
    for (int i = 1; i < node.num_inputs(); ++i) {
      const List &other = ListIn(node.in(i));
      REQUIRE(other.size() == sum.size(), "the lists' lengths differ");
      if (other.element_shape) Merge(sum.element_shape, *other.element_shape);
      other.ForEach([&](int64_t index, const ElementRef &element) {
        const ElementRef present = sum.Get(index);
        sum.Set(index, present ? Sum(*present, *element) : element);
      });
    }
    Give(node, std::move(sum));
  }

 private:
  template <typename T>
  static void Add(std::vector<char> &sum, const std::vector<char> &other) {
    for (size_t i = 0; i < sum.size() / sizeof(T); ++i)
      reinterpret_cast<T *>(sum.data())[i] += reinterpret_cast<const T *>(other.data())[i];
  }

  static ElementRef Sum(const Element &a, const Element &b) {
    REQUIRE(a.dtype == b.dtype && a.shape == b.shape, "the lists' elements differ in shape");
    REQUIRE(a.dtype == NNPKG_FLOAT32 || a.dtype == NNPKG_FLOAT64,
            "it adds only lists of float32 or float64");
    auto sum = std::make_shared<Element>(a);
    (a.dtype == NNPKG_FLOAT32 ? Add<float> : Add<double>)(sum->bytes, b.bytes);
    return sum;
  }
};

}  // namespace

#define LIST "variant list"
#define SHAPE TF_INDEX " element_shape"
#define TO_LIST ") -> (variant)"

NNPKG_LIBRARY(TF_OP("TensorListReserve", "(" SHAPE ", int32 num_elements" TO_LIST, Reserve),
              TF_OP("EmptyTensorList", "(" SHAPE ", int32 max_num_elements" TO_LIST, Empty),
              TF_OP("TensorListFromTensor", "(any tensor, " SHAPE TO_LIST, FromTensor),
              TF_OP("TensorListScatter", "(any tensor, int32 indices, " SHAPE TO_LIST, Scatter),
              TF_OP("TensorListScatterV2",
                    "(any tensor, int32 indices, " SHAPE ", int32 num_elements" TO_LIST, Scatter),
              TF_OP("TensorListScatterIntoExistingList",
                    "(" LIST ", any tensor, int32 indices" TO_LIST, ScatterInto),
              TF_OP("TensorListSplit", "(any tensor, " SHAPE ", int64 lengths" TO_LIST, Split),
              TF_OP("TensorListSetItem", "(" LIST ", int32 index, any item" TO_LIST, SetItem),
              TF_OP("TensorListPushBack", "(" LIST ", any item" TO_LIST, PushBack),
              TF_OP("TensorListPushBackBatch", "(" LIST ", any rows" TO_LIST, PushBackBatch),
              TF_OP("TensorListResize", "(" LIST ", int32 size" TO_LIST, Resize),
              TF_OP("TensorListGetItem", "(" LIST ", int32 index, " SHAPE ") -> (any)", GetItem),
              TF_OP("TensorListPopBack", "(" LIST ", " SHAPE ") -> (variant, any)", PopBack),
              TF_OP("TensorListStack", "(" LIST ", " SHAPE ") -> (any)", Stack),
              TF_OP("TensorListGather", "(" LIST ", int32 indices, " SHAPE ") -> (any)", Gather),
              TF_OP("TensorListConcat", "(" LIST ") -> (any, int64)", Concat),
              TF_OP("TensorListConcatV2",
                    "(" LIST ", " SHAPE ", int64 leading_dims) -> (any, int64)", Concat),
              TF_OP("TensorListConcatLists", "(" LIST ", variant other" TO_LIST, ConcatLists),
              TF_OP("TensorListLength", "(" LIST ") -> (int32)", Length),
              TF_OP("TensorListElementShape", "(" LIST ") -> (" TF_INDEX ")", ElementShape),
              TF_OP("ZerosLike", "(" LIST TO_LIST, ZerosLike),
              TF_OP("AddN", "(" LIST ", variant... others" TO_LIST, AddN));

}  // namespace tf
