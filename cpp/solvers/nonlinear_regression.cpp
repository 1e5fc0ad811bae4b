#include "solvers/nonlinear_regression.hpp"

#include <cmath>
#include <numeric>
#include <random>

#include "solvers/curve_grid.hpp"
#include "solvers/curve_status.hpp"
#include "solvers/projected_problem.hpp"
#include "solvers/spec.hpp"
#include "support/order_statistics.hpp"
#include "support/parallel.hpp"
#include "support/subsample.hpp"

namespace modelrobust {
namespace {

constexpr struct {
  LevenbergMarquardt::Options builtin{.tolerance = 1e-11, .slow_tolerance = 1e-9, .max_steps = 300};
  LevenbergMarquardt::Options expression{.tolerance = 1e-17, .max_steps = 100};
  double robust_tolerance = 1e-12;
  int valley_steps = 3000;
  int robust_steps = 500;
  double min_improvement = 1e-8;  // in the cost, by which a further start replaces the best
  Index subsample_rows = 1024;    // a built-in curve of twice as many rows starts from a subsample
  double start_cost_ratio = 1.3;  // of a further start on the grid, to the best cost so far
  // The gain, in error variances, for which a curve may have top < bottom.
  double reversal_penalty = 4;
  int subset_count = 100;  // of an S-estimate
} kCurveSearchOptions;

// The search for the coefficients. It refers to its arguments.
class CurveSearch {
 public:
  CurveSearch(const NonlinearSpec& spec, const MatrixView& columns, const VectorView& y,
              const VectorView& weights, const RegressionOptions& options)
      : spec_(spec),
        columns_(columns),
        y_(y),
        weights_(weights),
        options_(options),
        problem_(spec, columns, y, weights, options.loss.is_robust()),
        solver_(spec.lower, spec.upper),
        coefficients_(spec.start) {}

  // Returns whether the model is defined at the result.
  bool run() {
    const ScaleRule rule = get_scale_rule();
    // A redescending loss starts from Huber's fit, as least squares may be in another basin.
    const bool is_redescending = options_.loss.kind == Loss::Kind::kBisquare;
    problem_.set_loss(is_redescending ? kHuberLoss : options_.loss, rule);
    if (spec_.builtin == nullptr) {
      search_from_start();
    } else if (length(spec_.slots) > 1) {
      search_by_level();
    } else if (y_.size() > 2 * kCurveSearchOptions.subsample_rows) {
      search_from_subsample();
    } else {
      search_grid();
    }
    if (summary_.cost == kInfinity) return false;
    if (options_.high_breakdown) find_s_estimate();
    if (is_redescending) {
      problem_.set_loss(options_.loss, options_.high_breakdown ? ScaleRule::kFixed : rule);
      summary_ = minimize(coefficients_);
    }
    orient_logistic();
    return true;
  }

  Regression make_regression() {
    Regression fit;
    fit.param_status = assess();
    fit.coefficients = std::move(coefficients_);
    if (problem_.rank() < spec_.count_free()) mask_empty_levels(fit.coefficients);
    fit.aliased.assign(fit.coefficients.size(), false);
    fit.rank = problem_.rank();
    fit.residuals = problem_.get_residuals();
    if (options_.loss.is_robust()) fit.robust_weights = problem_.get_robust_weights();
    fit.scale = problem_.scale();
    fit.rounding = 16 * problem_.rounding();
    fit.converged = summary_.converged;
    return fit;
  }

 private:
  ScaleRule get_scale_rule() const {
    return options_.adjusted_scale ? ScaleRule::kAdjusted : ScaleRule::kMad;
  }

  LevenbergMarquardt::Options get_solver_options() const {
    auto options =
        spec_.builtin != nullptr ? kCurveSearchOptions.builtin : kCurveSearchOptions.expression;
    options.uses_secant = !problem_.loss().is_robust();
    if (problem_.loss().is_robust()) {
      options.tolerance = kCurveSearchOptions.robust_tolerance;
      options.slow_tolerance = 0;
      options.max_steps = kCurveSearchOptions.robust_steps;
    }
    options.rounding = 0.1 * problem_.rounding();
    return options;
  }

  LevenbergMarquardt::Summary minimize(Vector& point) {
    return solver_.minimize(problem_, point, get_solver_options());
  }

