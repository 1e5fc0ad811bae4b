#pragma once

#include "mixed/likelihood.hpp"

namespace modelrobust::mixed {

struct Coefficients {
  Vector dense;  // of [Q, F]
  Vector levels;
};

// The distribution of the coefficients at fixed parameters. With D = [Q, F, Z], their covariance is
// the error variance times C^-1, where C = D' V^-1 D + the prior precisions. It refers to the
// design.
class Posterior {
 public:
  Posterior(Likelihood& likelihood, const Parameters& parameters);

  const Design& design() const { return design_; }
  const Whitening& whitening() const { return whitening_; }
  Index feature_count() const { return loadings_.rows(); }
  double error_variance() const { return solution_.error_variance; }
  const Vector& effect_variances() const { return effect_variances_; }

  Coefficients fit(const VectorView& y) const;  // C^-1 D' V^-1 y
  Coefficients solve(Coefficients right_side) const;
  Vector compute_fitted(const Coefficients& coefficients) const;

  // d' C^-1 d for rows d of D; an unseen level counts as no level.
  Vector compute_variances(const MatrixView& features, const LevelIndices& levels) const;
  // R with R R' the relative covariance of `functionals` times the dense coefficients.
  Matrix whiten_functionals(const MatrixView& functionals) const;

  // For each training row, with H = D C^-1 D' V^-1.
  struct RowMoments {
    Vector leverages;   // H_ii
    Vector variances;   // d' C^-1 d
    Vector precisions;  // of predicting it from the other rows: the diagonal of V^-1 (I - H)
  };
  RowMoments compute_row_moments() const;

 private:
  // What the levels do not explain of rows (features, indicators * z), whitened.
  Matrix project(Matrix features, const LevelIndices& levels, const VectorView& indicators) const;

  const Design& design_;
  Whitening whitening_;
  Likelihood::Solution solution_;
  Vector effect_variances_;
  LevelFactor level_factor_;
  Matrix loadings_;  // [Q, F]' V^-1 Z, times the inverse of the levels' block of C
};

}  // namespace modelrobust::mixed
