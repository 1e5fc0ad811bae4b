#pragma once

#include "mean_models/model_matrix.hpp"

namespace modelrobust {

// Sets the upper triangle of `products` to that of [P t]' V [P t], but for the corner t'Vt.
void compute_cross_products(const ModelMatrix& model, const VectorView& weights,
                            const VectorView& target, Matrix& products);

}  // namespace modelrobust
