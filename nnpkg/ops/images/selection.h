// The two halves of non-max suppression: candidates by falling score, and the boxes kept so far.
#pragma once

#include "tensorflow.h"

namespace images {

typedef float Quad __attribute__((vector_size(16)));
typedef int32_t QuadMask __attribute__((vector_size(16)));

inline bool Any(QuadMask mask) {
  uint64_t halves[2];
  std::memcpy(halves, &mask, sizeof halves);
  return halves[0] | halves[1];
}

struct Candidate {
  float score;
  int32_t index;
  int32_t compared;  // How many kept boxes have already lowered its score.

  bool operator<(const Candidate &other) const {
    return score < other.score || (score == other.score && index > other.index);
  }
};

// Suppression usually stops after a small share of the candidates. So they enter the heap in ever
// larger bands of scores, whose limits come from a sample.
class Ranking {
 public:
  void Start(const float *scores, size_t count, float threshold, size_t wanted) {
    scores_ = scores, count_ = count, threshold_ = threshold, limit_ = INFINITY;
    exhausted_ = false;
    heap_.clear();
    sample_.clear();
    // The stride is prime, so that the sample does not favour some classes.
    for (size_t at = 0; at < count; at += kStride)
      if (scores[at] > threshold) sample_.push_back(scores[at]);
    rank_ = wanted / kStride * 2 + 4;
  }

  bool Pop(Candidate &best) {
    while (!exhausted_ && (heap_.empty() || heap_[0].score <= limit_)) AddBand();
    if (heap_.empty()) return false;
    std::pop_heap(heap_.begin(), heap_.end());
    best = heap_.back();
    heap_.pop_back();
    return true;
  }

  void Push(const Candidate &candidate) {
    heap_.push_back(candidate);
    std::push_heap(heap_.begin(), heap_.end());
  }

 private:
  static constexpr size_t kStride = 53, kBlock = 16;

  void AddBand() {
    const float *scores = scores_, high = limit_;
    float low = threshold_;
    if (!(exhausted_ = rank_ >= sample_.size())) {
      std::nth_element(sample_.begin(), sample_.end() - 1 - rank_, sample_.end());
      low = sample_.end()[-1 - static_cast<ptrdiff_t>(rank_)];
    }
    for (size_t at = 0; at < count_; at += kBlock) {
      auto above = [&](int first) {
        Quad four;
        std::memcpy(&four, scores + at + first, sizeof four);
        return four > low;
      };
      if (at + kBlock <= count_ && !Any(above(0) | above(4) | above(8) | above(12))) continue;
      for (size_t i = at; i < std::min(at + kBlock, count_); ++i)
        if (scores[i] > low && scores[i] <= high)
          heap_.push_back({scores[i], static_cast<int32_t>(i), 0});
    }
    std::make_heap(heap_.begin(), heap_.end());
    limit_ = low, rank_ *= 4;
  }

  const float *scores_;
  size_t count_, rank_;
  float threshold_, limit_;  // Scores above the limit have entered the heap.
  bool exhausted_;
  std::vector<float> sample_;
  std::vector<Candidate> heap_;
};

struct Box {
  float top, left, bottom, right, area;

  explicit Box(const float *corners)
      : top(std::min(corners[0], corners[2])),
        left(std::min(corners[1], corners[3])),
        bottom(std::max(corners[0], corners[2])),
        right(std::max(corners[1], corners[3])),
        area((bottom - top) * (right - left)) {}
};

// Boxes in groups of four, so that one is compared with a whole group at once.
class KeptBoxes {
 public:
  size_t size() const { return size_; }
  void Clear() { groups_.clear(), size_ = 0; }

  void Add(const Box &box) {
    const size_t lane = size_++ % 4;
    if (!lane) groups_.emplace_back();  // Unused lanes are empty boxes, which overlap nothing.
    Group &group = groups_.back();
    group.top[lane] = box.top, group.left[lane] = box.left, group.bottom[lane] = box.bottom;
    group.right[lane] = box.right, group.area[lane] = box.area;
  }

  bool Suppress(const Box &box, float threshold) const {
    for (size_t at = groups_.size(); at--;)
      if (Any(Overlaps(groups_[at], box) > threshold)) return true;
    return false;
  }

  float Overlap(size_t index, const Box &box) const {
    const Group &group = groups_[index / 4];
    return box.area <= 0 || group.area[index % 4] <= 0 ? 0 : Overlaps(group, box)[index % 4];
  }

 private:
  struct Group {
    Quad top, left, bottom, right, area;
  };

  static Quad Shared(Quad lows, Quad highs, float low, float high) {
    const Quad length = (highs < high ? highs : high) - (lows > low ? lows : low);
    return length < 0 ? 0 : length;
  }

  // Intersection over union. It is NaN for two empty boxes, which exceeds no threshold.
  static Quad Overlaps(const Group &group, const Box &box) {
    const Quad shared = Shared(group.top, group.bottom, box.top, box.bottom) *
                        Shared(group.left, group.right, box.left, box.right);
    return shared / (box.area + group.area - shared);
  }

  std::vector<Group> groups_;
  size_t size_ = 0;
};

}  // namespace images
