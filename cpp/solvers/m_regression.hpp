#pragma once

#include "losses/scale.hpp"
#include "mean_models/least_squares.hpp"
#include "numerics/anderson.hpp"
#include "solvers/regression.hpp"

namespace modelrobust {

enum class ScaleRule { kAdjusted, kMad, kBreakdown, kFixed };

inline constexpr Loss kBreakdownLoss{Loss::Kind::kBisquare, kBreakdownConstant};

// The steps of IRLS for a linear model. They update `fit`, whose rank, coefficients and residuals
// are the start. It refers to its arguments, which must outlive it.
class MRegression {
 public:
  MRegression(const ModelMatrix& model, const VectorView& y, const VectorView& weights,
              LeastSquares& solver, Regression& fit);

  void start_from(const Vector& coefficients);
  // Stops once a step moves no fitted value by more than `tolerance` scales.
  void run(Loss loss, ScaleRule rule, double tolerance = 1e-10, int max_steps = 2000);

  void update_weights();
  bool refit();

 private:
  const ModelMatrix& model_;
  VectorView y_;
  VectorView weights_;
  LeastSquares& solver_;
  Regression& fit_;
  Loss loss_;
  ScaleRule rule_ = ScaleRule::kAdjusted;
  double tolerance_ = 0;
  double min_rounding_;
  Vector root_weights_;  // empty if all weights are 1
  Vector scratch_;
  AndersonAccelerator accelerator_{2};
};

}  // namespace modelrobust
