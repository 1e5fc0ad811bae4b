#include "fit/stored_fit.hpp"

#include <cmath>
#include <stdexcept>

#include "inference/hat_moments.hpp"
#include "support/parallel.hpp"

namespace modelrobust {

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

Vector FittedRows::compute_residual_sizes() const {
  return evaluate_vector(training.weights().array().sqrt() * (response - fitted).array().abs());
}

Prediction::Prediction(Index size, bool with_variances, bool missing)
    : model_part(make_vector(size)),
      smooth_part(make_vector(size)),
      supported(size),
      variances(make_matrix(size, with_variances ? kVarianceCount : 0)) {
  if (!missing) return;
  model_part.setConstant(kNaN);
  smooth_part.setConstant(kNaN);
  supported.setConstant(false);
  variances.setConstant(kNaN);
}

void Prediction::set_rows(std::span<const Index> rows, const Prediction& part) {
  for (Index i = 0; i < length(rows); ++i) {
    model_part[rows[i]] = part.model_part[i];
    smooth_part[rows[i]] = part.smooth_part[i];
    supported[rows[i]] = part.supported[i];
    for (Index k = 0; k < variances.cols(); ++k) variances(rows[i], k) = part.variances(i, k);
  }
}

StoredFit::StoredFit(FitRecord record)
    : record_(std::move(record)),
      tuning_(record_.estimates.tuning),
      mean_model_(make_mean_model(record_.spec, record_.scaling)) {
  Indices inactive;
  for (Index k = 0; k < tuning_.bandwidth.size(); ++k) {
    (tuning_.bandwidth[k] == kInfinity ? inactive : active_variables_).push_back(k);
  }
  require(record_.scaling.lower.allFinite() && record_.scaling.upper.allFinite() &&
              (inactive.empty() || !active_variables_.empty()),
          "the fit's settings are not valid");
  if (inactive.empty()) return;
  reduced_spec_ = record_.spec.drop_variables(inactive);
  tuning_.bandwidth = take(tuning_.bandwidth, active_variables_);
}

const FittedRows& StoredFit::get_rows() const {
  return rows_.get([&] { return record_.load_rows(spec(), record_); });
}

const HatOperator& StoredFit::get_hat() const {
  return hat_.get([&] {
    const FittedRows& rows = get_rows();
    return std::make_shared<HatOperator>(spec(), rows.training, rows.model_weights,
                                         rows.smooth_weights);
  });
}

const ErrorEstimates& StoredFit::get_error_estimates() const {
  return error_estimates_.get([&] {
    auto errors = std::make_shared<ErrorEstimates>(estimate_errors());
    if (const double dispersion = record_.estimates.dispersion; dispersion > 0) {
      errors->scale = errors->effective_scale =
          std::sqrt(dispersion / get_rows().training.weight_unit());
    }
    return errors;
  });
}

Prediction StoredFit::predict(const MatrixView& columns, bool with_variances) const {
  bool all_finite = true;
  for (Index k = 0; k < columns.cols() && all_finite; ++k) {
    all_finite = std::isfinite(parallel_sum(columns.col(k) * 0));
  }
  Prediction out(columns.rows(), with_variances, !all_finite);
  if (!all_finite) {
    Indices rows;
    for (Index i = 0; i < columns.rows(); ++i) {
      if (columns.row(i).allFinite()) rows.push_back(i);
    }
    out.set_rows(rows, predict(take_rows(columns, rows), with_variances));
  } else if (columns.rows() > 0) {
    out.supported.setConstant(true);
    out.variances.setConstant(kNaN);
    predict_parts(columns, out);
    if (with_variances) compute_variances(columns, out);
  }
  return out;
}

Vector StoredFit::evaluate_model(const MatrixView& columns) const {
  Vector values = make_vector(columns.rows());
  mean_model_->evaluate(columns, coefficients(), values);
  return values;
}

Matrix StoredFit::compute_model_basis(const MatrixView& columns) const {
  return multiply_matrices(mean_model_->compute_jacobian(columns, coefficients()).to_dense(),
                           get_hat().root());
}

Vector StoredFit::compute_model_leverage(const MatrixView& columns) const {
  const ModelMatrix jacobian = mean_model_->compute_jacobian(columns, coefficients());
  return compute_model_moments(get_hat(), jacobian).unit_leverage * get_hat().mean_robust_weight();
}

}  // namespace modelrobust
