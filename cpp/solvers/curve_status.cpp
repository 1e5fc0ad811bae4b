#include "solvers/curve_status.hpp"

#include <algorithm>
#include <cmath>

namespace modelrobust {
namespace {

// Normal quantiles of the tests' levels.
constexpr struct {
  double builtin_trend = 2.326;     // 1%
  double expression_trend = 1.645;  // 5%
  double plateau = 1.645;
} kCurveStatusOptions;

// Whether F on these degrees of freedom exceeds the normal quantile, by Paulson's approximation.
// That is too conservative for a denominator of 1 or 2, where F > 1e4 has p < 0.01.
bool is_significant(double f, double numerator_df, double denominator_df, double quantile) {
  if (!(f > 0) || f > 1e4) return f > 0;
  const double a = 2 / (9 * numerator_df), b = 2 / (9 * denominator_df), root = std::cbrt(f);
  return (1 - b) * root - (1 - a) > quantile * std::sqrt(a + b * square(root));
}

// The rows [begin, end) of one level. Under a robust loss the squares are Huber's, at the fit's
// scale, so that one outlier neither makes nor hides a trend.
class LevelRows {
 public:
  LevelRows(const CurveProblem& problem, Index begin, Index end)
      : weights_(problem.prior_weights().segment(begin, end - begin)),
        response_(problem.response().segment(begin, end - begin)),
        residuals_(problem.residuals().segment(begin, end - begin)),
        threshold_(problem.loss().is_robust() ? Loss::kHuberConstant * problem.scale()
                                              : kInfinity) {}

  // The cost of the best constant, less that of the curve.
  double compute_gain() const {
    double centre = weights_.dot(response_) / weights_.sum();
    for (int step = 0; step < 10 && threshold_ < kInfinity; ++step) {
      const auto sizes = weights_.array().sqrt() * (response_.array() - centre).abs();
      const auto robust = weights_.array() * threshold_ / sizes.max(threshold_);
      centre = (robust * response_.array()).sum() / robust.sum();
    }
    return sum_loss(response_.array() - centre) - sum_loss(residuals_.array());
  }

  // sum psi^2 / mean psi', which is the residual sum of squares under the squared loss
  double compute_dispersion(Index row_count) const {
    const auto squares = weights_.array() * residuals_.array().square();
    const auto outliers = double((squares > square(threshold_)).count());
    return squares.min(square(threshold_)).sum() / std::max(1 - outliers / double(row_count), 0.25);
  }

 private:
  template <class Array>
  double sum_loss(const Array& residuals) const {
    if (threshold_ == kInfinity) return (weights_.array() * residuals.square()).sum();
    const auto sizes = weights_.array().sqrt() * residuals.abs();
    return (sizes.min(threshold_) * (2 * sizes - sizes.min(threshold_))).sum();
  }

  VectorView weights_;
  VectorView response_;
  VectorView residuals_;
  double threshold_;
};

}  // namespace

std::vector<CurveStatus> assess_curves(const CurveProblem& problem, const Vector& coefficients,
                                       const Vector& variances, bool converged,
                                       std::optional<double> known_variance) {
  using enum BuiltinCurve::Slot;
  const NonlinearSpec& spec = problem.spec();
  std::vector<CurveStatus> status(coefficients.size(), CurveStatus::kOk);
  const auto raise = [&](Index index, CurveStatus value) {
    if (spec.is_free(index)) status[index] = std::max(status[index], value);
  };
  for (Index t = 0; t < coefficients.size(); ++t) {
    if (coefficients[t] == spec.lower[t] || coefficients[t] == spec.upper[t]) {
      raise(t, spec.builtin != nullptr ? CurveStatus::kUndetermined : CurveStatus::kAtBound);
    }
    if (variances[t] == kInfinity) raise(t, CurveStatus::kUndetermined);
  }

  const double df = known_variance
                        ? kInfinity
                        : double(std::max<Index>(problem.count_rows() - problem.rank(), 1));
  const double error_variance = known_variance.value_or(std::max(
      LevelRows(problem, 0, problem.response().size()).compute_dispersion(problem.count_rows()) /
          df,
      square(100 * problem.rounding())));
  const auto& segments = problem.segments();
  for (auto first = segments.begin(), last = first; first != segments.end(); first = last) {
    while (last != segments.end() && last->level == first->level) ++last;
    const Index begin = first->begin, end = (last - 1)->begin + (last - 1)->count;
    const Indices& slots = spec.slots[first->level];
    // Other levels may determine a shared coefficient.
    const auto raise_slot = [&](Index slot, CurveStatus value) {
      if (spec.is_own(first->level, slot)) raise(slots[slot], value);
    };

    const auto free_count = std::ranges::count_if(slots, [&](Index t) { return spec.is_free(t); });
    const auto trend_df = double(std::max<Index>(free_count - 1, 1));
    if (!is_significant(LevelRows(problem, begin, end).compute_gain() / trend_df / error_variance,
                        trend_df, df,
                        spec.builtin != nullptr ? kCurveStatusOptions.builtin_trend
                                                : kCurveStatusOptions.expression_trend)) {
      for (Index slot = 0; slot < length(slots); ++slot) {
        if (spec.builtin != nullptr || !spec.curve->is_linear(slot))
          raise_slot(slot, CurveStatus::kFlat);
      }
      continue;
    }
    if (spec.builtin == nullptr) continue;
    if (spec.find_step(first->level, problem.inputs().col(0).segment(begin, end - begin),
                       problem.get_output(kTop).segment(begin, end - begin))) {
      for (Index slot = kLocation; slot < length(slots); ++slot)
        raise_slot(slot, CurveStatus::kUndetermined);
    }

    // An asymptote is unbounded if 1 / (top - bottom) may be 0, as in Fieller's theorem.
    const auto get_value = [&](Index slot) {
      return slots[slot] >= 0 ? coefficients[slots[slot]] : 0;
    };
    const double span = get_value(kTop) - get_value(kBottom);
    for (const Index slot : {kBottom, kTop}) {
      // The derivative is the fraction of the way to this asymptote.
      const double max_fraction = problem.get_output(slot).segment(begin, end - begin).maxCoeff();
      if (spec.is_free(slots[slot]) && max_fraction < 0.99 &&
          !is_significant(square(span) / (error_variance * variances[slots[slot]]), 1, df,
                          kCurveStatusOptions.plateau)) {
        raise_slot(slot, CurveStatus::kNoPlateau);
        for (Index other = kLocation; other < length(slots); ++other) {
          if (other != kSlope) raise_slot(other, CurveStatus::kNoPlateau);
        }
      } else if (max_fraction < 0.5) {
        raise_slot(slots[kLocation] >= 0 ? Index{kLocation} : slot, CurveStatus::kExtrapolated);
      }
    }
  }
  // A search also runs out of steps if the optimum is at infinity, and then that is the cause.
  if (!converged && std::ranges::max(status) < CurveStatus::kUndetermined) {
    for (Index t = 0; t < coefficients.size(); ++t) raise(t, CurveStatus::kNotConverged);
  }
  return status;
}

}  // namespace modelrobust
