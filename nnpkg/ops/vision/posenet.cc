// PoseNet's decoder: from heat maps and offsets to poses. BodyPix's form adds a mask for each pose.
// Positions are in grid units.
#include "unfused.h"

#include <array>
#include <vector>

#include "support.h"

namespace {

using namespace ops;

constexpr int kKeypoints = 17, kEdges = 16, kRefinements = 5, kMaskSteps = 3;
// Parent and child. Each parent comes before its children.
constexpr int kTree[kEdges][2] = {{0, 1},  {1, 3},  {0, 2},   {2, 4},   {0, 5}, {5, 7},
                                  {7, 9},  {5, 11}, {11, 13}, {13, 15}, {0, 6}, {6, 8},
                                  {8, 10}, {6, 12}, {12, 14}, {14, 16}};

struct Point {
  float y, x;
};

float SquaredDistance(Point a, Point b) {
  return (a.y - b.y) * (a.y - b.y) + (a.x - b.x) * (a.x - b.x);
}

struct Pose {
  std::array<Point, kKeypoints> points;
  std::array<float, kKeypoints> scores;
  float score;
};

// A feature map that dequantizes only the few values that get read.
struct Map {
  const nnpkg_tensor &tensor;
  float unit;

  float operator[](size_t at) const {
    if (tensor.dtype == NNPKG_FLOAT32) return static_cast<const float *>(tensor.data)[at] * unit;
    const float level = static_cast<const uint8_t *>(tensor.data)[at];
    return (level - tensor.zero_points[0]) * (tensor.scales[0] * unit);
  }

  float Sample(Point point, int channel) const {
    const size_t width = tensor.dims[2], depth = tensor.dims[3];
    const int row = static_cast<int>(point.y), column = static_cast<int>(point.x);
    const float down = point.y - row, across = point.x - column;
    const size_t upper = (row * width + column) * depth + channel;
    const size_t lower = upper + (down > 0 ? width * depth : 0), right = across > 0 ? depth : 0;
    const Map &map = *this;
    return (1 - down) * ((1 - across) * map[upper] + across * map[upper + right]) +
           down * ((1 - across) * map[lower] + across * map[lower + right]);
  }
};

struct PosenetDecoderOp : Stateless {
  struct Seed {
    float logit;
    size_t at;
  };

  size_t most;
  float threshold, stride, radius;
  int height, width;
  bool masks;
  std::vector<Seed> seeds;
  std::vector<Pose> poses;

  nnpkg_status Prepare(nnpkg_node *node) {
    NNPKG_TRY(Expect(node, 0, {1, kAny, kAny, kKeypoints}, "[1, height, width, 17]"));
    height = node->inputs[0]->dims[1], width = node->inputs[0]->dims[2];
    NNPKG_TRY(Expect(node, 1, {1, height, width, 2 * kKeypoints}, "[1, height, width, 34]"));
    NNPKG_TRY(Expect(node, 2, {1, height, width, 4 * kEdges}, "[1, height, width, 64]"));
    masks = node->num_inputs == 4;
    if (masks)
      NNPKG_TRY(Expect(node, 3, {1, height, width, 2 * kKeypoints}, "[1, height, width, 34]"));
    if (std::max(height, width) > 1 << 24) return nnpkg_fail(node, "the maps are too large");
    for (int i = 0; i < 3 + masks; ++i)
      if (node->inputs[i]->dtype == NNPKG_UINT8 && node->inputs[i]->num_scales != 1)
        return nnpkg_fail(node, "input %d is uint8, so it needs one scale and zero point", i);
    NNPKG_TRY(ReadInt(node, "max_detections", 1, 1 << 12, &most));
    NNPKG_TRY(ReadInt(node, "stride", 1, 1 << 16, &stride));
    NNPKG_TRY(ReadFloat(node, "score_threshold", 0, 1, &threshold));
    NNPKG_TRY(ReadFloat(node, "nms_radius", 0, 1e9, &radius));
    radius /= stride;
    const int64_t count = most;
    NNPKG_TRY(SetShape(node, 0, {1, count, kKeypoints, 2}));
    NNPKG_TRY(SetShape(node, 1, {1, count, kKeypoints}));
    NNPKG_TRY(SetShape(node, 2, {1, count}));
    if (masks) NNPKG_TRY(SetShape(node, 4, {1, count, height, width}));
    return SetShape(node, 3, {1});
  }

  // The order of the comparisons sends NaN to 0.
  Point Clamp(float y, float x) const {
    return {std::min(std::max(0.f, y), height - 1.f), std::min(std::max(0.f, x), width - 1.f)};
  }

  Point Move(Point from, const Map &offsets, int dy, int dx) const {
    return Clamp(from.y + offsets.Sample(from, dy), from.x + offsets.Sample(from, dx));
  }

  bool Near(Point point, int keypoint, size_t count) const {
    return std::any_of(poses.begin(), poses.begin() + count, [&](const Pose &pose) {
      return SquaredDistance(pose.points[keypoint], point) <= radius * radius;
    });
  }

