// CTC's decoders. Logits are [time, batch, class], and a decoded batch is a sparse tensor.
#include <utility>

#include "tensorflow.h"

namespace tf {
namespace {

using Path = std::vector<int64_t>;
constexpr double kNever = -INFINITY;  // The logarithm of 0.

double LogSum(double a, double b) {
  if (a < b) std::swap(a, b);
  return b == kNever ? a : a + std::log1p(std::exp(b - a));
}

class Decoder : public Op {
 public:
  Decoder(const Node &node, int64_t paths)
      : Op(node), paths_(paths), merge_repeated_(node.Bool("merge_repeated")) {}

  bool ShapesInRun(const Node &) const override { return true; }

  void Run(const Node &node) override {
    const Tensor logits = node.in(0).OfRank(3, "inputs");
    const Tensor lengths = node.in(1).OfRank(1, "sequence_length");
    const int64_t batch = logits.dim(1);
    REQUIRE(logits.count(), "inputs must not be empty");
    REQUIRE(lengths.count() == batch, "sequence_length must have one entry for each of the batch");
    REQUIRE(node.num_outputs() % 3 == 1 && node.num_outputs() / 3 == paths_ && paths_,
            "it must have three outputs for each path, and one for the scores");
    for (int i = 0; i < 3 * paths_; ++i)
      REQUIRE(node.out(i).dtype() == NNPKG_INT64, "output %d must be int64", i);
    node.RequireDtype(node.out(3 * paths_), logits);
    node.SetShape(3 * paths_, {batch, paths_});

    std::vector<Path> paths(batch * paths_);
    std::vector<double> row(logits.dim(2));
    const bool wide = logits.dtype() == NNPKG_FLOAT64;
    for (int64_t b = 0; b < batch; ++b) {
      REQUIRE(lengths.Int(b) <= logits.dim(0), "sequence_length exceeds the time steps of inputs");
      Start(row.size());
      for (int64_t t = 0; t < lengths.Int(b); ++t) {
        const int64_t first = (t * batch + b) * row.size();
        if (wide) std::copy_n(logits.data<double>() + first, row.size(), row.data());
        if (!wide) std::copy_n(logits.data<float>() + first, row.size(), row.data());
        Step(row);
      }
      for (int64_t rank = 0; rank < paths_; ++rank) {
        const double score = Result(rank, paths[rank * batch + b]);
        if (wide) node.out(3 * paths_).data<double>()[b * paths_ + rank] = score;
        if (!wide) node.out(3 * paths_).data<float>()[b * paths_ + rank] = score;
      }
    }
    for (int rank = 0; rank < paths_; ++rank) Write(node, rank, paths.data() + rank * batch, batch);
  }

 protected:
  virtual void Start(int64_t classes) = 0;
  virtual void Step(std::vector<double> &logits) = 0;
  // Gives the path of this rank, and returns its score.
  virtual double Result(size_t rank, Path &path) = 0;

  const int64_t paths_;
  const bool merge_repeated_;

 private:
  void Write(const Node &node, int rank, const Path *paths, int64_t batch) const {
    int64_t total = 0, longest = 0;
    for (int64_t b = 0; b < batch; ++b)
      total += paths[b].size(), longest = std::max<int64_t>(longest, paths[b].size());
    node.SetShape(rank, {total, 2});
    node.SetShape(paths_ + rank, {total});
    node.SetShape(2 * paths_ + rank, {2});
    auto output = [&](int list) { return node.out(list * paths_ + rank).data<int64_t>(); };
    int64_t *indices = output(0), *values = output(1), *shape = output(2);
    shape[0] = batch, shape[1] = longest;
    for (int64_t b = 0; b < batch; ++b)
      for (size_t i = 0; i < paths[b].size(); ++i)
        *indices++ = b, *indices++ = i, *values++ = paths[b][i];
  }
};

class Greedy : public Decoder {
 public:
  explicit Greedy(const Node &node) : Decoder(node, 1), blank_index_(node.Int("blank_index")) {}

 private:
  void Start(int64_t classes) override {
    REQUIRE(blank_index_ >= -classes && blank_index_ < classes, "blank_index is out of range");
    blank_ = (blank_index_ + classes) % classes;
    previous_ = -1, score_ = 0, path_.clear();
  }

  void Step(std::vector<double> &logits) override {
    const int64_t best = std::max_element(logits.begin(), logits.end()) - logits.begin();
    if (best != blank_ && !(merge_repeated_ && best == previous_)) path_.push_back(best);
    previous_ = best, score_ -= logits[best];
  }

  double Result(size_t, Path &path) override {
    path.swap(path_);
    return score_;
  }

  const int64_t blank_index_;
  int64_t blank_, previous_;
  double score_;
  Path path_;
};

// The search keeps a tree of prefixes. Which of them survive depends on the order in which they are
// tried, so that order is TensorFlow's.
class BeamSearch : public Decoder {
 public:
  explicit BeamSearch(const Node &node)
      : Decoder(node, node.Int("top_paths")), width_(node.Int("beam_width")) {}

