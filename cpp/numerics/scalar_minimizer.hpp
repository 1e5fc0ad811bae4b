#pragma once

#include <functional>

#include "support/types.hpp"

namespace modelrobust {

struct Minimum {
  double at;
  double value;
};

// The least of f on [low, high]: the best of `grid_size` even steps from high to low, then refined
// between its neighbours to about `resolution`. Of equal values the highest argument wins.
Minimum minimize_scalar(const std::function<double(double)>& f, double low, double high,
                        int grid_size, double resolution);

// The local minimum that steps downhill from `start` reach, refined in the same way.
Minimum descend_scalar(const std::function<double(double)>& f, double low, double high,
                       Minimum start, double step, double resolution);

}  // namespace modelrobust
