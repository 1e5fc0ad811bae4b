#pragma once

#include "fit/regression_fit.hpp"

// A nonlinear model alone.
namespace modelrobust {

// It stores the error scale as robust_scale under any loss, so that a table of many fits need not
// load them. It refers to its arguments.
class CurveFitter final : public RegressionFitter {
 public:
  using RegressionFitter::RegressionFitter;

  Fit fit(const VectorView& y, VectorRef fitted) override;
};

// The spec may have a smooth, which the fit did not need.
class CurveFit final : public RegressionFit {
 public:
  explicit CurveFit(FitRecord record);

  Matrix compute_profile(Criterion criterion, const MatrixView& bandwidths,
                         const VectorView& mixings) const override;

 private:
  ErrorEstimates estimate_errors() const override;
  void compute_variances(const MatrixView& columns, Prediction& prediction) const override;
};

}  // namespace modelrobust
