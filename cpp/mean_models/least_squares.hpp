#pragma once

#include "mean_models/model_matrix.hpp"

namespace modelrobust {

// Weighted least squares on one model matrix, through a triangular R with R'R = P'VP.
//
// R comes from a Cholesky factorisation where the columns are far from dependent, and from
// Householder reflections otherwise. A term that the earlier ones span, to `tolerance` of its norm,
// is aliased and gets the coefficient 0. Terms aliased in the first solve stay so.
class LeastSquares {
 public:
  explicit LeastSquares(const ModelMatrix& model, double tolerance = 1e-12);

  // The coefficients that minimise sum v (target - P b)^2. The error is relative to the target's
  // size, so a caller gains accuracy by solving again for the residuals.
  const Vector& solve(const VectorView& weights, const VectorView& target);

  // The rest describes the last solve.
  // B, p x rank and triangular with a positive diagonal, with B B' = (P'VP)^-1 over the terms that
  // are not aliased, and 0 elsewhere.
  Matrix compute_inverse_root() const;
  // The least fraction of a kept term's squared norm that the earlier terms do not span.
  double get_min_pivot() const { return min_pivot_; }
  std::vector<bool> find_aliased() const;
  Index rank() const { return length(kept_); }

 private:
  bool factor_by_cholesky(const VectorView& weights, const VectorView& target);
  void factor_by_reflections(const VectorView& weights, const VectorView& target);

  const ModelMatrix& model_;
  double tolerance_;
  Indices candidates_;  // in the order of elimination
  Indices kept_;
  bool first_solve_ = true;
  Matrix products_;
  Matrix factor_;  // [R, Q'target] over the kept terms
  Vector coefficients_;
  double min_pivot_ = 1;
};

}  // namespace modelrobust
