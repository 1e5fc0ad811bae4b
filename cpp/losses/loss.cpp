#include "losses/loss.hpp"

#include <cmath>

#include "support/parallel.hpp"

namespace modelrobust {

Loss::Values Loss::evaluate(double t) const {
  const double size = std::abs(t);
  if (kind == Kind::kBisquare) {
    const double root = 1 - square(std::min(size / constant, 1.0));
    const double weight = square(root);
    return {square(constant) / 6 * (1 - root * weight), t * weight, root * (5 * root - 4), weight};
  }
  if (kind == Kind::kSquared || size <= constant) return {t * t / 2, t, 1, 1};
  return {constant * (size - constant / 2), std::copysign(constant, t), 0, constant / size};
}

void Loss::compute_weights(const VectorView& absolute_residuals, double scale,
                           VectorRef weights) const {
  const auto sizes = absolute_residuals.array();
  const double threshold = constant * scale;
  switch (kind) {
    case Kind::kSquared:
      weights.setOnes();
      break;
    case Kind::kHuber:
      assign(weights, threshold / sizes.max(threshold));
      break;
    case Kind::kBisquare:
      assign(weights, (1 - (sizes.min(threshold) / threshold).square()).square());
      break;
  }
}

double Loss::invert_weight(double weight) const {
  if (kind == Kind::kBisquare) return constant * std::sqrt(1 - std::sqrt(std::min(weight, 1.0)));
  // Huber's psi' jumps at c, so a weight that is 1 but for rounding counts as 1.
  return weight > 1 - 1e-9 ? 0 : constant / weight;
}

}  // namespace modelrobust
