#include "numerics/anderson.hpp"

namespace modelrobust {

Vector& AndersonAccelerator::rotate_history(History& history, Index size) {
  for (Index age = length(history) - 1; age > 0; --age) history[age].swap(history[age - 1]);
  if (history[0].size() != size) history[0] = make_vector(size);
  return history[0];
}

Eigen::Vector2d AndersonAccelerator::solve_coefficients() const {
  constexpr double kMinIndependentFraction = 1e-4;  // of the second difference's squared norm
  const Vector& step = steps_[0];
  const Vector& previous = get_entry(steps_, 1);
  const Vector& oldest = get_entry(steps_, 2);
  using Sums = Eigen::Array<double, 5, 1>;
  const Sums sums = sum_chunks(step.size(), [&](Index begin, Index count) {
    Sums part = Sums::Zero();
    for (Index i = begin; i < begin + count; ++i) {
      const double first = step[i] - previous[i], second = previous[i] - oldest[i];
      part +=
          Sums(first * first, second * second, first * second, first * step[i], second * step[i]);
    }
    return part;
  });
  if (sums[0] == 0) return {0, 0};
  const double overlap = sums[2] / sums[0];
  const double residual_norm2 = sums[1] - overlap * sums[2];
  const bool independent = residual_norm2 > kMinIndependentFraction * sums[1];
  const double second = independent ? (sums[4] - overlap * sums[3]) / residual_norm2 : 0;
  return {sums[3] / sums[0] - overlap * second, second};
}

}  // namespace modelrobust
