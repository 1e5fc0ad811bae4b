#pragma once

#include "inference/hat_operator.hpp"
#include "inference/targets.hpp"

namespace modelrobust {

// S Q, the model's orthonormal terms after the smoother, at the cost of one pass.
//
// One pass leaves R = (I - L) Q. Regressing R on Q gives M, and k passes are taken to leave
// R M^(k - 1), which is exact for k = 1. It refers to `hat`.
class SmoothedTerms {
 public:
  // One pass reproduces polynomials in the smoothing variables up to `exact_degree`.
  SmoothedTerms(const HatOperator& hat, const LocalSmootherOptions& options, int passes,
                int exact_degree);

  // L applied to the terms that it does not reproduce; no columns if S Q is taken to be Q.
  Matrix apply_one_pass(const Targets& targets) const;
  // (I - S) Q, from rows of P and the same rows of apply_one_pass.
  Matrix compute_remainder(const MatrixView& terms, const MatrixView& one_pass) const;

 private:
  Matrix smooth_terms(const PointSet& points, LocalSmootherOptions options) const;

  const HatOperator& hat_;
  Indices inexact_terms_;
  Matrix values_;    // of those terms, at the training rows
  Matrix loadings_;  // from their remainders after one pass to those of Q after all passes
};

}  // namespace modelrobust
