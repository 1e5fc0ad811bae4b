#pragma once

#include "kernel_sums/lattice.hpp"
#include "smoothers/local/smoother.hpp"

namespace modelrobust {

struct GridPlan {
  std::vector<Axis> axes;
  double density;      // nodes per bandwidth on the even axes
  double nanoseconds;  // of one solve and pass
};

// Whether the kernel is a product over the axes, so that its sums are convolutions.
inline bool is_separable(const LocalSmootherOptions& options) {
  return options.kernel == Kernel::kGaussian && options.neighbour_count == 0;
}

// A lattice that should meet the tolerance, with at least `min_density`; nullopt if too large.
std::optional<GridPlan> plan_grid(const PointSet& sources, const PointSet& targets,
                                  const LocalSmootherOptions& options, double min_density = 0);

}  // namespace modelrobust
