#pragma once

#include <memory>
#include <mutex>

#include "kernel_sums/tiles.hpp"

namespace modelrobust {

// Points of [0, 1]^d, with cached tiles and levels that all bandwidths reuse. Thread-safe.
class PointSet {
 public:
  explicit PointSet(Matrix points) : points_(std::move(points)) {}

  const Matrix& points() const { return points_; }
  Index size() const { return points_.rows(); }
  Index variable_count() const { return points_.cols(); }

  // Tiles that are nearly isotropic in `metric`. They depend on the metric alone, not on earlier
  // calls.
  std::shared_ptr<const Tiles> get_tiles(const Vector& metric) const;
  // The distinct values of a variable, ascending; empty if there are more than `max_count`.
  std::vector<double> find_levels(Index axis, Index max_count) const;

 private:
  Matrix points_;
  mutable std::mutex mutex_;
  mutable Vector shape_;
  mutable std::shared_ptr<const Tiles> tiles_;
  mutable std::vector<std::vector<double>> levels_;
};

}  // namespace modelrobust
