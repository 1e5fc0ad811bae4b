#include "fit/gp_nonlinear.hpp"

#include <algorithm>
#include <cmath>

#include "mean_models/least_squares.hpp"
#include "mean_models/nonlinear_model.hpp"
#include "support/parallel.hpp"

namespace modelrobust {

Matrix compute_linear_root(const TrainingData& training, const Regression& pilot) {
  // Of the linearisation, relative to the step. It is 1 where the model does not change at all.
  constexpr double kMaxError = 0.9;
  const Vector& weights = training.weights();
  const Index n = training.size();
  LeastSquares solver(training.model());
  solver.solve(weights, weights);
  const Matrix root = solver.compute_inverse_root();
  const double squares = parallel_sum(
      training.combine_weights(pilot.robust_weights).cwiseProduct(pilot.residuals.cwiseAbs2()));
  const double deviation = std::max(std::sqrt(squares / double(std::max<Index>(n - pilot.rank, 1))),
                                    1e4 * pilot.rounding);

  Vector values = make_vector(n), linear = make_vector(n), moved = make_vector(n);
  training.mean_model().evaluate(training.columns(), pilot.coefficients, values);
  Indices kept;
  for (Index j = 0; j < root.cols(); ++j) {
    training.model().multiply(root.col(j), linear);
    const auto is_linear = [&](double step) {
      training.mean_model().evaluate(training.columns(), pilot.coefficients + step * root.col(j),
                                     moved);
      const auto errors = (moved - values) / step - linear;
      return parallel_sum(weights.cwiseProduct(errors.cwiseAbs2())) < square(kMaxError);
    };
    if (is_linear(deviation) && is_linear(-deviation)) kept.push_back(j);
  }
  return std::sqrt(double(n)) * root(Eigen::indexing::all, kept);
}

std::optional<Spec> limit_slopes(const Spec& spec, const TrainingData& training,
                                 const Regression& pilot) {
  constexpr double kMaxLogitStep = 3;  // between neighbouring doses
  const NonlinearSpec& model = *spec.nonlinear;
  if (model.builtin == nullptr || !model.builtin->has_log_input()) return {};
  const VectorView column = training.columns().col(model.input_columns[0]);
  std::vector<double> doses(column.begin(), column.end());
  std::erase(doses, 0.0);
  std::ranges::sort(doses);
  doses.erase(std::unique(doses.begin(), doses.end()), doses.end());
  if (doses.size() < 2) return {};
  const double max_slope =
      kMaxLogitStep * double(doses.size() - 1) / std::log(doses.back() / doses.front());

  const auto limited = std::make_shared<NonlinearSpec>(model);
  for (const Indices& slots : model.slots) {
    const Index t = slots[BuiltinCurve::kSlope];
    if (!model.is_free(t) || !(std::abs(pilot.coefficients[t]) > 2 * max_slope)) continue;
    limited->start[t] = limited->lower[t] = limited->upper[t] =
        std::copysign(max_slope, pilot.coefficients[t]);
  }
  if (limited->count_free() == model.count_free()) return {};
  Spec result = spec;
  result.nonlinear = limited;
  return result;
}

}  // namespace modelrobust
