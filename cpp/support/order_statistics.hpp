#pragma once

#include "support/types.hpp"

namespace modelrobust {

// The value at a position of the sorted values, counted from 0 and interpolated if fractional.
// A `hint` near the answer saves time and does not change the result.
double select_order_statistic(const VectorView& values, double position, double hint = kNaN);

inline double compute_median(const VectorView& values) {
  return select_order_statistic(values, 0.5 * double(values.size() - 1));
}

}  // namespace modelrobust
