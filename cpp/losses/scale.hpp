#pragma once

#include "support/types.hpp"

// Estimates of a standard deviation from absolute residuals.
namespace modelrobust {

// The median without the `skipped` smallest sizes, over 0.6745. A guess only saves time.
double estimate_median_scale(const VectorView& sizes, Index skipped, double guess = kNaN);

// The bisquare constant of an S-estimate that half the rows can break, and no fewer.
inline constexpr double kBreakdownConstant = 1.54764;

// The s with sum bounded_bisquare(size / (kBreakdownConstant s)) = (n - rank) / 2; 0 if too few
// sizes are positive.
double estimate_breakdown_scale(const VectorView& sizes, Index rank, double guess = kNaN);

}  // namespace modelrobust
