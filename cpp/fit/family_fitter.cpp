#include "fit/family_fitter.hpp"

#include <cmath>

#include "fit/factory.hpp"
#include "fit/family_fit.hpp"
#include "fit/gp_fit.hpp"
#include "smoothers/gp/options.hpp"
#include "solvers/glm.hpp"
#include "support/parallel.hpp"
#include "support/subsample.hpp"

namespace modelrobust {
namespace {

using enum FisherScoring::Form;

// Tolerances are for FisherScoring::Step::rms.
constexpr struct {
  double automatic_constant = 2;   // Huber's, in a fit that also rejects gross errors
  double newton_tolerance = 5e-6;  // the error is about its square
  double linear_tolerance = 1e-10;
  double robust_tolerance = 1e-8;
  double start_tolerance = 0.01;
  double round_tolerance = 0.05;
  double tolerance_per_row = 1e-6;  // of a smooth, up to the next
  double max_tolerance = 0.01;
  int max_steps = 40;
  int max_rounds = 5;  // of selection
  // The smooth is selected again if the fit has moved more than either of these.
  double max_residual_change = 0.5;
  double max_predictor_change = 0.25;
  double min_rejected_fraction = 0.004;  // the same
  Index max_traced_rows = 5000;          // beyond it a local smooth's edf matters to no dispersion
  Index rows_per_start_term = 3;
  Index min_subsample_rows = 12500;  // that give a smooth of four times as many its start
  Index subsample_ratio = 24;
  double max_step_error = 2;     // of one step from there, in Pearson residuals times sqrt(rows)
  double max_single_step = 0.5;  // in any row's eta
  double noise_floor = 0.2;  // a large Gaussian process chooses its inducing points at each step
} kFamilyOptions;

bool is_automatic(const Spec& spec) {
  return spec.has_smooth() && !spec.has_fixed_bandwidth() && spec.criterion == Criterion::kAuto;
}

bool rejects_gross_errors(const Spec& spec) {
  return spec.is_robust() &&
         (spec.regression.loss.kind == Loss::Kind::kBisquare || is_automatic(spec));
}

FisherScoring::Options make_scoring_options(const Spec& spec, Family family) {
  const Loss& loss = spec.regression.loss;
  const double constant = rejects_gross_errors(spec)
                              ? kFamilyOptions.automatic_constant * loss.get_relative_constant()
                              : loss.constant;
  return {family, spec.is_robust() ? constant : kInfinity,
          family == Family::kGamma ? std::nullopt : spec.dispersion, spec.has_smooth()};
}

// A smooth starts from the model alone. Without a model, or with shrunk terms, which may be too
// many, it starts from a linear one, or on few rows from a constant.
Glm fit_model(const Spec& spec, const TrainingData& training, FisherScoring& scoring) {
  const bool is_newton = scoring.family() != Family::kGamma && !spec.nonlinear;
  GlmOptions options{spec.is_robust() || spec.nonlinear ? kFamilyOptions.robust_tolerance
                     : is_newton                        ? kFamilyOptions.newton_tolerance
                                                        : kFamilyOptions.linear_tolerance};
  if (spec.has_smooth() && !spec.nonlinear) options.tolerance = kFamilyOptions.start_tolerance;
  options.rejects_gross_errors = !spec.has_smooth() && rejects_gross_errors(spec);
  if (spec.nonlinear)
    return fit_nonlinear_glm(*spec.nonlinear, training.columns(), scoring, options);
  if (spec.has_model() && !spec.process.shrinks_terms)
    return fit_linear_glm(training.model(), scoring, options);
  Terms terms = spec.terms;
  std::erase_if(terms, [](const Indices& term) { return term.size() > 1; });
  if (!spec.has_model()) {
    terms.emplace_back();
    for (const Index column : spec.smooth_columns) terms.push_back({column});
  }
  if (kFamilyOptions.rows_per_start_term * length(terms) > training.size()) terms.resize(1);
  return fit_linear_glm(ModelMatrix(training.columns(), terms, training.scaling().centring),
                        scoring, options);
}

// Alternates the selection of the smooth's hyperparameters with IRLS at fixed ones. It refers to
// its arguments.
class SmoothIteration {
 public:
  SmoothIteration(const Spec& spec, const TrainingData& training, FisherScoring& scoring,
                  const Vector& coefficients)
      : spec_(spec),
        scoring_(scoring),
        selecting_(make_working_spec(spec, scoring.family())),
        fixed_(selecting_),
        training_(selecting_, training.columns(), Vector(), {}, training.scaling(),
                  spec.nonlinear ? coefficients : Vector()) {
    if (spec.nonlinear) selecting_.working->curve_coefficients = coefficients;
  }