  // The coefficients of a fit to these rows; empty if it fails.
  Vector fit_rows(const NonlinearSpec& spec, const Indices& rows,
                  const RegressionOptions& options) const {
    const Matrix columns = take_rows(columns_, rows);
    const Vector y = take(y_, rows), weights = take(weights_, rows);
    CurveSearch search(spec, columns, y, weights, options);
    return search.run() ? std::move(search.coefficients_) : Vector();
  }

  std::vector<CurveStatus> assess() {
    NormalEquations equations;
    problem_.compute_cost(coefficients_);
    problem_.linearize(equations);
    return assess_curves(problem_, coefficients_, solver_.compute_variances(equations.products),
                         summary_.converged);
  }

  bool is_determined(bool only_linear = false) {
    const std::vector<CurveStatus> status = assess();
    for (const Indices& slots : spec_.slots) {
      for (Index slot = 0; slot < length(slots); ++slot) {
        if (only_linear && !spec_.curve->is_linear(slot)) continue;
        if (status[slots[slot]] >= CurveStatus::kUndetermined) return false;
      }
    }
    return true;
  }

  // From the user's start: least squares unless a gross value would ruin that, and then the loss.
  void search_from_start() {
    const Loss loss = problem_.loss();
    if (problem_.has_gross_values()) {
      summary_ = minimize(coefficients_);
      return;
    }
    problem_.set_loss({}, ScaleRule::kFixed);
    summary_ = minimize(coefficients_);
    if (summary_.cost == kInfinity) return;
    if (!is_determined()) search_by_projection();
    if (!loss.is_robust()) return;
    problem_.set_loss(loss, get_scale_rule());
    summary_ = minimize(coefficients_);
  }

  // The plain search may have stopped in a narrow valley, or where the model no longer depends on
  // some coefficient. Variable projection is less prone to both.
  void search_by_projection() {
    const auto retry = [&](auto&& problem, Vector point, int max_steps) {
      LevenbergMarquardt::Options options = get_solver_options();
      options.max_steps = max_steps;
      options.uses_secant = false;
      const auto summary = solver_.minimize(problem, point, options);
      const double slack = kCurveSearchOptions.min_improvement * summary_.cost +
                           100 * options.rounding * std::sqrt(summary_.cost);
      if (!(summary.cost < summary_.cost + (summary.converged ? slack : 0))) return;
      summary_ = summary;
      coefficients_ = std::move(point);
    };
    const LevenbergMarquardt::Summary plain = summary_;
    const Vector plain_point = coefficients_;
    const int steps = kCurveSearchOptions.expression.max_steps;
    if (!plain.converged) retry(ProjectedProblem(problem_), plain_point, steps);
    // A search that goes on with its linear coefficients determined is approaching a limit.
    if (!is_determined(!plain.converged)) retry(ProjectedProblem(problem_), spec_.start, steps);
    // A much lower cost shows a valley rather than an optimum at infinity. Projection may have
    // exchanged two like terms on the way, so the plain search is preferred if it gets as far.
    if (summary_.cost < 0.99 * plain.cost) {
      retry(problem_, spec_.start, kCurveSearchOptions.valley_steps);
    }
  }

  // The cost, with a penalty if the names `bottom` and `top` would mislead.
  double penalize_reversal(const Vector& point, double cost) const {
    const Indices& slots = spec_.slots[0];
    if (!spec_.builtin->has_log_input() || is_symmetric() ||
        point[slots[BuiltinCurve::kBottom]] <= point[slots[BuiltinCurve::kTop]]) {
      return cost;
    }
    const auto df = double(std::max<Index>(y_.size() - problem_.rank(), 1));
    return cost * (1 + kCurveSearchOptions.reversal_penalty / df);
  }

  // Whether a logistic start is within about a grid step of the best fit, to which it would lead.
  bool is_near_best(const Vector& point) const {
    const Index location = spec_.slots[0][BuiltinCurve::kLocation],
                slope = spec_.slots[0][BuiltinCurve::kSlope];
    const double ratio = point[slope] / coefficients_[slope];
    return ratio > 0.55 && ratio < 1.8 &&
           std::abs((point[location] - coefficients_[location]) * point[slope]) < 0.7;
  }

