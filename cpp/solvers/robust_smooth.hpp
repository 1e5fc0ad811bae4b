#pragma once

#include "solvers/problem.hpp"

namespace modelrobust {

// What a smooth is fitted to. With S = I - (I - L)^passes, the whole fit's residuals are
// (1 - mixing) residuals + mixing (I - S) target.
struct SmoothData {
  // It refers to what the problem refers to.
  static SmoothData of(const Problem& problem);

  const PointSet& point_set;
  VectorView weights;    // the user's
  VectorView target;     // the model's residuals, or y
  VectorView residuals;  // the model's, or y without one
  double centre;         // of those residuals
  Index rank;            // of the model
  double rounding;       // residuals up to this size are rounding errors
  Loss loss;
};

// Robust weights from the model's residuals alone, where the iteration starts.
Vector compute_initial_weights(const SmoothData& data, const Vector& bandwidth);

// The smooth under a robust loss, with one robust weight for each row, after at most that many
// steps. The result is exactly the plain smooth with those weights.
SmoothFit fit_robust_smooth(const SmoothData& data, const LocalSmootherOptions& options, int passes,
                            double mixing, int max_steps = 300);

inline SmoothFit fit_robust_smooth(const Problem& problem, const Tuning& tuning) {
  return fit_robust_smooth(SmoothData::of(problem), problem.make_smoother_options(tuning),
                           tuning.passes, tuning.mixing);
}

}  // namespace modelrobust
