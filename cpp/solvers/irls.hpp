#pragma once

#include "support/job.hpp"

namespace modelrobust {

// Iteratively reweighted least squares, from a current fit. Returns whether it converged.
//   problem.update_weights()  finds the scale and the robust weights from the current residuals
//   problem.refit()           fits with those weights, and returns whether the fit is unchanged
// It ends on a refit, so the fit always belongs to the weights.
template <class Problem>
bool run_irls(Problem& problem, int max_steps) {
  for (int step = 0; step < max_steps; ++step) {
    const ProgressScope progress(0.25);
    problem.update_weights();
    if (problem.refit()) return true;
  }
  return false;
}

}  // namespace modelrobust
