// Sums and means of float32 segments, for which numpy takes ten times as long as TensorFlow.
#include "tensorflow.h"

namespace tf {
namespace {

enum Divisor { kNone, kCount, kRootOfCount };

// Adds up rows of input 0. With `kPicks`, input 1 lists the rows to take.
template <bool kSorted, bool kPicks, Divisor kDivisor>
class SegmentSum : public Op {
 public:
  using Op::Op;
  bool ShapesRead(const Node &, int input) const override { return input == (kSorted ? kIds : 2); }

  void Plan(const Node &node) override {
    const Tensor ids = node.in(kIds);
    const Shape given = node.in(0).shape(), leading = ids.shape();
    if (kSorted) ids.OfRank(1, "segment_ids");
    REQUIRE(given.size() >= leading.size() &&
                (kPicks ? node.in(1).shape() == leading
                        : std::equal(leading.begin(), leading.end(), given.begin())),
            "segment_ids of shape %s do not fit the rows", Text(leading).c_str());
    Shape shape(given.begin() + leading.size(), given.end());
    width_ = Count(shape);
    const int64_t last = kSorted && ids.count() ? ids.Int(ids.count() - 1) : -1;
    REQUIRE(last < kMaxElements, "a segment's number is too large");
    shape.insert(shape.begin(), kSorted ? last + 1 : node.in(2).Scalar("num_segments").Int(0));
    node.SetShape(0, shape);
  }

  void Run(const Node &node) override {
    const Tensor x = node.in(0), ids = node.in(kIds), y = node.out(0);
    std::fill_n(y.data<float>(), y.count(), 0.0f);
    for (int64_t i = 0, first = 0; i < ids.count(); ++i) {
      const int64_t segment = ids.Int(i), row = kPicks ? node.in(1).Int(i) : i;
      if (!kSorted && segment < 0) continue;
      REQUIRE(!kSorted || !i || ids.Int(i - 1) <= segment, "segment_ids must be sorted");
      REQUIRE(segment >= 0 && segment < y.dim(0), "there is no segment %lld",
              static_cast<long long>(segment));
      REQUIRE(!kPicks || (row >= 0 && row < x.dim(0)), "there is no row %lld",
              static_cast<long long>(row));
      const float *source = x.data<float>() + row * width_;
      float *sum = y.data<float>() + segment * width_;
      for (int64_t k = 0; k < width_; ++k) sum[k] += source[k];
      if (kDivisor == kNone || (i + 1 < ids.count() && ids.Int(i + 1) == segment)) continue;
      const float count = i + 1 - first, by = kDivisor == kCount ? count : std::sqrt(count);
      for (int64_t k = 0; k < width_; ++k) sum[k] /= by;
      first = i + 1;
    }
  }

 private:
  static constexpr int kIds = kPicks ? 2 : 1;
  int64_t width_ = 0;
};

}  // namespace

#define SORTED "(float32 x, " TF_INDEX " segment_ids) -> (float32)"
#define SPARSE "(float32 x, " TF_INDEX " indices, " TF_INDEX " segment_ids) -> (float32)"

NNPKG_LIBRARY(TF_OP("SegmentSum", SORTED, SegmentSum<true, false, kNone>),
              TF_OP("SegmentMean", SORTED, SegmentSum<true, false, kCount>),
              TF_OP("UnsortedSegmentSum",
                    "(float32 x, " TF_INDEX " segment_ids, " TF_INDEX " num_segments) -> (float32)",
                    SegmentSum<false, false, kNone>),
              TF_OP("SparseSegmentSum", SPARSE, SegmentSum<true, true, kNone>),
              TF_OP("SparseSegmentMean", SPARSE, SegmentSum<true, true, kCount>),
              TF_OP("SparseSegmentSqrtN", SPARSE, SegmentSum<true, true, kRootOfCount>));

}  // namespace tf
