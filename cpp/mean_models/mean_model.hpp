#pragma once

#include "mean_models/model_matrix.hpp"

namespace modelrobust {

// The parametric part f(x; coefficients) of a fit. `columns` has a row for each x.
class MeanModel {
 public:
  virtual ~MeanModel() = default;

  virtual void evaluate(const MatrixView& columns, const Vector& coefficients,
                        VectorRef out) const = 0;
  // P = df / dcoefficients. It may refer to `columns`.
  virtual ModelMatrix compute_jacobian(const MatrixView& columns,
                                       const Vector& coefficients) const = 0;
  // The parameters in the user's units, then their derivative by the coefficients.
  virtual Vector convert_to_params(const Vector& coefficients) const = 0;
  virtual Matrix compute_params_jacobian(const Vector& coefficients) const = 0;
  // Whether column `term` of P is a polynomial in `variables`, of at most `max_degree`.
  virtual bool is_polynomial(Index term, const Indices& variables, int max_degree) const = 0;
};

}  // namespace modelrobust
