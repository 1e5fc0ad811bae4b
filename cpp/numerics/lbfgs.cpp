#include "numerics/lbfgs.hpp"

#include <algorithm>
#include <cmath>

#include "support/job.hpp"

namespace modelrobust {

Vector LbfgsMinimizer::compute_direction(Vector gradient, const Vector& curvature) const {
  Vector loadings(length(history_));
  for (Index i = 0; i < length(history_); ++i) {
    const auto& [step, change] = history_[i];
    loadings[i] = step.dot(gradient) / step.dot(change);
    gradient -= loadings[i] * change;
  }
  Vector direction = gradient.cwiseQuotient(curvature);
  if (!history_.empty()) {
    const auto& [step, change] = history_.front();
    direction *=
        std::clamp(step.dot(change) / change.dot(change.cwiseQuotient(curvature)), 0.3, 3.);
  }
  for (Index i = length(history_) - 1; i >= 0; --i) {
    const auto& [step, change] = history_[i];
    direction += (loadings[i] - change.dot(direction) / step.dot(change)) * step;
  }
  return -direction;
}

double LbfgsMinimizer::minimize(const Objective& objective, const Vector& lower,
                                const Vector& upper, const Options& options, Vector& point) {
  point = point.cwiseMax(lower).cwiseMin(upper);
  ObjectiveValue current = objective(point);
  double step_factor = 1;
  int small_gain_count = 0;
  for (int count = 1; count < options.max_evaluations && std::isfinite(current.value); ++count) {
    throw_if_cancelled();
    const auto slopes = current.gradient.array();
    const Vector is_free = 1 - ((point.array() <= lower.array() && slopes > 0) ||
                                (point.array() >= upper.array() && slopes < 0))
                                   .cast<double>();
    const Vector gradient = current.gradient.cwiseProduct(is_free);
    const Vector direction = compute_direction(gradient, current.curvature).cwiseProduct(is_free);
    const Vector trial =
        (point + step_factor * direction.cwiseMax(-options.max_step).cwiseMin(options.max_step))
            .cwiseMax(lower)
            .cwiseMin(upper);
    const double predicted_gain = gradient.dot(point - trial);
    if (!(predicted_gain > 0.1 * options.tolerance)) {
      if (history_.empty() || predicted_gain >= 0) break;
      history_.clear();  // clipping turned the direction uphill
      continue;
    }
    ObjectiveValue next = objective(trial);
    Update update{trial - point, (next.gradient - current.gradient).cwiseProduct(is_free)};
    // A rejected step measures the curvature as well as an accepted one.
    if (update.step.dot(update.gradient_change) > 0.01 * predicted_gain) {
      history_.push_front(std::move(update));
      if (length(history_) > options.history_size) history_.pop_back();
    }
    const double gain = current.value - next.value;
    if (!(gain > 0)) {
      step_factor *= 0.5;
      continue;
    }
    step_factor = std::min(1.0, 2 * step_factor);
    point = trial;
    current = std::move(next);
    small_gain_count = gain < options.tolerance ? small_gain_count + 1 : 0;
    if (small_gain_count == 2) break;
  }
  return current.value;
}

}  // namespace modelrobust
