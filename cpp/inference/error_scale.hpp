#pragma once

#include "losses/loss.hpp"

// `sizes` are sqrt(w) |y - fitted| for the used rows.
namespace modelrobust {

// The error's standard deviation at weight 1. Of the `edf` degrees of freedom, `rank` are the
// model's. It is 0 if the fit interpolates.
double estimate_error_scale(const Loss& loss, const VectorView& sizes, Index rank, double edf);

// The tau for which a robust fit's value has the variance tau^2 sum_j H_j^2 / w_j.
//
// H takes the robust weights r as fixed, although they follow the errors. An M-estimate has the
// variance E psi^2 / (E psi')^2, and fixed weights supply E r^2 / (E r)^2 of it. Here r is the
// loss's weight to the power `weight_power`, 1 or 2.
double estimate_effective_scale(const Loss& loss, const VectorView& sizes,
                                const VectorView& robust_weights, int weight_power, double edf);

}  // namespace modelrobust
