#include "solvers/glm.hpp"

#include <cmath>

#include "mean_models/least_squares.hpp"
#include "solvers/curve_status.hpp"
#include "solvers/linked_model.hpp"
#include "solvers/nonlinear_regression.hpp"
#include "support/parallel.hpp"
#include "support/subsample.hpp"

namespace modelrobust {
namespace {

using enum FisherScoring::Form;

constexpr struct {
  int max_steps = 200;
  Index min_subsample_rows = 2000;
  Index subsample_ratio = 32;
  double min_pivot = 1e-2;
  double start_tolerance = 1e-2;
  double min_curve_variance = 1e-6;  // of V(mean), relative to V at the mean response
  double max_exact_deviance = 1e-3;
} kGlmOptions;

// Huber's estimate, then the rejection and the test. Returns whether it converged.
bool run_scoring(FisherScoring& scoring, const FisherScoring::Solver& solve,
                 const GlmOptions& options, bool stops_if_diverging) {
  const auto converge = [&] {
    return scoring.converge(kLongStep, solve,
                            {options.tolerance, kGlmOptions.max_steps, stops_if_diverging});
  };
  bool converged = converge();
  if (scoring.is_diverging()) return false;
  if (options.rejects_gross_errors && scoring.reject_gross_errors() > 0) converged = converge();
  if (scoring.test_dispersion() && scoring.is_robust()) converged = converge();
  return converged;
}

Vector compute_leverages(const ModelMatrix& model, const Matrix& root, const Vector& weights) {
  Vector sums = Vector::Zero(model.rows()), column = make_vector(model.rows());
  for (Index j = 0; j < root.cols(); ++j) {
    model.multiply(root.col(j), column);
    assign(sums, sums + column.cwiseAbs2());
  }
  return evaluate_vector(sums.cwiseProduct(weights));
}

// A fit to a subsample saves most of the passes over many rows. Without one, the start is the
// least-squares fit of the linked data, which an outlying count hardly moves.
Vector find_linear_start(const ModelMatrix& model, LeastSquares& solver,
                         const FisherScoring& scoring) {
  const Index ratio = kGlmOptions.subsample_ratio;
  if (model.rows() / ratio < std::max(kGlmOptions.min_subsample_rows, 100 * model.cols()))
    return solver.solve(scoring.prior_weights(), scoring.predictor());
  const Indices rows = select_subsample(model.rows(), ratio);
  const Vector y = take(scoring.response(), rows), weights = take(scoring.prior_weights(), rows);
  FisherScoring part(scoring.options(), y, weights);
  return fit_linear_glm(ModelMatrix(model.select_rows(rows)), part, {kGlmOptions.start_tolerance})
      .model.coefficients;
}

// CurveProblem without its variable projection, which ignores bounds.
class BoundedProblem final : public LeastSquaresProblem {
 public:
  explicit BoundedProblem(CurveProblem& problem) : problem_(problem) {}

  double evaluate(Vector& point) override { return problem_.compute_cost(point); }
  void linearize(NormalEquations& equations) override { problem_.linearize(equations); }
  bool is_projected(Index) const override { return false; }

 private:
  CurveProblem& problem_;
};

// Each step is a nonlinear least-squares fit on the response's scale, on which the curve stays
// regular at the ends of the range. It refers to its arguments.
class CurveScoring {
 public:
  CurveScoring(const NonlinearSpec& spec, const MatrixView& columns, FisherScoring& scoring)
      : spec_(spec),
        columns_(columns),
        scoring_(scoring),
        linked_(spec, scoring.family()),
        lower_(spec.lower),
        upper_(spec.upper),
        solver_(lower_, upper_) {
    const VectorView& weights = scoring.prior_weights();
    Vector means = scoring.predictor();
    apply_inverse_link(family(), means);
    const double mean = parallel_sum(means.cwiseProduct(weights)) / parallel_sum(weights);
    typical_variance_ = compute_unit_variances(family(), Vector::Constant(1, mean))[0];
    start_weights_ = weights.cwiseQuotient(compute_unit_variances(family(), means));
    if (scoring.is_robust() || is_binary(scoring.response())) start_weights_ = weights;
    for_each_asymptote([&](Index index) {
      lower_[index] = 0;
      if (family() == Family::kBinomial) upper_[index] = 1;
    });
  }

  // Least squares may put an asymptote far outside the range, so a second fit fixes it inside.
  void find_start(const VectorView& y) {
    RegressionOptions regression;
    if (scoring_.is_robust() && family() != Family::kBinomial) regression.loss = kHuberLoss;
    const auto fit = [&](const NonlinearSpec& spec) {
      return fit_nonlinear_regression(spec, columns_, y, start_weights_, regression).coefficients;
    };
    const Vector free = fit(spec_);
    is_missing_ = free.array().isNaN();
    coefficients_ = is_missing_.select(spec_.start, free);
    NonlinearSpec fixed = spec_;
    bool is_outside = false;
    for_each_asymptote([&](Index index) {
      const double margin = 0.01 * typical_variance_, value = coefficients_[index];
      const double inside = std::clamp(
          value, family() == Family::kGamma ? std::sqrt(margin) : margin, upper_[index] - margin);
      if (value > 0 && value < upper_[index]) return;
      fixed.start[index] = fixed.lower[index] = fixed.upper[index] = inside;
      is_outside = true;
    });
    if (is_outside) coefficients_ = is_missing_.select(spec_.start, fit(fixed));
    Vector predictor = make_vector(columns_.rows());
    linked_.evaluate(columns_, coefficients_, predictor);
    scoring_.set_predictor(std::move(predictor));
  }

