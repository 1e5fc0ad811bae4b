#pragma once

#include <cstdint>

#include "losses/loss.hpp"
#include "mean_models/model_matrix.hpp"

namespace modelrobust {

struct RegressionOptions {
  Loss loss;
  bool high_breakdown = false;  // MM: start from an S-estimate, and keep its scale
  bool adjusted_scale = true;   // leave the p - 1 smallest residuals out of the median
};

// What the data say about a coefficient of a nonlinear model. It mirrors _results/curves.py.
enum class CurveStatus : std::uint8_t {
  kOk,
  kAtBound,
  kExtrapolated,
  kUndetermined,
  kNoPlateau,
  kFlat,
  kNotConverged
};

struct Regression {
  Vector coefficients;
  std::vector<bool> aliased;
  Index rank = 0;
  Vector residuals;
  Vector robust_weights;  // empty under the squared loss
  double scale = kNaN;    // of sqrt(w) r, under a robust loss
  double rounding = 0;    // residuals up to this size are rounding errors
  bool converged = true;
  std::vector<CurveStatus> param_status{};  // empty for a linear model
};

// Centred terms lie in [-1, 1], so the coefficients' sum bounds the size of what is rounded.
inline double estimate_rounding_error(const Vector& coefficients) {
  return 4e-15 * coefficients.lpNorm<1>();
}

// Weighted least squares, M- or MM-regression of y on the model, with precisions `weights`.
Regression fit_regression(const ModelMatrix& model, const VectorView& y, const VectorView& weights,
                          const RegressionOptions& options);

}  // namespace modelrobust
