#pragma once

#include <algorithm>

#include "support/types.hpp"

namespace modelrobust {

// Positions [begin, end) in the order of some tiles.
struct Range {
  Index begin;
  Index end;
};

struct Box {
  const double* low;
  const double* high;
};

// Points in the order of a k-d tree, whose leaves are tiles of kSize neighbours. Above two tiles
// the order is independent of the row order of the input. A `metric` holds one inverse bandwidth
// for each axis.
class Tiles {
 public:
  static constexpr Index kSize = 32;

  Tiles(const MatrixView& points, const Vector& metric);

  Index size() const { return length(rows_); }
  Index count() const { return ceil_div(size(), kSize); }
  Index count_points(Index tile) const { return std::min(kSize, size() - tile * kSize); }
  // In tile order; the last point is repeated to fill its tile.
  const Matrix& points() const { return points_; }
  // The row that each position came from.
  const Indices& rows() const { return rows_; }
  Box get_tile_box(Index tile) const { return box(leaves_[tile]); }

  // Appends the tiles within sqrt(cutoff2(points)) of the box, and calls on_pruned(points,
  // distance^2) for each group of points that is pruned.
  template <class Cutoff, class OnPruned>
  void find_near(Box near, const Vector& metric, const Cutoff& cutoff2, const OnPruned& on_pruned,
                 std::vector<Range>& ranges) const {
    const double min_cutoff2 = cutoff2(kSize);
    traverse([&](const Node& node) {
      const Range range{node.first * kSize, std::min(node.last * kSize, size())};
      const auto [min2, max2] = distances2(box(node.id), near, metric);
      if (min2 > min_cutoff2 && min2 > cutoff2(range.end - range.begin)) {
        on_pruned(range.end - range.begin, min2);
        return false;
      }
      if (node.last - node.first > 1 && max2 > min_cutoff2) return true;
      if (ranges.empty() || ranges.back().end != range.begin) ranges.push_back(range);
      ranges.back().end = range.end;
      return false;
    });
  }

  std::vector<Range> find_within(Box near, const Vector& metric, double cutoff2) const;
  // Squared distances from a point to the positions of the range.
  void distances2(const double* point, const Vector& metric, Range range, double* out) const;
  // A squared distance from the point within which at least `count` points lie.
  double bound_knn_distance2(const double* point, const Vector& metric, Index count) const;

  struct Neighbour {
    double distance2;
    Index position;
  };
  // Up to `count` distinct points, nearest first. The search stops at a point within
  // sqrt(stop_radius2). It ignores position `skipped`, and those where `weights`, if given, is 0.
  void find_nearest(const double* point, const Vector& metric, Index count, double stop_radius2,
                    std::vector<Neighbour>& found, const double* weights = nullptr,
                    Index skipped = -1) const;

 private:
  // Tiles [first, last); ids count the nodes in preorder.
  struct Node {
    Index id, first, last;
    Index middle() const { return (first + last) / 2; }
    Node left() const { return {id + 1, first, middle()}; }
    Node right() const { return {id + 2 * (middle() - first), middle(), last}; }
  };
  class Builder;

  Node root() const { return {0, 0, count()}; }
  Box box(Index id) const { return {low_.col(id).data(), high_.col(id).data()}; }
  static std::pair<double, double> distances2(Box a, Box b, const Vector& metric) {
    double min2 = 0;
    double max2 = 0;
    for (Index k = 0; k < metric.size(); ++k) {
      const double gap = std::max(a.low[k] - b.high[k], b.low[k] - a.high[k]);
      min2 += square(std::max(gap, 0.0) * metric[k]);
      max2 += square(std::max(a.high[k] - b.low[k], b.high[k] - a.low[k]) * metric[k]);
    }
    return {min2, max2};
  }

  // Visits nodes from left to right, and the children of those for which open(node) is true.
  template <class Visit>
  void traverse(const Visit& visit) const {
    Node stack[64];
    int stack_size = 0;
    stack[stack_size++] = root();
    while (stack_size > 0) {
      const Node node = stack[--stack_size];
      if (!visit(node)) continue;
      stack[stack_size++] = node.right();
      stack[stack_size++] = node.left();
    }
  }

  Matrix points_;
  Indices rows_;
  Indices leaves_;
  Matrix low_;
  Matrix high_;
};

}  // namespace modelrobust
