#pragma once

#include "support/types.hpp"

namespace modelrobust {

// One variable's factor of the Gaussian kernel, times powers of the offset, split between a target
// t and a source s in [0, 1]:
//   exp(-(metric (s - t))^2) (inverse_unit (s - t))^p = sum over a of target_ap(t) source_a(s)
// The source functions are the kernel's eigenfunctions, with a mean square of 1, so the truncation
// is optimal. Every function is stored as a Chebyshev series.
class AxisFactors {
 public:
  // The series have an error well below `accuracy`.
  AxisFactors(double metric, double inverse_unit, int max_power, double accuracy);

  // Entry (a, p) bounds |target_bp| for every b from a on.
  const Eigen::ArrayXXd& bounds() const { return bounds_; }
  Index count() const { return source_series_.cols(); }
  void truncate(Index count);

  // A row for each point, and a column for each a. Padding rows repeat the last point.
  void evaluate_sources(const VectorView& points, MatrixRef out) const;
  // The same, with column a (max_power + 1) + p.
  void evaluate_targets(const VectorView& points, MatrixRef out) const;

 private:
  Matrix source_series_;
  Matrix target_series_;
  Eigen::ArrayXXd bounds_;
};

}  // namespace modelrobust
