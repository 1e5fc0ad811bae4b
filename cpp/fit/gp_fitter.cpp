#include "fit/gp_fitter.hpp"

#include "fit/gp_nonlinear.hpp"
#include "fit/gp_state.hpp"
#include "mean_models/least_squares.hpp"
#include "selection/gp_search.hpp"
#include "selection/input_transform.hpp"
#include "smoothers/gp/options.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

// A shrunk factor shares its levels' offsets with the joint term. This returns that share to the
// indicators: the joint term's mean difference from the reference level, over a sample of sites.
void add_level_contrasts(const gp::Task& task, const GpState& state, const Centring& centring,
                         Vector& coefficients) {
  constexpr Index kSiteCount = 100;
  const gp::Structure& structure = state.process.basis.structure();
  if (structure.level_counts.empty()) return;
  const gp::MeanPredictor predictor(state.process, task.columns);
  Indices rows;
  for (const Index site : task.get_first_sites(kSiteCount)) rows.push_back(task.site_rows[site]);
  Index end = length(structure.terms);
  for (Index factor = length(structure.level_counts); factor-- > 0;) {
    const Index level_count = structure.level_counts[factor];
    if (level_count < 2) continue;
    end -= level_count - 1;
    const auto is_second_level = task.columns.col(structure.terms[end][0]).array() != 0;
    const auto codes = std::ranges::find_if(structure.factor_columns, [&](Index column) {
      return ((task.columns.col(column).array() == 1) == is_second_level).all();
    });
    if (codes == structure.factor_columns.end()) continue;
    Matrix points = take_rows(task.columns, rows);
    const auto predict_mean = [&](Index level) {
      points.col(*codes).setConstant(double(level));
      return state.scale * sum_reproducibly(predictor.predict(points)) / double(rows.size());
    };
    const double reference = predict_mean(0);
    for (Index level = 1; level < level_count; ++level) {
      const Index column = structure.terms[end + level - 1][0];
      coefficients[end + level - 1] += centring.unit[column] * (predict_mean(level) - reference);
    }
  }
}

void estimate_coefficients(const Spec& spec, const TrainingData& training, const gp::Task& task,
                           const GpState& state, const VectorView& y,
                           const VectorView& robust_weights, Estimates& estimates) {
  const Matrix loadings = state.get_trend_loadings();
  Vector& coefficients = estimates.coefficients = state.offset_coefficients;
  coefficients.noalias() += loadings * state.process.feature_coefficients.head(loadings.cols());
  for (Index t = 0; t < loadings.rows(); ++t)
    estimates.aliased.push_back(loadings.row(t).isZero(0));
  if (!state.is_projected()) return;
  add_level_contrasts(task, state, training.scaling().centring, coefficients);
  const SmoothedTermFit smoothed(spec, training, estimates.aliased);
  const Indices& terms = smoothed.term_indices();
  if (terms.empty()) return;
  for (const Index t : terms) coefficients[t] = state.offset_coefficients[t];
  Vector residuals = make_vector(y.size());
  training.model().subtract(y, coefficients, residuals);
  LeastSquares solver(smoothed.model());
  const Vector step = solver.solve(training.combine_weights(robust_weights), residuals);
  const std::vector<bool> aliased = solver.find_aliased();
  for (Index j = 0; j < length(terms); ++j) {
    coefficients[terms[j]] += step[j];
    estimates.aliased[terms[j]] = aliased[j];
  }
}

gp::Solution solve_process(const Spec& spec, gp::Structure& structure, gp::Task& task) {
  if (spec.working)
    structure.known_noise =
        std::min(spec.working->noise_variance / square(task.scale), gp::kPriorOptions.max_variance);
  const NamedValues& parameters = spec.process.parameters;
  if (parameters.empty()) return gp::solve_automatically(task, spec.mixing);
  gp::Solution solution = import_parameters(parameters, task, spec.mixing.value_or(1));
  gp::solve_given(task, solution);
  return solution;
}

// Adds the process to `fitted`, and writes all of the fit but what concerns the model.
GpState store_process(const Spec& spec, const TrainingData& training, const gp::Task& task,
                      gp::Solution solution, VectorRef fitted, Fit& fit) {
  assign(fitted, fitted + task.scale * task.expand_to_rows(solution.site_values));
  if (spec.is_robust()) fit.smooth_weights = task.get_row_robust_weights();
  fit.smooth_input = task.compute_row_fractions(training.weights());
  // A nonlinear model has NaN for a level without rows.
  GpState state{std::move(solution.process),
                task.offset_coefficients.array().isNaN().select(0, task.offset_coefficients),
                task.scale,
                std::isfinite(solution.rule.limit) ? solution.rule.limit : 0,
                Index{solution.rule.mixture.has_value()},
                solution.omitted_variance};
  fit.estimates.smoother = SmootherKind::kGaussianProcess;
  fit.estimates.log_floors = state.process.basis.log_floors();
  fit.estimates.tuning = {
      state.process.hyperparameters.segment(gp::Layout::kLengths, length(spec.smooth_columns)),
      solution.mixing};
  gp::Archive archive;
  archive(state);
  fit.smoother_state = archive.get_values();
  if (!fit.smoother_state.allFinite()) throw FitFailure(FitStatus::kNotFinite);
  return state;
}

}  // namespace

