#include "fit/regression_fit.hpp"

#include <cmath>

#include "inference/error_scale.hpp"
#include "inference/hat_moments.hpp"
#include "selection/criteria.hpp"
#include "support/parallel.hpp"

namespace modelrobust {

Fit RegressionFitter::fit(const VectorView& y, VectorRef fitted) {
  Regression model = fit_regression(training_.model(), y, training_.weights(), spec_.regression);
  training_.write_model_values(model, y, fitted);
  return convert_to_fit(std::move(model));
}

Fit RegressionFitter::convert_to_fit(Regression model) {
  Fit fit;
  fit.estimates = {std::move(model.coefficients), std::move(model.aliased), {}, model.scale};
  fit.converged = model.converged;
  fit.model_weights = std::move(model.robust_weights);
  return fit;
}

void RegressionFit::predict_parts(const MatrixView& columns, Prediction& out) const {
  mean_model().evaluate(columns, coefficients(), out.model_part);
  out.smooth_part.setZero();
}

ModelMatrix RegressionFit::compute_jacobian(const Matrix* columns) const {
  return mean_model().compute_jacobian(
      columns != nullptr ? MatrixView(*columns) : get_rows().training.columns(), coefficients());
}

void RegressionFit::compute_variances(const MatrixView& columns, Prediction& prediction) const {
  const ModelMatrix jacobian = mean_model().compute_jacobian(columns, coefficients());
  const Vector relative = compute_model_moments(get_hat(), jacobian).variance;
  const double error_variance = square(get_error_estimates().effective_scale);
  prediction.variances.leftCols(Prediction::kTotal + 1) << relative, error_variance * relative,
      error_variance * relative;
}

ErrorEstimates RegressionFit::estimate_errors() const {
  const Loss& loss = spec().regression.loss;
  const Vector sizes = get_rows().compute_residual_sizes();
  const auto edf = double(get_hat().rank());
  if (loss.is_robust()) {
    return {edf, record().estimates.robust_scale,
            estimate_effective_scale(loss, sizes, get_rows().model_weights, 1, edf)};
  }
  const double scale = estimate_error_scale(loss, sizes, get_hat().rank(), edf);
  return {edf, scale, scale};
}

Influence RegressionFit::make_influence(Vector leverage, const Vector& relative_variance) const {
  const auto variance = relative_variance.array() * get_rows().training.weights().array();
  Vector fraction = evaluate_vector((1 - 2 * leverage.array() + variance).max(0.0));
  return {std::move(leverage), std::move(fraction)};
}

Influence RegressionFit::compute_influence() const {
  const HatMoments moments = compute_model_moments(get_hat(), get_rows().training.model());
  return make_influence(moments.unit_leverage.cwiseProduct(get_hat().model_weights()),
                        moments.variance);
}

Matrix RegressionFit::compute_covariance_root() const {
  const Index p = coefficients().size();
  Matrix root = Matrix::Zero(p, p);
  if (p == 0) return root;
  const HatOperator& hat = get_hat();
  root.leftCols(hat.rank()) =
      get_error_estimates().effective_scale * std::sqrt(hat.model_efficiency()) *
      multiply_matrices(mean_model().compute_params_jacobian(coefficients()), hat.root());
  for (Index t = 0; t < p; ++t) {
    if (record().estimates.aliased[t]) root.row(t).setConstant(kNaN);
  }
  return root;
}

Matrix RegressionFit::compute_hat_rows(const Matrix* columns) const {
  return get_hat().compute_rows(compute_jacobian(columns).to_dense(), {}, 0);
}

Matrix RegressionFit::compute_profile(Criterion criterion, const MatrixView& bandwidths,
                                      const VectorView& mixings) const {
  require(bandwidths.cols() == length(record().spec.smooth_columns) &&
              (spec().span || (bandwidths.array() > 0).all()),
          "bandwidths must be positive, one for each smoothing variable");
  const FittedRows& rows = get_rows();
  const Regression model{.coefficients = coefficients(),
                         .aliased = record().estimates.aliased,
                         .rank = get_hat().rank(),
                         .residuals = rows.response - evaluate_model(rows.training.columns()),
                         .robust_weights = rows.model_weights,
                         .rounding = estimate_rounding_error(coefficients())};
  Matrix scores(bandwidths.rows(), mixings.size());
  Tuning candidate = tuning();
  for (Index i = 0; i < bandwidths.rows(); ++i) {
    candidate.bandwidth = bandwidths(i, active_variables());
    scores.row(i) =
        score_mixings(criterion, {spec(), rows.training, rows.response, model}, candidate, mixings);
  }
  return scores;
}

Vector RegressionFit::score_mixings(Criterion criterion, const Problem& problem,
                                    const Tuning& candidate, const VectorView& mixings) const {
  require(criterion != Criterion::kAuto, "criterion 'auto' scores a smooth, and this fit has none");
  const CriterionCurve curve(criterion, get_hat(), problem.y, problem.model.residuals, candidate,
                             record().estimates.robust_scale);
  return mixings.unaryExpr([&](double mixing) { return curve(mixing); });
}

}  // namespace modelrobust