  void FindSeeds(const Map &logits) {
    const double p = std::min(threshold + 1e-6, 1.0);
    const float least = p < 1 ? static_cast<float>(std::log(p / (1 - p))) : INFINITY;
    seeds.clear();
    for (size_t at = 0; at < logits.tensor.count; ++at) {
      const float logit = logits[at];
      if (!(logit >= least)) continue;
      const int row = at / kKeypoints / width, column = at / kKeypoints % width;
      bool peak = true;
      for (int y = std::max(row - 1, 0); peak && y <= std::min(row + 1, height - 1); ++y)
        for (int x = std::max(column - 1, 0); x <= std::min(column + 1, width - 1); ++x)
          peak &= !(logits[(size_t{1} * y * width + x) * kKeypoints + at % kKeypoints] > logit);
      if (peak) seeds.push_back({logit, at});
    }
    std::stable_sort(seeds.begin(), seeds.end(), [](Seed a, Seed b) { return a.logit > b.logit; });
  }

  Pose Spread(int root, Point start, const Map &logits, const Map &shorts, const Map &mids) const {
    Pose pose{};
    bool known[kKeypoints] = {};
    pose.points[root] = start;
    known[root] = true;
    auto cross = [&](int from, int to, int channel) {
      if (!known[from] || known[to]) return;
      Point point = Move(pose.points[from], mids, channel, kEdges + channel);
      for (int i = 0; i < kRefinements; ++i) point = Move(point, shorts, to, kKeypoints + to);
      pose.points[to] = point;
      known[to] = true;
    };
    for (int edge = kEdges; edge--;) cross(kTree[edge][1], kTree[edge][0], 2 * kEdges + edge);
    for (int edge = 0; edge < kEdges; ++edge) cross(kTree[edge][0], kTree[edge][1], edge);
    for (int k = 0; k < kKeypoints; ++k)
      pose.score += pose.scores[k] = 1 / (1 + std::exp(-logits.Sample(pose.points[k], k)));
    pose.score /= kKeypoints;
    return pose;
  }

  void Order() {
    std::stable_sort(poses.begin(), poses.end(),
                     [](const Pose &a, const Pose &b) { return a.score > b.score; });
  }

  // Each cell points at the keypoints of its person, and goes to the pose that is closest to them.
  void DrawMasks(const Map &longs, float *planes) const {
    const size_t cells = size_t{1} * height * width;
    std::fill_n(planes, most * cells, 0.f);
    if (poses.empty()) return;
    std::vector<float> distances;
    for (size_t cell = 0; cell < cells; ++cell) {
      distances.assign(poses.size(), 0);
      for (int k = 0; k < kKeypoints; ++k) {
        Point point = Clamp(cell / width, cell % width);
        for (int i = 0; i < kMaskSteps; ++i) point = Move(point, longs, k, kKeypoints + k);
        for (size_t i = 0; i < poses.size(); ++i)
          distances[i] += SquaredDistance(poses[i].points[k], point);
      }
      const size_t best = std::min_element(distances.begin(), distances.end()) - distances.begin();
      planes[best * cells + cell] = 1;
    }
  }

  nnpkg_status Eval(nnpkg_node *node) {
    const Map logits{*node->inputs[0], 1}, shorts{*node->inputs[1], 1 / stride},
        mids{*node->inputs[2], 1 / stride};
    FindSeeds(logits);
    poses.clear();
    for (size_t i = 0; i < seeds.size() && poses.size() < most; ++i) {
      const int k = seeds[i].at % kKeypoints;
      const size_t cell = seeds[i].at / kKeypoints;
      const Point start = Move(Clamp(cell / width, cell % width), shorts, k, kKeypoints + k);
      if (Near(start, k, poses.size())) continue;
      const Pose pose = Spread(k, start, logits, shorts, mids);
      if (pose.score >= threshold) poses.push_back(pose);
    }
    Order();
    for (size_t i = 0; i < poses.size(); ++i) {
      float sum = 0;
      for (int k = 0; k < kKeypoints; ++k)
        if (!Near(poses[i].points[k], k, i)) sum += poses[i].scores[k];
      poses[i].score = sum / kKeypoints;
    }
    Order();
    while (!poses.empty() && poses.back().score < threshold) poses.pop_back();

    if (masks) DrawMasks({*node->inputs[3], 1 / stride}, Out<float>(node, 4));
    *Out<float>(node, 3) = poses.size();
    poses.resize(most);  // Rows past the count are zero.
    float *points = Out<float>(node, 0), *scores = Out<float>(node, 1),
          *totals = Out<float>(node, 2);
    for (const Pose &pose : poses) {
      for (Point point : pose.points) *points++ = point.y * stride, *points++ = point.x * stride;
      scores = std::copy(pose.scores.begin(), pose.scores.end(), scores);
      *totals++ = pose.score;
    }
    return NNPKG_OK;
  }
};

}  // namespace

#define MAPS "uint8|float32 logits, uint8|float32 short_offsets, uint8|float32 mid_offsets"
#define OPTIONS "*, int max_detections, float score_threshold, int stride, float nms_radius"
#define POSES "float32 keypoints, float32 keypoint_scores, float32 pose_scores, float32 count"

NNPKG_LIBRARY(LIBRARY_OP(PosenetDecoderOp, 1, "(" MAPS ", " OPTIONS ") -> (" POSES ")"),
              LIBRARY_OP(PosenetDecoderOp, 1,
                         "(" MAPS ", uint8|float32 long_offsets, " OPTIONS ") -> (" POSES
                         ", float32 masks)"));
