#pragma once

#include "support/simd.hpp"

namespace modelrobust {

// With r the distance in bandwidths, and 0 beyond r = 1 for all but the first:
//   Gaussian exp(-r^2), uniform 1, Epanechnikov 1 - r^2, quartic (1 - r^2)^2, tricube (1 - r^3)^3
enum class Kernel { kGaussian, kUniform, kEpanechnikov, kQuartic, kTricube };

// r^2 at the boundary of a compact kernel. The margin keeps rows on the boundary inside the
// support, whatever the rounding of their distance.
inline constexpr double kSupport2 = 1 + 1e-12;

template <class Real>
EIGEN_ALWAYS_INLINE simd::Pack<Real> evaluate_kernel(Kernel kernel, const simd::Pack<Real>& r2) {
  using simd::broadcast;
  using simd::pmul;
  constexpr Real kLog2e = std::numbers::log2e_v<Real>;
  if (kernel == Kernel::kGaussian) return simd::exp2<Real>(pmul(r2, broadcast(-kLog2e)));
  const auto one = broadcast(Real(1));
  if (kernel == Kernel::kUniform)
    return simd::pand(simd::pcmp_le(r2, broadcast(Real(kSupport2))), one);
  const auto power = kernel == Kernel::kTricube ? pmul(r2, simd::psqrt(r2)) : r2;
  const auto base = simd::pmax(simd::psub(one, power), broadcast(Real(0)));
  if (kernel == Kernel::kEpanechnikov) return base;
  return kernel == Kernel::kQuartic ? pmul(base, base) : pmul(base, pmul(base, base));
}

// Replaces each r^2 by its weight.
void apply_kernel(Kernel kernel, VectorRef r2);

// One row of weights for each target, adding up to 1; all 0 if no point is in the kernel support.
Matrix compute_kernel_weights(Kernel kernel, const MatrixView& points, const MatrixView& targets,
                              const VectorView& bandwidth);

}  // namespace modelrobust
