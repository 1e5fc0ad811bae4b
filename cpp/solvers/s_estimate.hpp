#pragma once

#include "solvers/regression.hpp"

namespace modelrobust {

// Coefficients near the S-estimate, by Fast-S (Salibian-Barrera and Yohai, 2006): exact fits to
// random sets of rows, each improved by a few steps. The draws are seeded and made in an order that
// the data define, so the order of the rows does not matter.
Vector find_s_estimate_start(const ModelMatrix& model, const VectorView& y,
                             const VectorView& weights, const Regression& least_squares);

}  // namespace modelrobust
