#pragma once

#include "fit/fitter.hpp"

namespace modelrobust {

// Fits the model and a Gaussian process jointly. Its smooth_input is each row's weight in its
// site's mean, and its smoother_state is a GpState. It refers to its arguments.
class GpFitter final : public Fitter {
 public:
  GpFitter(const Spec& spec, const TrainingData& training) : spec_(spec), training_(training) {}

  Fit fit(const VectorView& y, VectorRef fitted) override;

 private:
  Fit fit_nonlinear(const Spec& pilot_spec, const VectorView& y, VectorRef fitted);

  const Spec& spec_;
  const TrainingData& training_;
};

// The floor of each smoothing variable that the spec transforms or, if it leaves that open, whose
// logarithm the Gaussian process's likelihood prefers; 0 for other columns.
Vector select_log_floors(const Spec& spec, const TrainingData& training, const VectorView& y);

}  // namespace modelrobust
