#include "numerics/levenberg_marquardt.hpp"

#include <algorithm>
#include <cmath>

#include "support/job.hpp"

namespace modelrobust {
namespace {

constexpr struct {
  double min_damping = 1e-14;     // keeps the factorisation positive despite rounding
  double max_damping = 1e16;      // beyond it, no step changes the point
  double max_inflation = 1e12;    // of a variance by collinearity, beyond which it is infinite
  double max_secant_gain = 0.03;  // relative to the cost; after a larger gain J'WJ is left as it is
  double max_remaining_gain = 100;  // over the predicted gain, when comparing with target_cost
  int slow_steps = 12;
  int max_unconfirmed_steps = 12;
  double min_gain_ratio = 1e-4;  // of the actual gain to the predicted one, in an accepted step
} kDampingOptions;

bool is_finite(const NormalEquations& equations) {
  return std::isfinite(equations.cost + equations.products.trace());
}

}  // namespace

LevenbergMarquardt::LevenbergMarquardt(const Vector& lower, const Vector& upper)
    : lower_(lower),
      upper_(upper),
      factor_(lower.size(), lower.size()),
      scales_(lower.size()),
      shifts_(lower.size()),
      step_(lower.size()),
      trial_(lower.size()) {}

template <Index kSize>
void LevenbergMarquardt::factorize(const Matrix& products) {
  const Index size = kSize > 0 ? kSize : shifts_.size();
  Eigen::Map<Matrix> factor(factor_.data(), size, size);
  for (Index i = 0; i < size; ++i) {
    if (i % 128 == 127) throw_if_cancelled();
    double pivot = products(i, i) + shifts_[i];
    for (Index j = 0; j < i; ++j) {
      double entry = products(j, i);
      for (Index k = 0; k < j; ++k) entry -= factor(i, k) * factor(k, j);
      factor(i, j) = entry;
      factor(j, i) = entry * factor(j, j);
      pivot -= entry * factor(j, i);
    }
    factor(i, i) = pivot > 1e-290 ? 1 / pivot : 0;
  }
}

template <Index kSize>
double LevenbergMarquardt::solve(const Vector& point, double damping) {
  const Index size = kSize > 0 ? kSize : point.size();
  const Vector& gradient = equations_.gradient;
  for (Index i = 0; i < size; ++i) {
    const bool is_active =
        (point[i] >= upper_[i] && gradient[i] > 0) || (point[i] <= lower_[i] && gradient[i] <= 0);
    const double min_shift = kDampingOptions.min_damping * equations_.products(i, i);
    shifts_[i] = is_active ? kInfinity : std::max(damping * scales_[i], min_shift);
  }
  factorize<kSize>(equations_.products);
  const Eigen::Map<const Matrix> factor(factor_.data(), size, size);
  for (Index i = 0; i < size; ++i) {
    double value = gradient[i];
    for (Index k = 0; k < i; ++k) value -= factor(k, i) * step_[k];
    step_[i] = value;
  }
  double gain = 0;
  for (Index i = size - 1; i >= 0; --i) {
    double value = step_[i] * factor(i, i);
    for (Index k = i + 1; k < size; ++k) value -= factor(i, k) * step_[k];
    step_[i] = value;
    if (value != 0) gain += value * (gradient[i] + shifts_[i] * value);
  }
  return gain;
}

void LevenbergMarquardt::apply_secant(const Vector& point) {
  const Index size = point.size();
  Matrix& products = trial_equations_.products;
  Vector &predicted = shifts_, &actual = step_;  // changes of the gradient
  double predicted_curvature = 0, actual_curvature = 0;
  for (Index i = 0; i < size; ++i) {
    double sum = 0;
    for (Index k = 0; k < size; ++k) sum += products(k, i) * (trial_[k] - point[k]);
    predicted[i] = sum;
    actual[i] = equations_.gradient[i] - trial_equations_.gradient[i];
    predicted_curvature += sum * (trial_[i] - point[i]);
    actual_curvature += actual[i] * (trial_[i] - point[i]);
  }
  // A larger correction comes from a curved valley, or from rounding.
  if (!(actual_curvature > 0.05 * predicted_curvature &&
        actual_curvature < 5 * predicted_curvature))
    return;
  const double added = 1 / actual_curvature, removed = 1 / predicted_curvature;
  for (Index i = 0; i < size; ++i) {
    for (Index k = 0; k < size; ++k) {
      products(k, i) += added * actual[i] * actual[k] - removed * predicted[i] * predicted[k];
    }
  }
}

LevenbergMarquardt::Summary LevenbergMarquardt::minimize(LeastSquaresProblem& problem,
                                                         Vector& point, const Options& options) {
  if (!std::isfinite(problem.evaluate(point))) return {};
  problem.linearize(equations_);
  if (!is_finite(equations_)) return {};
  for (Index i = 0; i < point.size(); ++i)
    scales_[i] = problem.is_projected(i) ? 0 : 1e-300 + equations_.products(i, i);
  double damping = options.initial_damping;
  double growth = 2;  // Nielsen's factor, which doubles with each rejected step in a row
  int unconfirmed_count = 0;
  for (int iteration = 0; iteration < options.max_steps; ++iteration) {
    if (iteration % 32 == 31) throw_if_cancelled();
    const double tolerance = iteration < kDampingOptions.slow_steps
                                 ? options.tolerance
                                 : std::max(options.tolerance, options.slow_tolerance);
    const double min_gain =
        std::max(tolerance * std::min(equations_.cost, equations_.max_reference_cost) +
                     square(options.rounding),
                 (equations_.cost - options.target_cost) / kDampingOptions.max_remaining_gain);
    double gain = compute_step(point, damping);
    // A small gain may be due to the damping alone, unless longer steps have just failed.
    if (gain <= min_gain && growth == 2 && compute_step(point, 0) > min_gain) {
      while (gain <= min_gain && damping > 1e-20) gain = compute_step(point, damping *= 1e-2);
    }
    if (gain <= min_gain || damping > kDampingOptions.max_damping) return {equations_.cost, true};

    for (Index i = 0; i < point.size(); ++i) {
      trial_[i] = std::clamp(point[i] + step_[i], lower_[i], upper_[i]);
    }
    // The cost cannot confirm a gain below its own rounding error, though the gradient still can.
    // A few such steps are accepted.
    const double noise =
        10 * options.rounding * std::sqrt(equations_.cost) + 2e-15 * equations_.cost;
    if (gain < noise && ++unconfirmed_count > kDampingOptions.max_unconfirmed_steps)
      return {equations_.cost, true};
    const double actual_gain = equations_.cost - problem.evaluate(trial_);
    const double ratio = gain < noise && actual_gain > -noise ? 1 : actual_gain / gain;
    if (ratio > kDampingOptions.min_gain_ratio) problem.linearize(trial_equations_);
    if (ratio > kDampingOptions.min_gain_ratio && is_finite(trial_equations_)) {
      for (Index i = 0; i < point.size(); ++i) {
        if (scales_[i] > 0) scales_[i] = std::max(scales_[i], trial_equations_.products(i, i));
      }
      if (options.uses_secant && gain < kDampingOptions.max_secant_gain * equations_.cost)
        apply_secant(point);
      point.swap(trial_);
      std::swap(equations_, trial_equations_);
      damping *= std::max(0.2, 1 - (2 * ratio - 1) * square(2 * ratio - 1));
      damping = std::max(damping, 1e-100);
      growth = 2;
    } else {
      damping *= growth;
      growth *= 2;
    }
  }
  return {equations_.cost, false};
}

Vector LevenbergMarquardt::compute_variances(const Matrix& products) {
  const Index size = shifts_.size();
  for (Index i = 0; i < size; ++i) {
    shifts_[i] = lower_[i] < upper_[i] ? kDampingOptions.min_damping * products(i, i) : kInfinity;
  }
  factorize<0>(products);
  Vector variances(size);
  for (Index j = 0; j < size; ++j) {
    double variance = 0;
    for (Index i = j; i < size; ++i) {  // step_ = L^-1 e_j
      step_[i] = i == j ? 1 : 0;
      for (Index k = j; k < i; ++k) step_[i] -= factor_(k, i) * step_[k];
      variance += square(step_[i]) * factor_(i, i);
    }
    const bool is_spanned =
        factor_(j, j) == 0 || !(variance * products(j, j) < kDampingOptions.max_inflation);
    variances[j] = lower_[j] == upper_[j] ? 0 : is_spanned ? kInfinity : variance;
  }
  return variances;
}

}  // namespace modelrobust
