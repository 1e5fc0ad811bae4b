#include "solvers/regression.hpp"

#include "solvers/m_regression.hpp"
#include "solvers/s_estimate.hpp"
#include "support/parallel.hpp"

namespace modelrobust {

Regression fit_regression(const ModelMatrix& model, const VectorView& y, const VectorView& weights,
                          const RegressionOptions& options) {
  Regression fit;
  LeastSquares solver(model);
  fit.coefficients = solver.solve(weights, y);
  fit.aliased = solver.find_aliased();
  fit.rank = solver.rank();
  fit.residuals = make_vector(y.size());
  model.subtract(y, fit.coefficients, fit.residuals);

  if (!options.loss.is_robust()) {
    // Solving for the residuals recovers the digits that correlated terms or a close fit need.
    const double size = fit.coefficients.lpNorm<1>();
    if (solver.get_min_pivot() < 0.1 || parallel_max(fit.residuals.array().abs()) < 1e-3 * size) {
      fit.coefficients += solver.solve(weights, fit.residuals);
      model.subtract(y, fit.coefficients, fit.residuals);
    }
    fit.rounding = estimate_rounding_error(fit.coefficients);
    return fit;
  }

  MRegression iteration(model, y, weights, solver, fit);
  if (options.high_breakdown) {
    iteration.start_from(find_s_estimate_start(model, y, weights, fit));
    iteration.run(kBreakdownLoss, ScaleRule::kBreakdown, 1e-7);
    iteration.run(options.loss, ScaleRule::kFixed);
  } else {
    iteration.run(options.loss, options.adjusted_scale ? ScaleRule::kAdjusted : ScaleRule::kMad);
  }
  return fit;
}

}  // namespace modelrobust
