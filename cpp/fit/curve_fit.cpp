#include "fit/curve_fit.hpp"

#include "fit/local_fit.hpp"
#include "inference/error_scale.hpp"
#include "mean_models/nonlinear_model.hpp"
#include "solvers/nonlinear_regression.hpp"

namespace modelrobust {

Fit CurveFitter::fit(const VectorView& y, VectorRef fitted) {
  Regression model = fit_nonlinear_regression(*spec().nonlinear, training().columns(), y,
                                              training().weights(), spec().regression);
  training().write_model_values(model, y, fitted);
  if (!spec().is_robust()) {
    const Vector sizes = training().weights().array().sqrt() * model.residuals.array();
    model.scale = estimate_error_scale({}, sizes, model.rank, double(model.rank));
  }
  auto status = std::move(model.param_status);
  Fit fit = convert_to_fit(std::move(model));
  fit.estimates.param_status = std::move(status);
  return fit;
}

CurveFit::CurveFit(FitRecord record)
    : RegressionFit([&] {
        if (!record.spec.is_robust()) record.estimates.robust_scale = kNaN;
        return std::move(record);
      }()) {}

// Every estimated coefficient counts, even where the Jacobian at the estimate is singular.
ErrorEstimates CurveFit::estimate_errors() const {
  const NonlinearSpec& model = *spec().nonlinear;
  const Index count =
      (model.lower.array() < model.upper.array() && coefficients().array().isFinite()).count();
  if (spec().is_robust()) {
    const ErrorEstimates errors = RegressionFit::estimate_errors();
    return {double(count), errors.scale, errors.effective_scale};
  }
  const double scale =
      estimate_error_scale({}, get_rows().compute_residual_sizes(), count, double(count));
  return {double(count), scale, scale};
}

Matrix CurveFit::compute_profile(Criterion criterion, const MatrixView& bandwidths,
                                 const VectorView& mixings) const {
  return spec().has_smooth() ? LocalFit(record()).compute_profile(criterion, bandwidths, mixings)
                             : RegressionFit::compute_profile(criterion, bandwidths, mixings);
}

// The Jacobian does not show that a step may lie anywhere in its gap. There the curve may be at
// either asymptote, which adds half the span as a standard deviation.
void CurveFit::compute_variances(const MatrixView& columns, Prediction& prediction) const {
  using enum BuiltinCurve::Slot;
  RegressionFit::compute_variances(columns, prediction);
  const NonlinearSpec& model = *spec().nonlinear;
  if (model.builtin == nullptr) return;
  const MatrixView training = get_rows().training.columns();
  const std::vector<Indices> groups = model.group_rows(training),
                             targets = model.group_rows(columns);
  for (Index level = 0; level < length(groups); ++level) {
    if (groups[level].empty() || targets[level].empty()) continue;
    const Index count = round_up(length(groups[level]), CurveBlock::kLanes);
    Matrix inputs(count, 1), outputs(count, model.curve->count_slots() + 1);
    double slots[kExtra + 1];
    model.read_slots(level, coefficients(), slots);
    model.read_inputs(training, groups[level], inputs);
    model.curve->evaluate(slots, {inputs.data(), outputs.data(), count, count});
    const auto step = model.find_step(level, inputs.col(0), outputs.col(kTop));
    if (!step) continue;
    inputs.resize(length(targets[level]), 1);
    model.read_inputs(columns, targets[level], inputs);
    for (Index i = 0; i < inputs.rows(); ++i) {
      if (!step->contains(inputs(i, 0))) continue;
      prediction.variances(targets[level][i], Prediction::kTotal) +=
          square(slots[kTop] - slots[kBottom]) / 4;
    }
  }
}

}  // namespace modelrobust
