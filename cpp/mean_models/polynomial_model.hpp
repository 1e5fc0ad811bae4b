#pragma once

#include "mean_models/mean_model.hpp"

namespace modelrobust {

// A linear combination of monomials in the centred columns. It refers to its arguments.
class PolynomialModel final : public MeanModel {
 public:
  PolynomialModel(const Terms& terms, const Centring& centring)
      : terms_(terms), centring_(centring) {}

  void evaluate(const MatrixView& columns, const Vector& coefficients,
                VectorRef out) const override {
    compute_jacobian(columns, coefficients).multiply(coefficients, out);
  }
  ModelMatrix compute_jacobian(const MatrixView& columns, const Vector&) const override {
    return {columns, terms_, centring_};
  }
  Vector convert_to_params(const Vector& coefficients) const override;
  Matrix compute_params_jacobian(const Vector& coefficients) const override;
  bool is_polynomial(Index term, const Indices& variables, int max_degree) const override;

 private:
  void expand(const Indices& factors, Index next, Indices& chosen, long double weight,
              long double* out) const;

  const Terms& terms_;
  const Centring& centring_;
};

}  // namespace modelrobust
