#include "smoothers/local/point_set.hpp"

#include <cmath>

#include "kernel_sums/lattice.hpp"
#include "support/parallel.hpp"

namespace modelrobust {

// The tiles are built outside the lock, since a blocked thread cannot poll for cancellation.
std::shared_ptr<const Tiles> PointSet::get_tiles(const Vector& metric) const {
  // Rounding the metric's proportions to powers of three lets nearby bandwidths share tiles.
  Vector shape = Vector::Ones(variable_count());
  const double max_metric = metric.maxCoeff();
  for (Index k = 0; size() > 4 * Tiles::kSize && k < variable_count(); ++k) {
    while (shape[k] > 1e-4 && metric[k] < 0.57 * shape[k] * max_metric) shape[k] /= 3;
  }
  {
    const std::scoped_lock lock(mutex_);
    if (tiles_ && shape == shape_) return tiles_;
  }
  auto built = std::make_shared<const Tiles>(points_, shape);
  const std::scoped_lock lock(mutex_);
  shape_ = std::move(shape);
  return tiles_ = std::move(built);
}

std::vector<double> PointSet::find_levels(Index axis, Index max_count) const {
  std::vector<double> found;
  {
    const std::scoped_lock lock(mutex_);
    levels_.resize(variable_count());
    found = levels_[axis];
  }
  if (found.empty()) {
    found = {points_(0, axis)};
    for (const double value : points_.col(axis)) {
      const Index level = find_level(found, value);
      if (found[level] == value) continue;
      if (length(found) >= max_count) return {};
      found.insert(found.begin() + level + static_cast<Index>(found[level] < value), value);
    }
    const std::scoped_lock lock(mutex_);
    levels_[axis] = found;
  }
  return length(found) <= max_count ? found : std::vector<double>{};
}

}  // namespace modelrobust
