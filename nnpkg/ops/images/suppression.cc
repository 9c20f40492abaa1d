// Non-max suppression: keeps the best of the boxes that overlap.
#include "unfused.h"

#include <cfloat>

#include "half.h"
#include "selection.h"

namespace {

using namespace images;
using namespace tf;

float Number(const Tensor &tensor, const char *name) {
  tensor.Scalar(name);
  return tensor.dtype() == NNPKG_FLOAT16 ? FromHalf(*tensor.data<uint16_t>())
                                         : *tensor.data<float>();
}

const float *Floats(const Tensor &tensor, std::vector<float> &widened) {
  if (tensor.dtype() == NNPKG_FLOAT32) return tensor.data<float>();
  widened.resize(tensor.count());
  std::transform(tensor.data<uint16_t>(), tensor.data<uint16_t>() + tensor.count(), widened.begin(),
                 FromHalf);
  return widened.data();
}

float IouThreshold(float value) {
  REQUIRE(value >= 0 && value <= 1, "iou_threshold must be from 0 to 1, not %g", value);
  return value;
}

size_t Limit(const Tensor &tensor, const char *name, int lowest) {
  const int value = tensor.Scalar(name).Int(0);
  REQUIRE(value >= lowest, "%s must be at least %d, not %d", name, lowest, value);
  return value;
}

// Versions 1 to 5 each add an input or an output, and this is the op with all of them.
class NonMaxSuppression : public Op {
 public:
  explicit NonMaxSuppression(const Node &node)
      : Op(node), padded_(node.num_outputs() > 1 && node.Bool("pad_to_max_output_size")) {}

  bool ShapesRead(const Node &, int input) const override { return input == 2; }
  bool ShapesInRun(const Node &) const override { return !padded_; }

  void Plan(const Node &node) override {
    const Tensor first = node.in(0).OfRank(2, "input 0"), scores = node.in(1).OfRank(1, "scores");
    REQUIRE(first.dim(0) == scores.dim(0) && first.dim(1) == Columns(first),
            "input 0 has the shape %s, which does not fit %d scores", Text(first.shape()).c_str(),
            static_cast<int>(scores.dim(0)));
    if (node.num_outputs() == 3) node.RequireDtype(node.out(1), scores);
    most_ = Limit(node.in(2), "max_output_size", 0);
    if (padded_) SetShapes(node, most_);
  }

  void Run(const Node &node) override {
    half_ = node.in(1).dtype() == NNPKG_FLOAT16;
    floor_ = half_ ? -65504 : -FLT_MAX;
    if (node.num_inputs() > 4) floor_ = Number(node.in(4), "score_threshold");
    ranking_.Start(Floats(node.in(1), scores_), node.in(1).count(), floor_, most_);
    chosen_.clear();
    Select(node);

    if (!padded_) SetShapes(node, chosen_.size());
    if (node.num_outputs() > 1) *node.out(node.num_outputs() - 1).data<int32_t>() = chosen_.size();
    for (size_t i = 0; i < static_cast<size_t>(node.out(0).count()); ++i) {
      const Candidate row = i < chosen_.size() ? chosen_[i] : Candidate{};
      node.out(0).data<int32_t>()[i] = row.index;
      if (node.num_outputs() < 3) continue;
      if (half_) {
        node.out(1).data<uint16_t>()[i] = ToHalf(row.score);
      } else {
        node.out(1).data<float>()[i] = row.score;
      }
    }
  }

 protected:
  virtual int64_t Columns(const Tensor &) const { return 4; }

  virtual void Select(const Node &node) {
    const float threshold = IouThreshold(node.num_inputs() > 3 ? Number(node.in(3), "iou_threshold")
                                                               : node.Float("iou_threshold"));
    const float sigma = node.num_inputs() > 5 ? Number(node.in(5), "soft_nms_sigma") : 0;
    REQUIRE(sigma >= 0, "soft_nms_sigma must not be negative");
    const float *corners = Floats(node.in(0), corners_);
    kept_.Clear();
    for (Candidate next; Pop(next);) {
      const Box box(corners + size_t{4} * next.index);
      if (sigma > 0 ? Lower(next, box, sigma) : kept_.Suppress(box, threshold)) continue;
      kept_.Add(box);
      chosen_.push_back(next);
    }
  }

  bool Pop(Candidate &next) { return chosen_.size() < most_ && ranking_.Pop(next); }

  std::vector<Candidate> chosen_;

 private:
  float Rounded(float value) const { return half_ ? FromHalf(ToHalf(value)) : value; }

  // Soft suppression: a box that overlaps loses some of its score, and has to queue again.
  bool Lower(Candidate next, const Box &box, float sigma) {
    const float before = next.score, scale = Rounded(-.5f / sigma);
    for (int at = kept_.size(); at-- > next.compared && next.score > floor_;)
      if (const float overlap = kept_.Overlap(at, box))
        next.score = Rounded(next.score * Rounded(std::exp(scale * overlap * overlap)));
    if (next.score == before) return false;
    next.compared = kept_.size();
    if (next.score > floor_) ranking_.Push(next);
    return true;
  }

  static void SetShapes(const Node &node, int64_t rows) {
    for (int i = 0; i < node.num_outputs(); ++i)
      node.SetShape(i, i && i == node.num_outputs() - 1 ? Shape{} : Shape{rows});
  }

  const bool padded_;
  bool half_;
  size_t most_;
  float floor_;
  Ranking ranking_;
  KeptBoxes kept_;
  std::vector<float> corners_, scores_;
};

class WithOverlaps : public NonMaxSuppression {
 public:
  using NonMaxSuppression::NonMaxSuppression;

