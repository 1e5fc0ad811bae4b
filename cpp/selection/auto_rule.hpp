#pragma once

#include "solvers/problem.hpp"

namespace modelrobust {

// Completes the tuning by the product's own rule. `tuning` comes with what the spec fixes.
Tuning select_automatically(const Problem& problem, const Tuning& tuning);

// The rule's score of a fit at the tuning's bandwidth and passes, for each mixing; lower is better.
// `robust_weights` (empty under the squared loss) are the fitted smooth's, and are fixed.
Vector compute_automatic_scores(const Problem& problem, const Tuning& tuning,
                                const VectorView& mixings, const VectorView& robust_weights);

}  // namespace modelrobust
