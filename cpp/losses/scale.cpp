#include "losses/scale.hpp"

#include <cmath>

#include "losses/loss.hpp"
#include "support/order_statistics.hpp"
#include "support/parallel.hpp"

namespace modelrobust {

double estimate_median_scale(const VectorView& sizes, Index skipped, double guess) {
  constexpr double kNormalQuartile = 0.6745;
  const Index last = sizes.size() - 1;
  const double position = 0.5 * double(std::clamp<Index>(skipped, 0, last) + last);
  return select_order_statistic(sizes, position, guess * kNormalQuartile) / kNormalQuartile;
}

double estimate_breakdown_scale(const VectorView& sizes, Index rank, double guess) {
  const double expected = 0.5 * double(sizes.size() - rank);
  double scale = guess > 0 ? guess : estimate_median_scale(sizes, rank);
  // Newton's method on log s, with bounded steps: the sum falls as s grows.
  for (int step = 0; step < 100 && scale > 0; ++step) {
    const auto t = sizes.array() * (1 / (kBreakdownConstant * scale));
    const auto t2 = t.min(1.0).square();
    const double excess = parallel_sum(bounded_bisquare(t)) - expected;
    const double slope = 6 * parallel_sum(t2 * (1 - t2).square());
    if (slope == 0 && excess <= 0)
      return step == 0 && guess > 0 ? estimate_breakdown_scale(sizes, rank) : 0;
    const double limit = step < 40 ? 0.7 : 0.1;
    const double change = std::clamp(excess / slope, -limit, limit);
    scale *= std::exp(change);
    if (std::abs(change) < 1e-7) break;
  }
  return scale;
}

}  // namespace modelrobust