 private:
  int64_t Columns(const Tensor &overlaps) const override { return overlaps.dim(0); }

  void Select(const Node &node) override {
    const float threshold = Number(node.in(3), "overlap_threshold");
    for (Candidate next; Pop(next);) {
      const float *row = node.in(0).data<float>() + next.index * node.in(0).dim(1);
      auto allows = [&](const Candidate &kept) { return row[kept.index] <= threshold; };
      if (std::all_of(chosen_.begin(), chosen_.end(), allows)) chosen_.push_back(next);
    }
  }
};

// Suppresses within each class, and keeps the best of all classes. Taking the candidates of all
// classes in one order gives the same result, and can stop as soon as the output is full.
class Combined : public Op {
 public:
  explicit Combined(const Node &node)
      : Op(node), pad_per_class_(node.Bool("pad_per_class")), clip_(node.Bool("clip_boxes")) {}

  bool ShapesRead(const Node &, int input) const override { return input == 2 || input == 3; }

  void Plan(const Node &node) override {
    const Tensor boxes = node.in(0).OfRank(4, "boxes"), scores = node.in(1).OfRank(3, "scores");
    REQUIRE(boxes.dim(0) == scores.dim(0) && boxes.dim(1) == scores.dim(1) &&
                (boxes.dim(2) == 1 || boxes.dim(2) == scores.dim(2)) && boxes.dim(3) == 4,
            "boxes must be [batch, boxes, 1 or classes, 4] for scores of the shape %s, not %s",
            Text(scores.shape()).c_str(), Text(boxes.shape()).c_str());
    per_class_ = Limit(node.in(2), "max_output_size_per_class", 1);
    int64_t rows = Limit(node.in(3), "max_total_size", 1);
    most_ = std::min<int64_t>(rows, per_class_ * scores.dim(2));
    if (pad_per_class_) rows = most_;
    node.SetShape(0, {boxes.dim(0), rows, 4});
    node.SetShape(1, {boxes.dim(0), rows});
    node.SetShape(2, {boxes.dim(0), rows});
    node.SetShape(3, {boxes.dim(0)});
  }

  void Run(const Node &node) override {
    const float threshold = IouThreshold(Number(node.in(4), "iou_threshold"));
    const float floor = Number(node.in(5), "score_threshold");
    for (int i = 0; i < 4; ++i) std::fill_n(node.out(i).data<char>(), node.out(i).bytes(), 0);
    if (!node.in(1).count()) return;
    for (int64_t image = 0; image < node.in(1).dim(0); ++image)
      node.out(3).data<int32_t>()[image] = Select(node, image, threshold, floor);
  }

 private:
  size_t Select(const Node &node, size_t image, float threshold, float floor) {
    const uint32_t classes = node.in(1).dim(2);
    const size_t count = node.in(1).dim(1) * classes, first_row = image * node.out(1).dim(1);
    const bool shared = node.in(0).dim(2) == 1;
    kept_.resize(classes);
    for (KeptBoxes &kept : kept_) kept.Clear();
    ranking_.Start(node.in(1).data<float>() + image * count, count, floor, most_);
    size_t found = 0;
    for (Candidate next; found < most_ && ranking_.Pop(next);) {
      const uint32_t label = next.index % classes;
      if (kept_[label].size() == per_class_) continue;
      const size_t at = image * count + next.index;
      const float *corners = node.in(0).data<float>() + 4 * (shared ? at / classes : at);
      const Box box(corners);
      if (kept_[label].Suppress(box, threshold)) continue;
      kept_[label].Add(box);
      const size_t row = first_row + found++;
      for (int i = 0; i < 4; ++i)
        node.out(0).data<float>()[4 * row + i] =
            clip_ ? std::clamp(corners[i], 0.f, 1.f) : corners[i];
      node.out(1).data<float>()[row] = next.score;
      node.out(2).data<float>()[row] = label;
    }
    return found;
  }

  const bool pad_per_class_, clip_;
  size_t per_class_, most_;
  Ranking ranking_;
  std::vector<KeptBoxes> kept_;
};

}  // namespace

#define REAL "float16|float32 "
#define V2 "(" REAL "boxes, " REAL "scores, int32 max_output_size, " REAL "iou_threshold"
#define V3 V2 ", " REAL "score_threshold"

NNPKG_LIBRARY(
    TF_OP("NonMaxSuppression", "(float32 boxes, float32 scores, int32 max_output_size) -> (int32)",
          NonMaxSuppression),
    TF_OP("NonMaxSuppressionV2", V2 ") -> (int32)", NonMaxSuppression),
    TF_OP("NonMaxSuppressionV3", V3 ") -> (int32)", NonMaxSuppression),
    TF_OP("NonMaxSuppressionV4", V3 ") -> (int32 indices, int32 count)", NonMaxSuppression),
    TF_OP("NonMaxSuppressionV5",
          V3 ", " REAL "soft_nms_sigma) -> (int32 indices, " REAL "scores, int32 count)",
          NonMaxSuppression),
    TF_OP("NonMaxSuppressionWithOverlaps",
          "(float32 overlaps, float32 scores, int32 max_output_size, float32 overlap_threshold, "
          "float32 score_threshold) -> (int32)",
          WithOverlaps),
    TF_OP("CombinedNonMaxSuppression",
          "(float32 boxes, float32 scores, int32 max_output_size_per_class, int32 max_total_size, "
          "float32 iou_threshold, float32 score_threshold) -> "
          "(float32 boxes, float32 scores, float32 classes, int32 counts)",
          Combined));
