#pragma once

#include <cstdint>

#include "support/types.hpp"

namespace modelrobust {

// The response's distribution. With w the weight and phi the dispersion, Var y = phi V(mean) / w:
//   binomial  logit link  V = mean (1 - mean)
//   Poisson   log link    V = mean
//   Gamma     log link    V = mean^2
// It mirrors FAMILIES in _specification/family.py. The functions below are for those three.
enum class Family : std::uint8_t { kGaussian, kBinomial, kPoisson, kGamma };

// The largest size of a linear predictor. Within it, a mean differs from the ends of its range.
constexpr double get_link_limit(Family family) { return family == Family::kBinomial ? 34 : 200; }

// These two work in place, clamp to that limit, and keep NaN.
void apply_link(Family family, VectorRef values);
void apply_inverse_link(Family family, VectorRef values);

// d mean / d (linear predictor)
Vector compute_link_slopes(Family family, const VectorView& means);
// V(mean)
Vector compute_unit_variances(Family family, const VectorView& means);
double compute_unit_deviance(Family family, double y, double mean);

// The index of the first y outside the family's range, or -1.
Index find_invalid_response(Family family, const VectorView& y);
// Whether every y is 0 or 1.
bool is_binary(const VectorView& y);

}  // namespace modelrobust
