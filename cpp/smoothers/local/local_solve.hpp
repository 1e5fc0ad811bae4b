#pragma once

#include "kernel_sums/tile_sums.hpp"

namespace modelrobust {

// The guard, which acts only on ill-posed local fits.
// 1. A term is damped to 0 as its variance, given the earlier terms, falls from kGuard.full_pivot
// to kGuard.zero_pivot.
// 2. If the row of L then has a norm N above kGuard.max_norm, everything in it but the local mean
// is
//    multiplied by 1 / (1 + (N / kGuard.max_norm - 1)^2).
inline constexpr struct GuardOptions {
  double full_pivot = 1e-7;
  double zero_pivot = 1e-9;
  double max_norm = 3;
} kGuard;

// Whether the norm is certainly at most kGuard.max_norm: its square is at most max(K v) *
// unit_leverage.
template <class Leverages, class Masses>
auto is_row_norm_bounded(const Leverages& unit_leverage, const Masses& mass, double max_weight) {
  return unit_leverage * mass.min(max_weight) <= kGuard.max_norm * kGuard.max_norm && mass > 0;
}

// The local polynomial fits at a tile of targets, with the guard's first part. The target's row of
// L is K_j v_j (coefficients . terms_j).
struct LocalFits {
  // From the moments sum K v monomial and the terms at the target, about any one origin. With a
  // span, `radii2` are the squared bandwidths, in the monomials' units.
  void solve(const Monomials& basis, const Lanes* moments, const Lanes* target_terms,
             const Lanes* radii2, Lanes* coefficients);
  // The relative error in the moments at which the fitted value still meets the tolerance.
  Lanes get_allowed_error(double tolerance) const {
    return (tolerance / amplification).min(1e-2 * min_pivot);
  }
  // Whether the guard certainly leaves the fit unchanged, for weights of at most 1.
  Eigen::Array<bool, Tiles::kSize, 1> is_unguarded() const {
    return is_row_norm_bounded(unit_leverage, mass, 1) && damping == 0;
  }

  // With a quadratic, the damping depends on the origin, and is defined about the weighted mean.
  // Where this is positive a term is damped, or would be about another origin.
  Lanes damping;
  Lanes mass;           // sum K v
  Lanes unit_leverage;  // coefficients . terms at the target
  Lanes min_pivot;      // at least kGuard.zero_pivot
  Lanes amplification;  // of a relative error in the moments, into the fitted value
};

// sum over i, j of coefficients_i coefficients_j moments[i times j]
Lanes evaluate_quadratic(const Monomials& basis, const Lanes* coefficients, const Lanes* moments);

}  // namespace modelrobust