  void search_grid() {
    // The grid has no axis for a fifth coefficient, so its costs then say little.
    const double ratio =
        spec_.curve->count_slots() > 4 ? 1e3 : kCurveSearchOptions.start_cost_ratio;
    const bool is_robust = problem_.loss().is_robust();
    double best_cost = kInfinity;
    for (auto& [cost, point] : find_curve_starts(problem_, is_symmetric() ? ratio : 10 * ratio)) {
      if (is_symmetric() && cost > ratio * best_cost) break;
      if (is_symmetric() && best_cost < kInfinity && is_near_best(point)) continue;
      const double target = best_cost * (1 - kCurveSearchOptions.min_improvement);
      LevenbergMarquardt::Options options = get_solver_options();
      if (!is_robust) options.target_cost = target;
      const auto summary = solver_.minimize(problem_, point, options);
      // Robust costs have different weights, so the scales are compared.
      const double score =
          penalize_reversal(point, is_robust ? square(problem_.scale()) : summary.cost);
      if (summary.cost == kInfinity || !(score < target)) continue;
      best_cost = score;
      summary_ = summary;
      coefficients_.swap(point);
      if (is_robust && is_symmetric()) break;
    }
    if (!is_robust || !is_symmetric() || best_cost == kInfinity) return;
    // The weighted squares majorise the loss, so a grid point that lowers them is a better fit.
    for (auto& [cost, point] : find_curve_starts(problem_, 1)) {
      if (cost >= summary_.cost) break;
      coefficients_.swap(point);
      summary_ = minimize(coefficients_);
    }
  }

  void search_from_subsample() {
    const Indices rows = select_spread_indices(y_.size(), kCurveSearchOptions.subsample_rows);
    Vector start = fit_rows(spec_, rows, options_);
    if (start.size() == 0) return;
    coefficients_ = std::move(start);
    summary_ = minimize(coefficients_);
  }

  // Fits each level alone; again with the shared coefficients at their medians; then all together.
  void search_by_level() {
    const std::vector<Indices> groups = spec_.group_rows(columns_);
    const Index slot_count = spec_.curve->count_slots();
    NonlinearSpec single{spec_.curve,
                         spec_.builtin,
                         spec_.input_columns,
                         -1,
                         {Indices(slot_count)},
                         Vector::Zero(slot_count),
                         Vector::Zero(slot_count),
                         Vector::Zero(slot_count),
                         {}};
    Indices shared;
    for (Index slot = 0; slot < slot_count; ++slot) {
      const Index index = spec_.slots[0][slot];
      single.slots[0][slot] = index < 0 ? -1 : slot;
      if (index < 0) continue;
      single.start[slot] = spec_.start[index];
      single.lower[slot] = spec_.lower[index];
      single.upper[slot] = spec_.upper[index];
      if (spec_.is_free(index) && index == spec_.slots[1][slot]) shared.push_back(slot);
    }
    Matrix estimates(length(groups), slot_count);
    Index fitted_count = 0;
    const auto fit_levels = [&] {
      fitted_count = 0;
      for (Index level = 0; level < length(groups); ++level) {
        if (groups[level].empty()) continue;
        for (Index slot = 0; slot < slot_count; ++slot) {
          const Index index = spec_.slots[level][slot];
          if (index < 0 || std::ranges::count(shared, slot) > 0) continue;
          single.start[slot] = spec_.start[index];
          single.lower[slot] = spec_.lower[index];
          single.upper[slot] = spec_.upper[index];
        }
        const Vector point = fit_rows(single, groups[level], options_);
        if (point.size() == 0) return false;
        estimates.row(fitted_count++) = point;
        for (Index slot = 0; slot < slot_count; ++slot) {
          if (single.slots[0][slot] >= 0) coefficients_[spec_.slots[level][slot]] = point[slot];
        }
      }
      return true;
    };
    if (!fit_levels()) return;
    if (shared.empty()) {
      summary_ = minimize(coefficients_);
      return;
    }
    // One level may be flat or incomplete, so the shared values of a few levels are tried too.
    const Matrix separate = estimates.topRows(fitted_count);
    Vector best;
    for (Index candidate = -1; candidate < std::min<Index>(separate.rows(), 3); ++candidate) {
      for (const Index slot : shared) {
        single.start[slot] = single.lower[slot] = single.upper[slot] =
            candidate < 0 ? compute_median(separate.col(slot)) : separate(candidate, slot);
      }
      if (!fit_levels()) continue;
      const auto summary = minimize(coefficients_);
      if (!(summary.cost < summary_.cost * (1 - 1e-9))) continue;
      summary_ = summary;
      best = coefficients_;
    }
    if (best.size() > 0) coefficients_ = best;
  }

