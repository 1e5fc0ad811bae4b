#include "solvers/robust_weights.hpp"

#include <cmath>

#include "losses/scale.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr struct {
  double scale_factor = 1.5;        // by which the loss's constant is widened
  double taper_start = 4;           // in scales
  double taper_end = 8;             // where the weight reaches 0
  double normal_mean_square = 0.9;  // of N(0, 1) under the weights of refine_scale
} kWeightOptions;

template <class Array>
auto taper(const Array& t) {
  return 1 - ((t - kWeightOptions.taper_start) *
              (1 / (kWeightOptions.taper_end - kWeightOptions.taper_start)))
                 .max(0.0)
                 .min(1.0)
                 .square();
}

// A root mean square with the weights min(1, 2 / t)^4, which varies less than a median.
double refine_scale(const Vector& sizes, double scale, Index skipped) {
  const Eigen::Vector2d sums = sum_chunks(sizes.size(), [&](Index begin, Index count) {
    const auto t2 = (sizes.segment(begin, count).array() * (1 / scale)).min(1e3).square();
    const auto weights = (4 / t2.max(4.0)).square();
    return Eigen::Vector2d(weights.sum(), (weights * t2).sum());
  });
  const double dof = std::max(sums[0] - double(skipped), 1.0);
  return scale * std::sqrt(sums[1] / (kWeightOptions.normal_mean_square * dof));
}

}  // namespace

void RobustWeights::estimate_scales(const Vector& sizes, Index skipped, double min_scale) {
  median_scale_ = std::max(estimate_median_scale(sizes, skipped, median_scale_), min_scale);
  scale_ = std::max(refine_scale(sizes, median_scale_, skipped), min_scale);
  local_scales_ = local_.estimate_local_scales(sizes, scale_);
}

void RobustWeights::compute_weights(Vector& sizes, VectorRef weights) const {
  const bool has_min_scales = min_scales_.size() > 0;
  if (has_min_scales) assign(sizes, sizes.array() * scale_ / min_scales_.array().max(scale_));
  for (const auto& [row, scale] : local_scales_) {
    sizes[row] *=
        std::min((has_min_scales ? std::max(min_scales_[row], scale_) : scale_) / scale, 1.0);
  }
  loss_.compute_weights(sizes, kWeightOptions.scale_factor * scale_, weights);
  assign(weights, (weights.array() * taper(sizes.array() * (1 / scale_))).square());
}

}  // namespace modelrobust
