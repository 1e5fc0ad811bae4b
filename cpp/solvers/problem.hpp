#pragma once

#include "solvers/training_data.hpp"

namespace modelrobust {

// A response whose model is fitted, and whose smooth is still to come.
struct Problem {
  const Spec& spec;
  const TrainingData& training;
  VectorView y;
  const Regression& model;  // empty, with rank 0, if the spec has none

  VectorView get_smoothing_target() const {
    return spec.smooths_residuals() ? VectorView(model.residuals) : y;
  }
  LocalSmootherOptions make_smoother_options(const Tuning& tuning) const {
    return spec.make_smoother_options(tuning.bandwidth, training.size(), tuning.passes);
  }
};

// The smooth at fixed settings, before it is multiplied by the mixing.
struct SmoothFit {
  Vector input;           // z, from compute_multipass_input
  Vector values;          // L z at the rows
  Vector robust_weights;  // empty under the squared loss
  double scale = kNaN;    // under a robust loss, of the error at weight 1
  bool converged = true;
  Vector grid;  // LocalSmoother::pack_grid
};

}  // namespace modelrobust