 private:
  static constexpr int64_t kMaxWidth = 1 << 16, kMaxPrefixes = 1 << 25;
  static constexpr int kNone = -1;

  // Logarithms of the chances of a prefix: in all, and with a blank as the last step.
  struct Chance {
    double total = kNever, blank = kNever;
  };

  struct Prefix {
    int parent, label, sibling, child = kNone;
    Chance before = {}, now = {};
    double unblank = kNever;  // Now, with its label as the last step.
  };

  auto Likelier() const {
    return [this](int a, int b) { return tree_[a].now.total > tree_[b].now.total; };
  }

  // The beam is a heap, with the least likely prefix in front.
  void Push(int prefix) {
    if (static_cast<int64_t>(beam_.size()) == width_) {
      std::pop_heap(beam_.begin(), beam_.end(), Likelier());
      tree_[beam_.back()].now = {};
      beam_.pop_back();
    }
    beam_.push_back(prefix);
    std::push_heap(beam_.begin(), beam_.end(), Likelier());
  }

  double Threshold() const {
    return static_cast<int64_t>(beam_.size()) < width_ ? kNever : tree_[beam_.front()].now.total;
  }

  void Start(int64_t classes) override {
    REQUIRE(paths_ <= width_ && width_ <= kMaxWidth, "beam_width must be from top_paths to 65536");
    tree_.assign(1, {kNone, kNone, kNone});
    tree_[0].now = {0, 0};
    beam_.assign(1, 0);
    children_.assign(classes, kNone);
  }

  void Step(std::vector<double> &logits) override {
    const double top = *std::max_element(logits.begin(), logits.end());
    double sum = 0;
    for (double logit : logits) sum += std::exp(logit - top);
    const double offset = top + std::log(sum);
    REQUIRE(std::isfinite(offset), "inputs must have no NaN or +inf, and no step of only -inf");
    for (double &logit : logits) logit -= offset;

    std::sort_heap(beam_.begin(), beam_.end(), Likelier());
    old_beam_.swap(beam_), beam_.clear();
    for (int prefix : old_beam_) tree_[prefix].before = tree_[prefix].now;
    for (int prefix : old_beam_) Continue(tree_[prefix], logits), Push(prefix);
    for (int prefix : old_beam_)
      if (tree_[prefix].before.total > Threshold()) Extend(prefix, logits);
  }

  // A label can follow itself only after a blank.
  static double Before(const Prefix &prefix, int label) {
    return label == prefix.label ? prefix.before.blank : prefix.before.total;
  }

  void Continue(Prefix &prefix, const std::vector<double> &logits) const {
    if (prefix.parent != kNone) {
      if (const Prefix &parent = tree_[prefix.parent]; parent.now.total > kNever)
        prefix.unblank = LogSum(prefix.unblank, Before(parent, prefix.label));
      prefix.unblank += logits[prefix.label];
    }
    prefix.now.blank = prefix.before.total + logits.back();
    prefix.now.total = LogSum(prefix.now.blank, prefix.unblank);
  }

  void Extend(int parent, const std::vector<double> &logits) {
    for (int child = tree_[parent].child; child != kNone; child = tree_[child].sibling)
      children_[tree_[child].label] = child;
    for (int label = 0; label + 1 < static_cast<int>(logits.size()); ++label) {
      int child = std::exchange(children_[label], kNone);
      if (child != kNone && tree_[child].now.total > kNever) continue;
      const double chance = logits[label] + Before(tree_[parent], label);
      if (chance > Threshold()) {
        if (child == kNone) {
          REQUIRE(tree_.size() < kMaxPrefixes, "the search is too large: lower beam_width");
          tree_.push_back({parent, label, tree_[parent].child});
          child = tree_[parent].child = tree_.size() - 1;
        }
        tree_[child].now = {tree_[child].unblank = chance, kNever};
        Push(child);
      } else if (child != kNone) {
        tree_[child].before = {};  // It has just left the beam, and is not extended either.
      }
    }
  }

  double Result(size_t rank, Path &path) override {
    REQUIRE(rank < beam_.size(), "there are fewer paths than top_paths");
    if (rank == 0) std::sort_heap(beam_.begin(), beam_.end(), Likelier());
    for (const Prefix *at = &tree_[beam_[rank]]; at->parent != kNone; at = &tree_[at->parent])
      if (!merge_repeated_ || path.empty() || path.back() != at->label) path.push_back(at->label);
    std::reverse(path.begin(), path.end());
    return tree_[beam_[rank]].now.total;
  }

  const int64_t width_;
  std::vector<Prefix> tree_;
  std::vector<int> beam_, old_beam_, children_;
};

}  // namespace

#define INPUTS "(float32|float64 inputs, int32 sequence_length)"

NNPKG_LIBRARY(TF_OP("CTCGreedyDecoder", INPUTS " -> (int64, int64, int64, float32|float64)",
                    Greedy),
              TF_OP("CTCBeamSearchDecoder", INPUTS " -> (int64|float32|float64...)", BeamSearch));

}  // namespace tf
