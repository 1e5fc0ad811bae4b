#include "solvers/m_regression.hpp"

#include "solvers/irls.hpp"
#include "support/parallel.hpp"

namespace modelrobust {

constexpr struct {
  double max_step = 0.1;       // in scales; a longer step is not extrapolated
  double max_correction = 30;  // in steps
} kAccelerationOptions;

MRegression::MRegression(const ModelMatrix& model, const VectorView& y, const VectorView& weights,
                         LeastSquares& solver, Regression& fit)
    : model_(model),
      y_(y),
      weights_(weights),
      solver_(solver),
      fit_(fit),
      scratch_(make_vector(y.size())) {
  if (parallel_max((weights.array() - 1).abs()) > 0)
    root_weights_ = evaluate_vector(weights.array().sqrt());
  // Where the exact fit is y = 0, the coefficients shrink for ever and set no level of rounding.
  const double min_size = -parallel_max((y.array() == 0).select(-1e150, -y.array().abs()));
  min_rounding_ = min_size < 1e150 ? 1e-16 * min_size : 1e-300;
  fit_.robust_weights = make_vector(y.size());
}

void MRegression::start_from(const Vector& coefficients) {
  fit_.coefficients = coefficients;
  fit_.scale = kNaN;
  model_.subtract(y_, coefficients, fit_.residuals);
}

void MRegression::run(Loss loss, ScaleRule rule, double tolerance, int max_steps) {
  loss_ = loss;
  rule_ = rule;
  tolerance_ = tolerance;
  accelerator_.reset();
  fit_.converged = run_irls(*this, max_steps);
}

void MRegression::update_weights() {
  Vector& sizes = scratch_;
  if (root_weights_.size() > 0) {
    assign(sizes, root_weights_.array() * fit_.residuals.array().abs());
  } else {
    assign(sizes, fit_.residuals.array().abs());
  }
  if (rule_ == ScaleRule::kBreakdown) {
    fit_.scale = estimate_breakdown_scale(sizes, fit_.rank, fit_.scale);
  } else if (rule_ != ScaleRule::kFixed) {
    fit_.scale =
        estimate_median_scale(sizes, rule_ == ScaleRule::kAdjusted ? fit_.rank - 1 : 0, fit_.scale);
  }
  // In an exact fit, rounding errors keep their weight and everything else loses it.
  fit_.rounding = std::max(estimate_rounding_error(fit_.coefficients), min_rounding_);
  fit_.scale = std::max(fit_.scale, fit_.rounding);
  loss_.compute_weights(sizes, fit_.scale, fit_.robust_weights);
}

bool MRegression::refit() {
  const bool weighted = root_weights_.size() > 0;
  if (weighted) assign(scratch_, weights_.array() * fit_.robust_weights.array());
  const Vector& step = solver_.solve(weighted ? scratch_ : fit_.robust_weights, fit_.residuals);
  // Dependent columns magnify a change of the fit, and its rounding, in the coefficients.
  const double change = step.lpNorm<1>() * std::sqrt(solver_.get_min_pivot());
  const bool converged = change <= tolerance_ * fit_.scale + 0.25 * fit_.rounding;
  // Extrapolating far from the solution could lead a redescending loss to another minimum.
  if (converged || change > kAccelerationOptions.max_step * fit_.scale ||
      (accelerator_.get_count() > 0 &&
       step.squaredNorm() >= accelerator_.get_last_step().squaredNorm())) {
    accelerator_.reset();
  }
  fit_.coefficients += step;
  accelerator_.record(step, fit_.coefficients);
  if (accelerator_.get_count() > 1) {
    const auto correction = accelerator_.get_correction(accelerator_.solve_coefficients());
    const double limit = square(kAccelerationOptions.max_correction) * step.squaredNorm();
    if (correction.squaredNorm() <= limit) fit_.coefficients -= correction;
  }
  model_.subtract(y_, fit_.coefficients, fit_.residuals);
  return converged;
}

}  // namespace modelrobust
