#pragma once

#include "solvers/training_data.hpp"

namespace modelrobust {

// What a fit estimates, apart from its values for each row and its smoother's state.
struct Estimates {
  Vector coefficients;  // of the mean model
  std::vector<bool> aliased;
  Tuning tuning;                 // with a bandwidth for each of the spec's smooth_columns
  double robust_scale = kNaN;    // of the last robust stage
  double autocorrelation = 0;    // of the errors, at the median time step
  Vector variance_components{};  // one for each of the spec's random effects
  SmootherKind smoother = SmootherKind::kLocal;
  Vector log_floors{};  // one for each column, or none if no column is transformed
  std::vector<CurveStatus> param_status{};  // of a nonlinear model; only a Fitter sets it
  Family family = Family::kGaussian;
  double dispersion = kNaN;  // the error variance at the user's weight 1, if a family gives it
  bool separated = false;    // see Glm
};

// The result of a Fitter. A vector with a value for each used row is empty where the spec has no
// such stage: see BatchFitArrays.
struct Fit {
  Estimates estimates;
  bool converged = true;
  Vector model_weights;   // robust
  Vector smooth_weights;  // robust
  Vector smooth_input;    // one value for each used row, which the smoother defines
  Vector smoother_state;  // any length and layout, which the smoother defines
};

// The fitting half of a smoother: it selects its hyperparameters, and fits the model and the
// smooth. Successive responses may share what depends on the training data alone.
class Fitter {
 public:
  virtual ~Fitter() = default;

  // `y` has a value for each used row; so has `fitted`, which is written. Throws FitFailure.
  virtual Fit fit(const VectorView& y, VectorRef fitted) = 0;
};

}  // namespace modelrobust
