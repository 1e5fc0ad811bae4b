#include "fit/mixed_fitter.hpp"

#include "mixed/autocorrelation_tests.hpp"
#include "mixed/estimation.hpp"
#include "mixed/state.hpp"
#include "selection/input_transform.hpp"

namespace modelrobust {
namespace {

// A floor for each column: positive for a smoothing variable on a log scale, and otherwise 0.
Vector select_log_floors(const Spec& spec, const TrainingData& training) {
  Vector floors = Vector::Zero(training.columns().cols());
  for (const Index k : spec.smooth_columns) {
    const VectorView values = training.columns().col(k);
    const double floor = find_log_floor(values);
    const bool is_logged = spec.log_columns ? std::ranges::count(*spec.log_columns, k) > 0
                                            : floor > 0 && is_log_candidate(values, floor);
    if (is_logged) floors[k] = floor;
  }
  return floors;
}

}  // namespace

Fit MixedFitter::fit(const VectorView& y, VectorRef fitted) {
  using enum ErrorStructure::Autocorrelation;
  const ErrorStructure& errors = spec_.errors;
  if (errors.autocorrelation == kRequired ||
      (errors.autocorrelation != kNone && mixed::screen_autocorrelation(errors, training_, y))) {
    if (std::optional<Fit> fit = fit_structure(y, true, fitted)) return std::move(*fit);
  }
  if (errors.random_effects.empty()) return independent_->fit(y, fitted);
  return fit_structure(y, false, fitted).value();
}

std::optional<Fit> MixedFitter::fit_structure(const VectorView& y, bool is_correlated,
                                              VectorRef fitted) const {
  const ErrorStructure& errors = spec_.errors;
  const bool is_tested =
      is_correlated && errors.autocorrelation != ErrorStructure::Autocorrelation::kRequired;
  std::optional<mixed::Series> series =
      is_correlated ? mixed::Series::build(errors, training_.columns()) : mixed::Series(y.size());
  if (!series && is_tested) return {};
  if (!series) throw FitFailure(FitStatus::kTiedTimes, errors.time_column);
  if (is_correlated && series->steps.isZero(0))
    throw FitFailure(FitStatus::kUnidentifiedEffect, -1);
  Regression start = fit_regression(training_.model(), y, training_.weights(), spec_.regression);
  if (start.rank == 0) throw FitFailure(FitStatus::kNotFinite);
  if (y.size() <= start.rank + length(errors.random_effects) + Index{is_correlated}) {
    throw FitFailure(FitStatus::kTooFewRows, y.size());
  }

  mixed::State state(spec_);
  state.table = mixed::LevelTable(errors.random_effects, training_.columns());
  Vector log_floors;
  if (spec_.has_smooth() && spec_.mixing != 0) {
    log_floors = select_log_floors(spec_, training_);
    state.basis = mixed::SpectralBasis(spec_, training_, log_floors);
  }
  const mixed::Design design(training_, state.table, state.basis, std::move(*series));
  mixed::Estimation estimation(design, start, spec_.regression.loss, is_correlated,
                               spec_.mixing == 1);
  if (is_tested && !estimation.confirms_autocorrelation()) return {};

  const mixed::Posterior posterior(estimation.likelihood(), estimation.get_parameters());
  const double unit = state.response_unit = estimation.response_unit();
  const mixed::Coefficients coefficients = posterior.fit(unit * estimation.likelihood().y());
  training_.model().multiply(start.coefficients, fitted);
  std::vector<double> replaced;
  for (Index i = 0; i < estimation.weights().size(); ++i) {
    if (estimation.weights()[i] < 1)
      replaced.push_back(fitted[i] + unit * estimation.likelihood().y()[i]);
  }
  fitted += posterior.compute_fitted(coefficients);

  const Vector reported =
      mixed::compute_reported_functionals(design, spec_, posterior.feature_count()) *
      coefficients.dense;
  state.parameters = estimation.get_parameters();
  state.level_effects = coefficients.levels;
  state.replaced_values = Eigen::Map<Vector>(replaced.data(), length(replaced));
  const bool has_smooth = state.parameters.smooth.size() > 0;
  const mixed::Parameters& smooth = estimation.get_smooth_parameters();
  if (has_smooth) {
    state.smooth_coefficients = coefficients.dense.tail(state.basis.size());
    state.smooth_projection =
        design.term_root * (reported - coefficients.dense.head(design.rank()));
  } else if (smooth.smooth.size() > 0) {
    state.omitted_smooth = smooth;
    state.omitted_smooth_probability = estimation.compute_smooth_probability();
  }

  const double error_variance = square(unit) * posterior.error_variance();
  Fit fit;
  fit.estimates = {
      .coefficients = start.coefficients + design.term_root * reported,
      .aliased = std::move(start.aliased),
      .tuning = {smooth.smooth.size() > 0 ? state.basis.get_length_scales(smooth.smooth)
                                          : Vector::Ones(length(spec_.smooth_columns)),
                 has_smooth ? 1.0 : 0.0},
      .robust_scale = spec_.is_robust() ? std::sqrt(error_variance) : kNaN,
      .autocorrelation = design.get_phi(state.parameters.structure),
      .variance_components = error_variance * posterior.effect_variances(),
      .smoother = SmootherKind::kGaussianProcess,
      .log_floors = std::move(log_floors)};
  fit.converged = estimation.has_converged();
  fit.model_weights = estimation.weights();
  if (spec_.has_smooth()) {
    fit.smooth_weights = estimation.weights();
    fit.smooth_input = y - fitted;
  }
  gp::Archive archive;
  state.transfer(archive);
  fit.smoother_state = archive.get_values();
  return fit;
}

}  // namespace modelrobust
