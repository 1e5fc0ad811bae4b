#pragma once

#include "solvers/curve_problem.hpp"

namespace modelrobust {

// Variable projection for any curve: each evaluation first fits the linear coefficients.
class ProjectedProblem final : public LeastSquaresProblem {
 public:
  explicit ProjectedProblem(CurveProblem& problem)
      : problem_(problem),
        lower_(problem.spec().lower),
        upper_(problem.spec().upper),
        solver_(lower_, upper_),
        is_linear_(lower_.size()) {
    for (const Indices& slots : problem.spec().slots) {
      for (Index slot = 0; slot < length(slots); ++slot) {
        if (slots[slot] >= 0) is_linear_[slots[slot]] = problem.spec().curve->is_linear(slot);
      }
    }
  }

  double evaluate(Vector& point) override {
    for (Index t = 0; t < point.size(); ++t) {
      if (!is_linear_[t]) lower_[t] = upper_[t] = point[t];
    }
    solver_.minimize(problem_, point, {.tolerance = 0, .max_steps = 1, .initial_damping = 1e-14});
    return problem_.compute_cost(point);
  }
  void linearize(NormalEquations& equations) override { problem_.linearize(equations); }
  bool is_projected(Index coefficient) const override { return is_linear_[coefficient]; }

 private:
  CurveProblem& problem_;
  Vector lower_;
  Vector upper_;
  LevenbergMarquardt solver_;
  std::vector<bool> is_linear_;
};

}  // namespace modelrobust
