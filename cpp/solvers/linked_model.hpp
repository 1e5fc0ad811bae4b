#pragma once

#include "losses/family.hpp"
#include "mean_models/nonlinear_model.hpp"

namespace modelrobust {

// link(f) for a nonlinear model f of the mean. It refers to its argument.
class LinkedModel final : public MeanModel {
 public:
  LinkedModel(const NonlinearSpec& spec, Family family) : curve_(spec), family_(family) {}

  void evaluate(const MatrixView& columns, const Vector& coefficients,
                VectorRef out) const override {
    curve_.evaluate(columns, coefficients, out);
    apply_link(family_, out);
  }
  ModelMatrix compute_jacobian(const MatrixView& columns,
                               const Vector& coefficients) const override {
    if (coefficients.size() == 0) return curve_.compute_jacobian(columns, coefficients);
    const ModelMatrix jacobian = curve_.compute_jacobian(columns, coefficients);
    Vector means = make_vector(columns.rows());
    evaluate(columns, coefficients, means);
    apply_inverse_link(family_, means);
    Matrix values = jacobian.to_dense();
    values.array().colwise() /= compute_link_slopes(family_, means).array();
    return ModelMatrix(std::move(values), jacobian.get_elimination_order());
  }
  Vector convert_to_params(const Vector& coefficients) const override {
    return curve_.convert_to_params(coefficients);
  }
  Matrix compute_params_jacobian(const Vector& coefficients) const override {
    return curve_.compute_params_jacobian(coefficients);
  }
  bool is_polynomial(Index, const Indices&, int) const override { return false; }

 private:
  NonlinearModel curve_;
  Family family_;
};

}  // namespace modelrobust
