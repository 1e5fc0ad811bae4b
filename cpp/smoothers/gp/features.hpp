#pragma once

#include <optional>

#include "smoothers/gp/likelihood.hpp"

namespace modelrobust::gp {

// The part of the process that has finitely many coefficients: the trend, the curves' cosines and,
// given inducing points, the joint term's projection on them. The coefficients are independent.
class FeatureMap {
 public:
  // `inducing_points` are scaled by the hyperparameters' kernel; there may be none.
  FeatureMap(const Basis& basis, const Vector& hyperparameters, Indices cosine_counts,
             Matrix inducing_points);

  Index size() const { return length(variance_indices_); }
  Index inducing_count() const { return inducing_points_.rows(); }
  // Each feature's hyperparameter, or Basis::kUnpenalised.
  const Indices& variance_indices() const { return variance_indices_; }
  Vector get_prior_precisions(const Vector& hyperparameters) const;

  Matrix compute(const MatrixView& columns) const;
  // From the coefficients of the last features to those of the inducing points' correlations.
  Vector convert_inducing_coefficients(const Vector& coefficients) const;

 private:
  const Basis& basis_;
  Indices cosine_counts_;
  MaternKernel correlation_;
  Matrix inducing_points_;
  CholeskyFactor inducing_factor_;
  Indices variance_indices_;
};

// G = F'WF and b = F'Wy, for features F at the sites and their precisions W.
class NormalEquations {
 public:
  NormalEquations(const FeatureMap& features, const MatrixView& columns, const Indices& site_rows);

  // Brings the equations to these precisions and means. Sites whose precision moves by no more
  // than the fraction `tolerance` keep theirs, and cost no time.
  void update(const Vector& precisions, const Vector& means, double tolerance);
  const Vector& precisions() const { return precisions_; }
  const PanelMatrix& gram() const { return gram_; }

  struct Solution {
    Vector coefficients;
    LikelihoodValue likelihood;
    double edf;
  };
  // With the precisions divided by `noise_factor`. The likelihood's noise entry is that factor's.
  Solution solve(const Vector& hyperparameters, double noise_factor) const;

 private:
  const FeatureMap& features_;
  MatrixView columns_;
  const Indices& site_rows_;
  Vector precisions_, means_;
  PanelMatrix gram_;
  Vector right_side_;
};

// Rows of `points` that explain the joint term, added until the mean variance that they leave is
// below `tolerance`.
struct InducingSelection {
  Indices rows;
  double unexplained_variance;
};
InducingSelection select_inducing_points(const MaternKernel& kernel, const Matrix& points,
                                         Index max_count, double tolerance);

}  // namespace modelrobust::gp
