#pragma once

#include "solvers/regression.hpp"

namespace modelrobust {

struct NonlinearSpec;

// Weighted least squares, M- or MM-regression of y on a nonlinear model. The coefficients of a
// level without rows are NaN. Throws FitFailure if the model is undefined at its start.
Regression fit_nonlinear_regression(const NonlinearSpec& spec, const MatrixView& columns,
                                    const VectorView& y, const VectorView& weights,
                                    const RegressionOptions& options);

}  // namespace modelrobust
