#pragma once

#include "solvers/curve_problem.hpp"

namespace modelrobust {

struct CurveStart {
  double cost;  // with the problem's current weights
  Vector coefficients;
};

// Starts for a built-in curve of one level, best first: the local minima on a grid of locations and
// slopes whose cost is within `max_ratio` of the least, with the asymptotes by least squares.
std::vector<CurveStart> find_curve_starts(const CurveProblem& problem, double max_ratio);

}  // namespace modelrobust