Fit GpFitter::fit(const VectorView& y, VectorRef fitted) {
  if (spec_.nonlinear) return fit_nonlinear(spec_, y, fitted);
  gp::Structure structure = make_structure(spec_);
  gp::Task task(structure, training_.columns(), training_.model(), training_.scaling().centring, y,
                training_.weights(), spec_.regression, spec_.log_columns);
  gp::Solution solution = solve_process(spec_, structure, task);
  training_.model().multiply(task.offset_coefficients, fitted);
  Fit fit;
  const GpState state = store_process(spec_, training_, task, std::move(solution), fitted, fit);
  fit.model_weights = fit.smooth_weights;
  // For a model that is not shrunk, y and the fitted values have the same projection.
  estimate_coefficients(spec_, training_, task, state,
                        spec_.process.shrinks_terms ? VectorView(fitted) : y, fit.model_weights,
                        fit.estimates);
  return fit;
}

// The coefficients are the pilot's. Without evidence for a smooth, the pilot is the whole fit.
Fit GpFitter::fit_nonlinear(const Spec& pilot_spec, const VectorView& y, VectorRef fitted) {
  gp::Pilot pilot{training_.fit_model(pilot_spec, y), {}};
  const Regression& model = pilot.fit;
  training_.write_model_values(model, y, fitted);
  Fit fit;
  fit.converged = model.converged;
  fit.model_weights = model.robust_weights;
  Estimates& estimates = fit.estimates;
  estimates.coefficients = model.coefficients;
  estimates.aliased = model.aliased;
  estimates.param_status = model.param_status;
  estimates.robust_scale = model.scale;

  const bool is_exact = parallel_max(model.residuals.array().abs()) <= 4 * model.rounding;
  if (spec_.mixing.value_or(is_exact ? 0 : 1) > 0) {
    pilot.term_root = compute_linear_root(training_, model);
    gp::Structure structure = make_structure(spec_);
    structure.nonlinear_model = &training_.mean_model();
    structure.coefficients = model.coefficients;
    gp::Task task(structure, training_.columns(), training_.model(), training_.scaling().centring,
                  y, training_.weights(), spec_.regression, spec_.log_columns, &pilot);
    gp::Solution solution = solve_process(spec_, structure, task);
    if (solution.mixing > 0) {
      if (const auto limited =
              spec_.working ? std::nullopt : limit_slopes(pilot_spec, training_, model)) {
        Vector values = make_vector(y.size());
        Fit other = fit_nonlinear(*limited, y, values);
        if (other.estimates.tuning.mixing > 0) {
          fitted = values;
          return other;
        }
      }
      store_process(spec_, training_, task, std::move(solution), fitted, fit);
      return fit;
    }
  }
  fit.smooth_weights = model.robust_weights;
  fit.smooth_input = model.residuals;
  estimates.smoother = SmootherKind::kGaussianProcess;
  if (spec_.log_columns) estimates.log_floors = select_log_floors(spec_, training_, y);
  estimates.tuning = {Vector::Ones(length(spec_.smooth_columns))};
  return fit;
}

Vector select_log_floors(const Spec& spec, const TrainingData& training, const VectorView& y) {
  const MatrixView columns = training.columns();
  Vector floors = Vector::Zero(columns.cols());
  if (spec.log_columns) {
    for (const Index column : *spec.log_columns)
      floors[column] = find_log_floor(columns.col(column));
    return floors;
  }
  gp::Structure structure{{{}}, true, {}, spec.smooth_columns, spec.process.factor_columns};
  structure.is_working_response = spec.working.has_value();
  for (const Index column : spec.smooth_columns) structure.terms.push_back({column});
  const Centring& centring = training.scaling().centring;
  const gp::Task task(structure, columns, ModelMatrix(columns, structure.terms, centring), centring,
                      y, training.weights(), spec.regression, std::nullopt);
  return task.candidate_floors.isZero(0) ? floors : gp::Search(task).smooth().basis.log_floors();
}

}  // namespace modelrobust
