#pragma once

#include "inference/smoothed_terms.hpp"

// Sums over the rows of H, without forming them. The row at x is a(x)' Q'V + mixing S(x), with
// a(x) = model_fraction Q(x), less mixing S(x) Q if the residuals are smoothed.
namespace modelrobust {

// One value for each target.
struct HatMoments {
  Vector variance;       // sum_j H_j^2 / w_j
  Vector unit_leverage;  // the entry of H for a row of weight 1 at the target
};

// The terms of H's moments that involve the model: k a'(a + 2 mixing S Q) and a'Q, with k the
// model's efficiency. `smoothed` and `targets` are needed only if mixing > 0.
HatMoments compute_model_moments(const HatOperator& hat, const ModelMatrix& jacobian,
                                 double mixing = 0, const SmoothedTerms* smoothed = nullptr,
                                 const Targets* targets = nullptr);

// The moments of S. They are exact for one pass. For more, (L^j)_xx is taken to fall as j^-a, with
// a from j = 1 and 2, which is exact for a Gaussian kernel inside the data, where a = d / 2.
HatMoments compute_smoother_moments(const HatOperator& hat, const Targets& targets, int passes);

}  // namespace modelrobust
