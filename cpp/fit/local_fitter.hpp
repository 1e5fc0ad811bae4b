#pragma once

#include "fit/regression_fit.hpp"

namespace modelrobust {

// The two-stage fit: the model, if the spec has one, then a local polynomial smooth. Its
// smooth_input is the z for which the smooth is L z, and its smoother_state is a PackedGrid of L z,
// or empty.
class LocalFitter final : public RegressionFitter {
 public:
  using RegressionFitter::RegressionFitter;

  Fit fit(const VectorView& y, VectorRef fitted) override;

 private:
  Tuning select_tuning(const Problem& problem) const;
  // The smooth's values go to `values`, which saves a copy of them.
  SmoothFit fit_plain_smooth(const Problem& problem, const Tuning& tuning, VectorRef values);

  std::unique_ptr<LocalSmoother> cached_smoother_;  // for the next response
};

}  // namespace modelrobust
