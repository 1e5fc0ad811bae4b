#pragma once

#include <optional>

#include "solvers/curve_problem.hpp"

namespace modelrobust {

// The status of each coefficient, for a problem that was last evaluated at `coefficients`.
// `variances` is the diagonal of (J'WJ)^-1. `known_variance` is that of an error of weight 1.
std::vector<CurveStatus> assess_curves(const CurveProblem& problem, const Vector& coefficients,
                                       const Vector& variances, bool converged,
                                       std::optional<double> known_variance = {});

}  // namespace modelrobust
