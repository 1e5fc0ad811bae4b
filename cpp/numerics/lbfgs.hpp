#pragma once

#include <deque>
#include <functional>

#include "support/types.hpp"

namespace modelrobust {

struct ObjectiveValue {
  double value = kInfinity;
  Vector gradient;
  Vector curvature;  // a positive estimate of the Hessian's diagonal
};

// L-BFGS in a box, with the objective's diagonal curvature as its initial Hessian. It keeps its
// history between calls, which serves a sequence of similar objectives.
class LbfgsMinimizer {
 public:
  struct Options {
    int max_evaluations = 30;
    double tolerance = 0.05;  // stops when two steps in a row gain less
    double max_step = 2;      // in any coordinate
    Index history_size = 12;
  };
  using Objective = std::function<ObjectiveValue(const Vector&)>;

  // Moves `point` to the best point found, and returns the value there.
  double minimize(const Objective& objective, const Vector& lower, const Vector& upper,
                  const Options& options, Vector& point);

 private:
  struct Update {
    Vector step;
    Vector gradient_change;
  };
  Vector compute_direction(Vector gradient, const Vector& curvature) const;

  std::deque<Update> history_;  // latest first
};

}  // namespace modelrobust
