#include "fit/local_fitter.hpp"

#include "selection/auto_rule.hpp"
#include "selection/named_rule.hpp"
#include "solvers/robust_smooth.hpp"
#include "support/parallel.hpp"

namespace modelrobust {

Tuning LocalFitter::select_tuning(const Problem& problem) const {
  const Index d = length(spec().smooth_columns);
  Tuning tuning{spec().bandwidth.value_or(Vector::Constant(d, spec().span ? kNaN : 1)),
                spec().has_model() ? spec().mixing.value_or(1) : 1, spec().passes.value_or(1)};
  const Regression& model = problem.model;
  if (spec().has_free_mixing() &&
      parallel_max(model.residuals.array().abs()) <= 4 * model.rounding) {
    tuning.mixing = 0;  // the model is exact
    return tuning;
  }
  if (!spec().has_free_mixing() && spec().has_fixed_bandwidth()) return tuning;
  const ProgressScope progress(spec().has_fixed_bandwidth() ? 0.4 : 0.6);
  return spec().criterion == Criterion::kAuto
             ? select_automatically(problem, tuning)
             : select_by_criterion(problem, spec().criterion, tuning);
}

SmoothFit LocalFitter::fit_plain_smooth(const Problem& problem, const Tuning& tuning,
                                        VectorRef values) {
  std::unique_ptr<LocalSmoother> smoother = std::move(cached_smoother_);
  if (!smoother) {
    smoother = make_local_smoother(training().point_set(), problem.make_smoother_options(tuning));
    smoother->set_weights(training().weights());
  }
  SmoothFit smooth;
  smooth.input = compute_multipass_input(*smoother, problem.get_smoothing_target(), tuning.passes);
  smoother->apply(smooth.input, values);
  smooth.grid = smoother->pack_grid();
  if (spec().has_fixed_bandwidth() && !smoother->is_adaptive())
    cached_smoother_ = std::move(smoother);
  return smooth;
}

Fit LocalFitter::fit(const VectorView& y, VectorRef fitted) {
  Regression model;
  if (spec().has_model()) {
    const ProgressScope progress(0.05);
    model = training().fit_model(spec(), y);
  }
  const Problem problem{spec(), training(), y, model};
  Tuning tuning = select_tuning(problem);
  const double model_fraction = spec().get_model_fraction(tuning.mixing);

  SmoothFit smooth;
  if (tuning.mixing == 0) {
    smooth.input = evaluate_vector(problem.get_smoothing_target());
    smooth.robust_weights = model.robust_weights;
    smooth.scale = model.scale;
    training().write_model_values(model, y, fitted);
  } else if (spec().is_robust()) {
    smooth = fit_robust_smooth(problem, tuning);
    training().write_model_values(model, y, fitted);
    assign(fitted, model_fraction * fitted + tuning.mixing * smooth.values);
  } else {
    smooth = fit_plain_smooth(problem, tuning, fitted);
    if (spec().has_model()) {
      assign(fitted, model_fraction * (y - model.residuals) + tuning.mixing * fitted);
    }
  }

  auto status = std::move(model.param_status);
  Fit fit = convert_to_fit(std::move(model));
  fit.estimates.param_status = std::move(status);
  fit.estimates.tuning = std::move(tuning);
  fit.estimates.robust_scale = smooth.scale;
  fit.converged = fit.converged && smooth.converged;
  fit.smooth_weights = std::move(smooth.robust_weights);
  fit.smooth_input = std::move(smooth.input);
  fit.smoother_state = std::move(smooth.grid);
  return fit;
}

}  // namespace modelrobust
