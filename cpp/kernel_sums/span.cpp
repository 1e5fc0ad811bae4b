#include "kernel_sums/span.hpp"

#include <cmath>

#include "support/order_statistics.hpp"

namespace modelrobust {

// If the tile lies within e of its centre, whose k-th neighbour is at r, then sources within r - 2e
// of the centre are inside every target's span and those beyond r + 2e in none. Only the shell
// between them is searched for each target.
Lanes compute_span_radii2(const Tiles& sources, const Tiles& targets, Index tile, Index k) {
  const Index d = sources.points().cols();
  const Vector metric = Vector::Ones(d);
  const auto points = targets.points().middleRows(tile * Tiles::kSize, targets.count_points(tile));
  const Vector centre = points.colwise().mean();
  const double extent = (points.rowwise() - centre.transpose()).rowwise().norm().maxCoeff();
  const auto padded = [&](double radius2) { return 2 * extent + 1e-9 * std::sqrt(radius2); };

  const double bound2 = sources.bound_knn_distance2(centre.data(), metric, k);
  const std::vector<Range> ranges = sources.find_within({centre.data(), centre.data()}, metric,
                                                        square(std::sqrt(bound2) + padded(bound2)));
  Index count = 0;
  for (const Range& range : ranges) count += range.end - range.begin;
  Vector from_centre(count);
  count = 0;
  for (const Range& range : ranges) {
    sources.distances2(centre.data(), metric, range, from_centre.data() + count);
    count += range.end - range.begin;
  }
  double radius2 = select_order_statistic(from_centre, double(k - 1));
  const double inner2 = square(std::max(std::sqrt(radius2) - padded(radius2), 0.0));
  const double outer2 = square(std::sqrt(radius2) + padded(radius2));

  Indices shell;
  Index inside = 0;
  count = 0;
  for (const Range& range : ranges) {
    for (Index position = range.begin; position < range.end; ++position) {
      const double distance2 = from_centre[count++];
      if (distance2 < inner2) {
        ++inside;
      } else if (distance2 <= outer2) {
        shell.push_back(position);
      }
    }
  }
  const Matrix candidates = sources.points()(shell, Eigen::all);
  Vector distances2(candidates.rows());
  Lanes radii2;
  for (Index lane = 0; lane < Tiles::kSize; ++lane) {
    if (lane < points.rows()) {
      distances2.setZero();
      for (Index a = 0; a < d; ++a) {
        distances2.array() += (candidates.col(a).array() - points(lane, a)).square();
      }
      radius2 = select_order_statistic(distances2, double(k - 1 - inside), radius2);
    }
    radii2[lane] = std::max(radius2, 1e-24);  // k ties: only they count
  }
  return radii2;
}

}  // namespace modelrobust