  // Minimises the breakdown scale, from the current fit or a better fit to a small random subset.
  void find_s_estimate() {
    const auto compute_scale = [&](const Vector& point) {
      const bool is_defined = point.size() > 0 && std::isfinite(problem_.compute_cost(point));
      return is_defined ? problem_.estimate_scale(ScaleRule::kBreakdown) : kInfinity;
    };
    double min_scale = compute_scale(coefficients_);
    NonlinearSpec restarted = spec_;
    if (spec_.builtin == nullptr) restarted.start = coefficients_;
    std::mt19937_64 random(0);  // NOLINT(bugprone-random-generator-seed): results must repeat
    Indices order(y_.size());
    std::iota(order.begin(), order.end(), 0);
    const Index size = std::min(y_.size(), problem_.rank() + 1);
    // With several levels, each has had subsets of its own.
    const int subset_count = length(spec_.slots) == 1 ? kCurveSearchOptions.subset_count : 0;
    for (int subset = 0; subset < subset_count; ++subset) {
      for (Index k = 0; k < size; ++k)
        std::swap(order[k], order[k + Index(random() % (order.size() - k))]);
      Vector point = fit_rows(restarted, Indices(order.begin(), order.begin() + size), {});
      const double scale = compute_scale(point);
      if (!(scale < min_scale)) continue;
      min_scale = scale;
      coefficients_ = point;
    }
    problem_.set_loss(kBreakdownLoss, ScaleRule::kBreakdown);
    problem_.reweight_at(coefficients_);
    minimize(coefficients_);
  }

  // Whether exchanging the asymptotes and negating the slope gives the same curves.
  bool is_symmetric(Index level = 0) const {
    using enum BuiltinCurve::Slot;
    const Indices& slots = spec_.slots[level];
    return spec_.builtin != nullptr && spec_.builtin->kind() == BuiltinCurve::Kind::kLogLogistic4 &&
           spec_.is_free(slots[kBottom]) && spec_.is_free(slots[kTop]) &&
           spec_.is_free(slots[kSlope]);
  }

  // Makes bottom < top in each level whose three coefficients are its own.
  void orient_logistic() {
    using enum BuiltinCurve::Slot;
    if (spec_.builtin == nullptr) return;
    for (const Index slot : {kBottom, kTop, kSlope}) {
      if (length(spec_.slots) > 1 && spec_.slots[0][slot] == spec_.slots[1][slot]) return;
    }
    for (Index level = 0; level < length(spec_.slots); ++level) {
      const Indices& slots = spec_.slots[level];
      if (!is_symmetric(level) || coefficients_[slots[kBottom]] <= coefficients_[slots[kTop]])
        continue;
      std::swap(coefficients_[slots[kBottom]], coefficients_[slots[kTop]]);
      coefficients_[slots[kSlope]] *= -1;
    }
  }

  void mask_empty_levels(Vector& coefficients) const {
    std::vector<bool> has_rows(coefficients.size());
    for (const auto& segment : problem_.segments()) {
      for (const Index index : spec_.slots[segment.level]) {
        if (index >= 0) has_rows[index] = true;
      }
    }
    for (Index t = 0; t < coefficients.size(); ++t) {
      if (!has_rows[t]) coefficients[t] = kNaN;
    }
  }

  const NonlinearSpec& spec_;
  MatrixView columns_;
  VectorView y_;
  VectorView weights_;
  RegressionOptions options_;
  CurveProblem problem_;
  LevenbergMarquardt solver_;
  Vector coefficients_;
  LevenbergMarquardt::Summary summary_;
};

}  // namespace

Regression fit_nonlinear_regression(const NonlinearSpec& spec, const MatrixView& columns,
                                    const VectorView& y, const VectorView& weights,
                                    const RegressionOptions& options) {
  if (spec.builtin != nullptr && spec.builtin->has_log_input() &&
      columns.col(spec.input_columns[0]).minCoeff() < 0) {
    throw FitFailure(FitStatus::kNegativeDose, spec.input_columns[0]);
  }
  CurveSearch search(spec, columns, y, weights, options);
  if (!search.run()) throw FitFailure(FitStatus::kUndefinedModel);
  return search.make_regression();
}

}  // namespace modelrobust