  // After a start from a subsample's fit, one step often suffices.
  Fit run(bool has_close_start) {
    const auto solve = [&](VectorRef fitted) { fit_working_response(fixed_, fitted); };
    const auto approach = [&] {
      scoring_.converge(kLongStep, solve, make_rule(kFamilyOptions.round_tolerance));
    };
    bool awaits_rejection = rejects_gross_errors(spec_);
    for (int round = 1; round <= kFamilyOptions.max_rounds; ++round) {
      const ProgressScope progress(0.4);
      const Vector start = scoring_.predictor();
      const auto step = scoring_.step(kUnbiased, [&](VectorRef fitted) { select(fitted); });
      if (has_close_start && round == 1 && is_final_step(step, start)) {
        scoring_.test_dispersion();
        return std::move(fit_);
      }
      approach();
      bool repeats = has_moved(start);
      if (awaits_rejection && (!repeats || round >= kFamilyOptions.max_rounds - 1)) {
        // Not earlier, or a peak that the smooth has yet to reach would be rejected.
        awaits_rejection = false;
        if (scoring_.reject_gross_errors() > kFamilyOptions.min_rejected_fraction) {
          approach();
          repeats = true;
        }
      }
      // Only the Gaussian process uses a known dispersion.
      repeats |= scoring_.test_dispersion() && !fixed_.has_fixed_bandwidth();
      if (!repeats) break;
    }
    const double tolerance = std::min(kFamilyOptions.tolerance_per_row * double(training_.size()),
                                      kFamilyOptions.max_tolerance);
    fit_.converged = scoring_.converge(kUnbiased, solve, make_rule(tolerance));
    fit_.estimates.tuning.at_bound = is_at_bound_;
    return std::move(fit_);
  }

  // The last fit's linear predictor at any rows.
  Vector predict(Fit fit, const MatrixView& columns) {
    fit_ = std::move(fit);
    const Prediction parts = load_fit(fixed_, scoring_.fitted())->predict(columns);
    return evaluate_vector(parts.model_part + parts.smooth_part);
  }

 private:
  // Newton's error is the square of its step, which must be small beside the standard errors.
  bool is_final_step(const FisherScoring::Step& step, const Vector& start) const {
    const double root = std::sqrt(double(start.size()));
    return step.rms * step.rms_predictor * root < kFamilyOptions.max_step_error &&
           parallel_max((scoring_.fitted() - start).cwiseAbs()) < kFamilyOptions.max_single_step;
  }

  FisherScoring::StoppingRule make_rule(double tolerance) const {
    const bool is_exact = training_.size() <= gp::kLargeDataOptions.max_exact_sites;
    return {tolerance, kFamilyOptions.max_steps, false, is_exact ? 0 : kFamilyOptions.noise_floor};
  }

  bool has_moved(const Vector& start) const {
    const Vector& weights = scoring_.working_weights();
    const double squares =
        parallel_sum(weights.cwiseProduct((scoring_.predictor() - start).cwiseAbs2()));
    return squares > std::min(square(kFamilyOptions.max_predictor_change) * parallel_sum(weights),
                              square(kFamilyOptions.max_residual_change) * scoring_.dispersion() *
                                  double(weights.size()));
  }

  void fit_working_response(Spec& spec, VectorRef fitted) {
    training_.set_weights(scoring_.working_weights());
    const double noise = scoring_.dispersion() / training_.weight_unit();
    spec.working->noise_variance = scoring_.estimates_dispersion() ? 0 : noise;
    for (const char* name : {"noise_variance", "local_noise_variance"}) {
      if (spec.process.parameters.contains(name)) spec.process.parameters[name] = {noise};
    }
    fit_ = make_fitter(spec, training_)->fit(scoring_.working_response(), fitted);
    if (!std::isfinite(parallel_sum(fitted))) throw FitFailure(FitStatus::kNotFinite);
    if (fit_.estimates.smoother == SmootherKind::kGaussianProcess)
      scoring_.set_edf(load_fit(spec, fitted)->get_error_estimates().edf);
  }

  void select(VectorRef fitted) {
    fit_working_response(selecting_, fitted);
    const Estimates& estimates = fit_.estimates;
    const auto stored = load_fit(selecting_, fitted);
    fixed_ = selecting_;
    fixed_.smoother = estimates.smoother;
    fixed_.mixing = estimates.tuning.mixing;
    fixed_.log_columns.emplace();
    for (Index k = 0; k < estimates.log_floors.size(); ++k) {
      if (estimates.log_floors[k] > 0) fixed_.log_columns->push_back(k);
    }
    is_at_bound_ = estimates.tuning.at_bound;
    if (const auto* process = dynamic_cast<const GpFit*>(stored.get()))
      fixed_.process.parameters = process->get_parameters();
    if (estimates.smoother == SmootherKind::kGaussianProcess) return;
    if (!fixed_.span) fixed_.bandwidth = estimates.tuning.bandwidth;
    fixed_.passes = estimates.tuning.passes;
    if (training_.size() <= kFamilyOptions.max_traced_rows)
      scoring_.set_edf(stored->get_error_estimates().edf);
  }

