#pragma once

#include "inference/hat_operator.hpp"

namespace modelrobust {

// A named criterion at one bandwidth, as a function of the mixing. Residuals and tr H are linear in
// the mixing, so trying another costs no smoothing.
//   PRESS    sum w (y_i - fit without row i)^2
//   PRESS*   PRESS / (n - tr H)
//   PRESS**  PRESS / (n - tr H + (n - 1) (SST - SSE) / SST)
//   GCV      n SSE / (n - tr H)^2
//   AICc     log(SSE / n) + 1 + 2 (tr H + 1) / (n - tr H - 2)
// Given a `scale`, each squared residual is replaced by the bisquare loss at that scale.
class CriterionCurve {
 public:
  // `residuals` are the model's; y itself if the fit has no model. `scale` may be NaN. If
  // `is_relaxed`, the smoother has a search's tolerance.
  CriterionCurve(Criterion criterion, const HatOperator& fit, const VectorView& y,
                 const VectorView& residuals, const Tuning& tuning, double scale,
                 bool is_relaxed = false);
  // The same for a fit whose residuals, leave-one-out residuals and tr H are known, at mixing 0.
  CriterionCurve(Criterion criterion, const TrainingData& training,
                 const VectorView& robust_weights, const VectorView& y, const Vector& residuals,
                 const Vector& left_out, double trace, double scale);

  // Infinite where it is not defined.
  double operator()(double mixing) const;

 private:
  // start - mixing * slope
  struct Line {
    Vector start;
    Vector slope;
  };

  void compute_leave_one_out(const HatOperator& fit, const VectorView& y,
                             LocalSmootherOptions options);
  double compute_total_loss(const VectorView& y, const Vector& weights) const;
  template <class Residuals>
  double compute_loss(const Residuals& residuals) const;
  double compute_loss_at(const Line& line, double mixing) const;

  Criterion criterion_;
  const Vector& weights_;
  double scale_;
  double rank_;
  double trace_gain_ = 0;
  double total_loss_ = 0;
  Line residuals_;
  Line left_out_;
};

}  // namespace modelrobust
