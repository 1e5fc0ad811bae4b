#include "inference/error_scale.hpp"

#include <cmath>

#include "losses/scale.hpp"
#include "support/parallel.hpp"

namespace modelrobust {

double estimate_error_scale(const Loss& loss, const VectorView& sizes, Index rank, double edf) {
  const double residual_df = double(sizes.size()) - edf;
  if (residual_df < 1e-6) return 0;
  if (!loss.is_robust()) return std::sqrt(parallel_sum(sizes.cwiseAbs2()) / residual_df);
  // The model's terms are allowed for as in M-regression, and the smooth's in proportion.
  return estimate_median_scale(sizes, std::max<Index>(rank - 1, 0)) *
         std::sqrt(double(sizes.size() - rank) / residual_df);
}

double estimate_effective_scale(const Loss& loss, const VectorView& sizes,
                                const VectorView& robust_weights, int weight_power, double edf) {
  constexpr double kMinMeanSlope = 0.25;  // the estimate of E psi' can be near 0 in a tiny sample
  const auto n = double(sizes.size());
  if (edf >= n) return kNaN;
  // With W the loss's weight, (t W^2)' = W (2 psi' - W).
  const auto compute_slope = [&](double robust_weight) {
    const double weight = weight_power == 1 ? robust_weight : std::sqrt(robust_weight);
    const double slope = loss.evaluate(loss.invert_weight(weight)).psi_derivative;
    return weight_power == 1 ? slope : weight * (2 * slope - weight);
  };
  const double mean_slope = parallel_sum(robust_weights.unaryExpr(compute_slope)) / n;
  const double score_variance =
      parallel_sum(robust_weights.cwiseProduct(sizes).cwiseAbs2()) / (n - edf);
  return std::sqrt(score_variance * n / parallel_sum(robust_weights.cwiseAbs2())) *
         parallel_sum(robust_weights) / n / std::max(mean_slope, kMinMeanSlope);
}

}  // namespace modelrobust
