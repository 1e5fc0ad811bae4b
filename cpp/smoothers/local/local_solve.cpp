#include "smoothers/local/local_solve.hpp"

namespace modelrobust {

// With m and C the weighted mean and covariance of the terms other than 1, the fitted value is the
// weighted mean of z (1 + (terms - m)' C^-1 (target - m)). C is factored as L D L'.
void LocalFits::solve(const Monomials& basis, const Lanes* moments, const Lanes* target_terms,
                      const Lanes* radii2, Lanes* coefficients) {
  const Index size = basis.terms - 1;
  Lanes* mean = get_scratch<Lanes, LocalFits>(size * (size + 3));
  Lanes* inverse_pivot = mean + size;
  Lanes* unscaled = inverse_pivot + size;  // the current row of L D
  Lanes* lower = unscaled + size;
  Lanes* slope = coefficients + 1;

  mass = moments[0];
  const Lanes inverse_mass = mass.inverse();
  Lanes distance2 = Lanes::Zero();  // Mahalanobis, from the mean to the target
  min_pivot.setOnes();
  damping.setZero();
  for (Index i = 0; i < size; ++i) {
    mean[i] = moments[i + 1] * inverse_mass;
    Lanes* row = lower + i * size;
    Lanes offset = target_terms[i + 1] - mean[i];
    Lanes pivot = moments[basis.product(i + 1, i + 1)] * inverse_mass - mean[i].square();
    for (Index j = 0; j < i; ++j) {
      Lanes entry = moments[basis.product(i + 1, j + 1)] * inverse_mass - mean[i] * mean[j];
      for (Index k = 0; k < j; ++k) entry -= unscaled[k] * lower[j * size + k];
      unscaled[j] = entry;
      row[j] = entry * inverse_pivot[j];
      pivot -= entry * row[j];
      offset -= entry * slope[j];
    }
    Lanes relative = pivot;
    if (radii2 != nullptr) relative /= i < basis.variables ? *radii2 : Lanes(radii2->square());
    min_pivot = min_pivot.min(relative.max(kGuard.zero_pivot));
    if (basis.degree == 2)
      damping += ((relative - 1e-3 * kGuard.zero_pivot) * (kGuard.full_pivot - relative)).max(0.0);
    constexpr double kRampSlope = 1 / (kGuard.full_pivot - kGuard.zero_pivot);
    const Lanes t = ((relative - kGuard.zero_pivot) * kRampSlope).max(0.0).min(1.0);
    inverse_pivot[i] = t.square() * (3 - 2 * t) / pivot.max(1e-200);
    slope[i] = offset * inverse_pivot[i];
    distance2 += offset * slope[i];
  }

  Lanes constant = Lanes::Ones();
  Lanes slope2 = Lanes::Zero();
  for (Index i = size - 1; i >= 0; --i) {
    for (Index j = i + 1; j < size; ++j) slope[i] -= lower[j * size + i] * slope[j];
    constant -= mean[i] * slope[i];
    if (i < basis.variables) slope2 += slope[i].square();
  }
  for (Index i = 0; i < size; ++i) slope[i] *= inverse_mass;
  coefficients[0] = constant * inverse_mass;
  unit_leverage = (1 + distance2) * inverse_mass;
  if (radii2 != nullptr) slope2 *= *radii2;
  amplification = (((1 + distance2).square() + slope2) / min_pivot).sqrt();
}

Lanes evaluate_quadratic(const Monomials& basis, const Lanes* coefficients, const Lanes* moments) {
  Lanes sum = Lanes::Zero();
  for (Index i = 0; i < basis.terms; ++i) {
    Lanes row = coefficients[i] * moments[basis.product(i, i)];
    for (Index j = 0; j < i; ++j) row += 2 * coefficients[j] * moments[basis.product(i, j)];
    sum += coefficients[i] * row;
  }
  return sum.max(0.0);
}

}  // namespace modelrobust
