#include "numerics/scalar_minimizer.hpp"

#include <algorithm>
#include <cmath>

#include "support/job.hpp"

namespace modelrobust {
namespace {

struct ScalarSearch {
  // Whether f is lower there than at the best point so far.
  bool try_point(double at) {
    const ProgressScope progress(progress_fraction);
    throw_if_cancelled();
    const double value = f(at);
    // Differences at the level of rounding must not decide.
    const bool is_better = value + 1e-12 * std::abs(value) < best.value;
    if (is_better) best = {at, value};
    return is_better;
  }

  // f is no lower at a distance of `step` from the best point.
  Minimum refine(double low, double high, double step, double resolution) {
    while (step > resolution) {
      step /= 2;
      const double centre = best.at;
      if (centre + step < high && try_point(centre + step)) continue;
      if (centre - step > low) try_point(centre - step);
    }
    return best;
  }

  const std::function<double(double)>& f;
  double progress_fraction;  // of the remaining work, for one evaluation
  Minimum best;
};

}  // namespace

Minimum minimize_scalar(const std::function<double(double)>& f, double low, double high,
                        int grid_size, double resolution) {
  ScalarSearch search{f, 1.0 / grid_size, {high, kInfinity}};
  const double step = (high - low) / (grid_size - 1);
  for (int i = 0; i < grid_size; ++i) search.try_point(i + 1 < grid_size ? high - i * step : low);
  return search.refine(low, high, step, resolution);
}

Minimum descend_scalar(const std::function<double(double)>& f, double low, double high,
                       Minimum start, double step, double resolution) {
  ScalarSearch search{f, 0.15, start};
  while (search.best.at < high && search.try_point(std::min(search.best.at + step, high))) {
  }
  if (search.best.at == start.at) {
    while (search.best.at > low && search.try_point(std::max(search.best.at - step, low))) {
    }
  }
  return search.refine(low, high, step, resolution);
}

}  // namespace modelrobust
