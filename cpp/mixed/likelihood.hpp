#pragma once

#include "mixed/design.hpp"
#include "numerics/lbfgs.hpp"

namespace modelrobust::mixed {

// With X = [y, Q, F] and V the errors' covariance: Henderson's equations, without prior precisions.
struct CrossProducts {
  void add(double factor, const CrossProducts& other);

  Matrix dense;                // X' V^-1 X
  Matrix mixed;                // X' V^-1 Z
  Vector levels;               // Z' V^-1 Z, in the design's pattern
  double log_determinant = 0;  // of V at the rows that are not rejected, without the weights
};

// The restricted likelihood of one response, maximised over the error variance.
class Likelihood {
 public:
  // It refers to the design. A row of robust weight w < 1, whose y was moved towards its
  // prediction, counts as deleted to the extent 1 - w. Empty weights stand for 1.
  Likelihood(const Design& design, Vector y, const Vector& robust_weights);

  const Design& design() const { return design_; }
  const Vector& y() const { return y_; }
  double residual_df() const { return residual_df_; }

  const CrossProducts& get_cross_products(double phi);
  // Of Z' V^-1 Z plus the random effects' precisions.
  LevelFactor factor_levels(const Vector& structure);

  // Where there may be a smooth, phi has a prior that vanishes at 1. Errors that are nearly a
  // random walk would otherwise explain any curve about as well as the smooth does.
  double compute_phi_penalty(const Vector& structure) const;

  struct Solution {
    CholeskyFactor factor;  // of the coefficients' precision, with the levels eliminated
    Vector whitened_response;
    double error_variance;
    double value;  // minus the log likelihood, up to a constant, plus compute_phi_penalty
  };
  Solution solve(const Parameters& parameters);
  // The derivatives are in the smooth's hyperparameters.
  ObjectiveValue evaluate(const Parameters& parameters);

 private:
  CrossProducts sum_rows(const Indices& rows, double phi) const;
  double compute_rejected_log_precision(double phi) const;
  void eliminate_levels(const Vector& structure, Index count);

  const Design& design_;
  Vector y_;
  Vector rejections_;  // 1 - w
  double residual_df_;
  // The cross products of rows one step from the last are a quadratic in phi over 1 - phi^2, so
  // those at three values give all.
  Indices regular_rows_, irregular_rows_;
  std::vector<CrossProducts> regular_products_;
  // The latest results.
  double phi_ = kNaN;
  CrossProducts products_;
  Vector structure_;
  Matrix reduced_;
  double reduced_log_determinant_ = 0;
  Matrix whitened_;  // scratch for eliminate_levels, too large to allocate each time
};

}  // namespace modelrobust::mixed
