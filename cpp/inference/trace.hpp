#pragma once

#include "inference/hat_operator.hpp"

namespace modelrobust {

// The g in tr H = rank + mixing g. `smoother` is the fit's, at the tuning's bandwidth.
// It is exact for one pass and for up to 500 rows, and otherwise estimated to about 1%.
double compute_trace_gain(const HatOperator& hat, const Tuning& tuning, LocalSmoother& smoother);

}  // namespace modelrobust