  void solve(VectorRef fitted) {
    CurveProblem problem = make_problem();
    BoundedProblem bounded(problem);
    solver_.minimize(bounded, coefficients_, {.tolerance = 1e-14, .max_steps = 30});
    linked_.evaluate(columns_, coefficients_, fitted);
  }

  // Whether the curve reproduces every response, some of which are at an end of the range.
  bool is_separated() const {
    const VectorView& y = scoring_.response();
    Vector means = scoring_.fitted();
    apply_inverse_link(family(), means);
    double deviance = 0;
    for (Index i = 0; i < y.size(); ++i)
      deviance += scoring_.prior_weights()[i] * compute_unit_deviance(family(), y[i], means[i]);
    return family() == Family::kBinomial && deviance < kGlmOptions.max_exact_deviance &&
           y.minCoeff() == 0 && y.maxCoeff() == 1;
  }

  Regression make_regression(bool converged) {
    scoring_.update(kUnbiased);
    CurveProblem problem = make_problem();
    NormalEquations equations;
    problem.compute_cost(coefficients_);
    problem.linearize(equations);
    Regression fit;
    fit.converged = converged;
    fit.param_status = assess_curves(
        problem, coefficients_, solver_.compute_variances(equations.products), converged,
        scoring_.estimates_dispersion() ? std::nullopt : std::optional(scoring_.dispersion()));
    fit.coefficients = is_missing_.select(kNaN, coefficients_);
    fit.aliased.assign(coefficients_.size(), false);
    return fit;
  }

 private:
  Family family() const { return scoring_.family(); }

  // visit(coefficient) for the free asymptotes of a built-in curve.
  template <class Visit>
  void for_each_asymptote(const Visit& visit) const {
    for (const Indices& slots : spec_.slots) {
      for (Index slot = 0; spec_.builtin != nullptr && slot <= BuiltinCurve::kTop; ++slot) {
        if (spec_.is_free(slots[slot])) visit(slots[slot]);
      }
    }
  }

  CurveProblem make_problem() const {
    Vector means = scoring_.predictor();
    apply_inverse_link(family(), means);
    const Vector slopes = compute_link_slopes(family(), means);
    const Vector targets =
        means + slopes.cwiseProduct(scoring_.working_response() - scoring_.predictor());
    const double min_variance = typical_variance_ * std::pow(kGlmOptions.min_curve_variance,
                                                             family() == Family::kGamma ? 4 : 1);
    const Vector weights = scoring_.working_weights()
                               .cwiseQuotient(slopes.cwiseAbs2())
                               .cwiseMin(scoring_.prior_weights() / min_variance);
    return {spec_, columns_, targets, weights, false};
  }

  const NonlinearSpec& spec_;
  MatrixView columns_;
  FisherScoring& scoring_;
  LinkedModel linked_;
  Vector lower_, upper_;
  LevenbergMarquardt solver_;
  double typical_variance_ = 1;
  Vector start_weights_;
  Vector coefficients_;
  Eigen::Array<bool, Eigen::Dynamic, 1> is_missing_;  // of a level without rows
};

}  // namespace

Glm fit_linear_glm(const ModelMatrix& model, FisherScoring& scoring, const GlmOptions& options) {
  LeastSquares solver(model);
  Glm glm;
  const Vector start = find_linear_start(model, solver, scoring);
  const auto solve = [&](VectorRef fitted) {
    glm.model.coefficients = solver.solve(scoring.working_weights(), scoring.working_response());
    model.multiply(glm.model.coefficients, fitted);
    if (solver.get_min_pivot() < kGlmOptions.min_pivot) {  // correlated terms need the digits
      assign(fitted, scoring.working_response() - fitted);
      glm.model.coefficients += solver.solve(scoring.working_weights(), fitted);
      model.multiply(glm.model.coefficients, fitted);
    }
    scoring.set_edf(double(solver.rank()));
    if (glm.separated) {
      scoring.set_pseudo_counts(
          compute_leverages(model, solver.compute_inverse_root(), scoring.working_weights()));
    }
  };
  for (const bool is_separated : {false, true}) {
    glm.separated = is_separated;
    Vector predictor = make_vector(model.rows());
    model.multiply(start, predictor);
    scoring.set_predictor(std::move(predictor));
    glm.model.converged = run_scoring(scoring, solve, options, !is_separated);
    if (!scoring.is_diverging()) break;
  }
  glm.model.aliased = solver.find_aliased();
  return glm;
}

Glm fit_nonlinear_glm(const NonlinearSpec& spec, const MatrixView& columns, FisherScoring& scoring,
                      const GlmOptions& options) {
  CurveScoring curve(spec, columns, scoring);
  const auto solve = [&](VectorRef fitted) { curve.solve(fitted); };
  const auto run = [&] {
    scoring.set_edf(double(spec.count_free()));
    return run_scoring(scoring, solve, options, false);
  };
  curve.find_start(scoring.response());
  bool converged = run();
  const bool is_separated = curve.is_separated();
  if (is_separated) {
    const VectorView& weights = scoring.prior_weights();
    const Vector pseudo_counts = weights * (double(spec.count_free()) / parallel_sum(weights));
    curve.find_start((weights.cwiseProduct(scoring.response()) + 0.5 * pseudo_counts)
                         .cwiseQuotient(weights + pseudo_counts));
    scoring.set_pseudo_counts(pseudo_counts);
    converged = run();
  }
  return {curve.make_regression(converged), is_separated};
}

}  // namespace modelrobust
