#pragma once

#include "numerics/panel_matrix.hpp"

namespace modelrobust::gp {

// The Matern 5/2 covariance, variance (1 + t + t^2 / 3) exp(-t), with t^2 = 5 sum (d_k / l_k)^2.
// For a numeric variable d_k is a difference; for a factor it is 1 between different levels.
class MaternKernel {
 public:
  // The first `numeric_count` coordinates are numeric, and the others are level codes.
  MaternKernel(double variance, const Vector& length_scales, Index numeric_count);

  double variance() const { return variance_; }
  // Coordinates in units of l / sqrt(5): the points that the methods below take.
  Matrix scale_points(const MatrixView& coordinates) const;

  // Sets `out`, lower or full, to the covariances. `slopes` gets the factor s with
  // d covariance / d log l_k = s (t^2's term k).
  void fill(const PanelMatrix& rows, const MatrixView& columns, PanelMatrix& out,
            PanelMatrix* slopes = nullptr) const;
  PanelMatrix compute_covariance(const MatrixView& rows, const MatrixView& columns) const;
  PanelMatrix compute_covariance(const MatrixView& points) const;
  // The covariances times a coefficient for each column, without storing them.
  Vector multiply(const MatrixView& rows, const MatrixView& columns,
                  const VectorView& coefficients) const;
  // For each coordinate, the sums of (t^2's term k) times each of two lower matrices.
  Eigen::Matrix2Xd sum_squared_differences(const PanelMatrix& rows, const MatrixView& columns,
                                           const PanelMatrix& first,
                                           const PanelMatrix& second) const;

 private:
  void fill_panel(const double* rows, const MatrixView& columns, Index count, double* out,
                  double* slopes) const;

  double variance_;
  Vector inverse_lengths_;
  Index numeric_count_;
};

}  // namespace modelrobust::gp
