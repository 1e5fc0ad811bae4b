#pragma once

#include "smoothers/local/extrapolation.hpp"

namespace modelrobust {

// Where a local smooth is evaluated: at the training rows, or at the anchors of new points.
struct Targets {
  const PointSet& training_points;
  LocalSmootherOptions options;
  std::optional<Anchors> anchors;

  const PointSet& get_points() const { return anchors ? anchors->point_set() : training_points; }
  // From a row for each of get_points() to a row for each target.
  Matrix combine(Matrix values) const {
    return anchors ? anchors->combine(std::move(values)) : std::move(values);
  }
};

}  // namespace modelrobust
