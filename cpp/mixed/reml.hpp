#pragma once

#include "mixed/posterior.hpp"

namespace modelrobust::mixed {

struct Optimum {
  Parameters parameters;
  double value = kInfinity;  // minus the log likelihood, and the smooth's log prior
  double occam_penalty = 0;  // Laplace's correction for the smooth's hyperparameters
};

// The REML estimate without a smooth, from `start`.
Optimum estimate_structure(Likelihood& likelihood, const Vector& start);
// The same, with the posterior mode of the smooth's hyperparameters. It starts from the best of
// some length scales, unless `start` has a smooth.
Optimum estimate_with_smooth(Likelihood& likelihood, const Parameters& start);
// A `structure` to start from.
Vector make_initial_structure(const Design& design, bool is_correlated);

// The index of a random effect on whose variance the likelihood does not depend separately.
std::optional<Index> find_unidentified_effect(Likelihood& likelihood);

// Columns whose outer products add up to the covariance of the estimated `structure`: the inverse
// of the observed information. A parameter at its bound counts as known.
Matrix compute_structure_root(Likelihood& likelihood, const Parameters& parameters);

}  // namespace modelrobust::mixed