  // The last fit, for as long as `fitted` and the weights stay as they are.
  std::unique_ptr<const StoredFit> load_fit(const Spec& spec, const VectorView& fitted) const {
    ColumnScaling scaling = training_.scaling();
    scaling.log_floors = fit_.estimates.log_floors;
    return make_stored_fit({spec, std::move(scaling), fit_.estimates,
                            std::span(fit_.smoother_state.data(), fit_.smoother_state.size()),
                            [this, fitted](const Spec& active, const FitRecord& record) {
                              return load_working_rows(
                                  active, record, training_.columns(), scoring_.working_weights(),
                                  scoring_.working_response(), fitted, fit_.smooth_input);
                            }});
  }

  const Spec& spec_;
  FisherScoring& scoring_;
  Spec selecting_;
  Spec fixed_;
  TrainingData training_;
  Fit fit_;
  bool is_at_bound_ = false;
};

// Starts the scoring of many rows from the fit to some of them, unless they could miss a factor's
// rare level. Returns whether it did.
bool start_from_subsample(const Spec& spec, const TrainingData& training, FisherScoring& scoring) {
  const Index n = training.size(), min_rows = kFamilyOptions.min_subsample_rows;
  if (n < 4 * min_rows || !is_automatic(spec) || spec.nonlinear ||
      !spec.process.parameters.empty() ||
      length(spec.screened_columns) < training.columns().cols()) {
    return false;
  }
  const Indices rows = select_subsample(n, std::min(kFamilyOptions.subsample_ratio, n / min_rows));
  const Matrix columns = take_rows(training.columns(), rows);
  const Vector y = take(scoring.response(), rows), weights = take(scoring.prior_weights(), rows);
  const TrainingData subsample(spec, columns, weights, {}, training.scaling());
  FisherScoring part(scoring.options(), y, weights);
  if (fit_model(spec, subsample, part).separated) return false;
  SmoothIteration iteration(spec, subsample, part, {});
  scoring.set_predictor(iteration.predict(iteration.run(false), training.columns()));
  if (rejects_gross_errors(spec)) scoring.reject_gross_errors();
  return true;
}

// Whether the fit puts every 0 below a probability of 1/2, and every 1 above it.
bool classifies_perfectly(const VectorView& y, const VectorView& means) {
  return is_binary(y) && ((y - means).array().abs() < 0.5).all();
}

}  // namespace

Fit FamilyFitter::fit(const VectorView& y, VectorRef fitted) {
  const Family family = spec_.family                                  ? *spec_.family
                        : is_binary(y) && y.minCoeff() < y.maxCoeff() ? Family::kBinomial
                                                                      : Family::kGaussian;
  if (family == Family::kGaussian) return gaussian_->fit(y, fitted);
  if (!spec_.errors.random_effects.empty() ||
      spec_.errors.autocorrelation == ErrorStructure::Autocorrelation::kRequired) {
    throw FitFailure(FitStatus::kCorrelatedFamily);
  }
  if (const Index row = find_invalid_response(family, y); row >= 0)
    throw FitFailure(FitStatus::kResponseOutOfRange, row);

  const Vector weights = evaluate_vector(training_.weights() * training_.weight_unit());
  FisherScoring scoring(make_scoring_options(spec_, family), y, weights);
  Glm glm = fit_model(spec_, training_, scoring);
  Fit fit;
  if (spec_.has_smooth()) {
    const bool has_close_start = !glm.separated && start_from_subsample(spec_, training_, scoring);
    fit = SmoothIteration(spec_, training_, scoring, glm.model.coefficients).run(has_close_start);
  } else {
    scoring.update(kUnbiased);
    fit.estimates = {std::move(glm.model.coefficients), std::move(glm.model.aliased), {}};
  }
  assign(fitted, scoring.fitted());
  apply_inverse_link(family, fitted);
  fit.converged = fit.converged && (glm.model.converged || spec_.has_smooth());
  fit.estimates.param_status = std::move(glm.model.param_status);
  fit.estimates.family = family;
  fit.estimates.dispersion = scoring.dispersion();
  fit.estimates.separated =
      glm.separated || (family == Family::kBinomial && classifies_perfectly(y, fitted));
  if (spec_.has_model()) fit.model_weights = scoring.robust_weights();
  if (spec_.has_smooth()) fit.smooth_weights = scoring.robust_weights();
  fit.smoother_state =
      WorkingState::pack(scoring.working_weights(), scoring.working_response(), fit.smoother_state);
  return fit;
}

}  // namespace modelrobust
