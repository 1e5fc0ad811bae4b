#include "smoothers/local/extrapolation.hpp"

#include <cmath>

#include "kernel_sums/tile_sums.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr Index kMaxAnchors = 6;

// Franke and Little's weights (1 / e - 1 / E)^2, with e a neighbour's distance beyond the radius
// and E that of the next one, so that a neighbour enters with weight 0.
Vector compute_anchor_weights(const std::vector<Tiles::Neighbour>& nearest, double radius) {
  const auto excess = [&](Index i) {
    return std::max(std::sqrt(nearest[i].distance2) - radius, 1e-100);
  };
  const double inverse_cutoff = length(nearest) > kMaxAnchors ? 1 / excess(kMaxAnchors) : 0;
  Vector weights(std::min(length(nearest), kMaxAnchors));
  for (Index i = 0; i < weights.size(); ++i)
    weights[i] = square(1 - inverse_cutoff * excess(i)) * square(excess(0) / excess(i));
  if (weights[0] == 0) weights.setOnes();  // all distances are equal
  return weights / weights.sum();
}

}  // namespace

Anchors::Anchors(const PointSet& sources, const LocalSmootherOptions& options,
                 const MatrixView& targets, const Vector& known)
    : supported_(targets.rows(), 1) {
  Matrix points = targets;
  const double radius2 = get_support_radius2(options);
  const Vector metric = Geometry(options.kernel, options.bandwidth, 0).metric;
  if (radius2 >= metric.squaredNorm() || (known.size() > 0 && !known.hasNaN())) {
    point_set_.emplace(std::move(points));
    return;
  }
  // Just inside the edge, where a compact kernel still has weight.
  const double radius = std::sqrt(radius2) * (1 - 1e-9);
  const std::shared_ptr<const Tiles> tiles = sources.get_tiles(metric);
  struct ExtraAnchors {
    std::vector<Extra> extras;
    std::vector<double> coordinates;
  };
  const auto search = [&](Index begin, Index count) {
    ExtraAnchors found;
    std::vector<Tiles::Neighbour> nearest;
    Vector target(targets.cols());
    Vector anchor(targets.cols());
    for (Index t = begin; t < begin + count; ++t) {
      if (t % 256 == 255) throw_if_cancelled();
      if (known.size() > 0 && !std::isnan(known[t])) continue;
      target = targets.row(t);
      tiles->find_nearest(target.data(), metric, kMaxAnchors + 1, radius2, nearest);
      if (nearest[0].distance2 <= radius2) continue;
      supported_[t] = 0;
      const Vector weights = compute_anchor_weights(nearest, radius);
      for (Index i = 0; i < weights.size(); ++i) {
        anchor = tiles->points().row(nearest[i].position);
        anchor += (target - anchor) * (radius / std::sqrt(nearest[i].distance2));
        if (i == 0) {
          points.row(t) = anchor;
          continue;
        }
        found.extras.push_back({t, weights[i]});
        found.coordinates.insert(found.coordinates.end(), anchor.begin(), anchor.end());
      }
    }
    return found;
  };
  const auto append = [](ExtraAnchors& all, const ExtraAnchors& part) {
    all.extras.insert(all.extras.end(), part.extras.begin(), part.extras.end());
    all.coordinates.insert(all.coordinates.end(), part.coordinates.begin(), part.coordinates.end());
  };
  ExtraAnchors found = reduce_chunks(targets.rows(), search, append, 200);
  extras_ = std::move(found.extras);
  points.conservativeResize(targets.rows() + length(extras_), Eigen::NoChange);
  points.bottomRows(length(extras_)) =
      Eigen::Map<const Matrix>(found.coordinates.data(), targets.cols(), length(extras_))
          .transpose();
  point_set_.emplace(std::move(points));
}

Matrix Anchors::combine(Matrix at_anchors) const {
  if (extras_.empty()) return at_anchors;
  const Index targets = length(supported_);
  Matrix out = at_anchors.topRows(targets);
  for (Index i = 0; i < length(extras_); ++i) {
    const auto [target, weight] = extras_[i];
    out.row(target) += weight * (at_anchors.row(targets + i) - at_anchors.row(target));
  }
  return out;
}

}  // namespace modelrobust
