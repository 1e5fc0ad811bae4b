#pragma once

#include "support/types.hpp"

namespace modelrobust {

// With t a residual over the scale and c the constant:
//   squared   rho = t^2 / 2                              weight 1
//   Huber     rho = t^2 / 2 to c, then c |t| - c^2 / 2   weight min(1, c / |t|)
//   bisquare  rho = c^2 / 6 (1 - (1 - (t / c)^2)^3)      weight (1 - (t / c)^2)^2, and 0 beyond c
// psi = rho', and the weight is psi / t.
struct Loss {
  enum class Kind { kSquared, kHuber, kBisquare };
  // 95% efficient for normal errors.
  static constexpr double kHuberConstant = 1.345;
  static constexpr double kBisquareConstant = 4.685;

  struct Values {
    double rho;
    double psi;
    double psi_derivative;
    double weight;
  };

  Kind kind = Kind::kSquared;
  double constant = 0;

  bool is_robust() const { return kind != Kind::kSquared; }
  // The constant over its usual value.
  double get_relative_constant() const {
    return constant / (kind == Kind::kHuber ? kHuberConstant : kBisquareConstant);
  }
  // At a signed t.
  Values evaluate(double t) const;
  // The same weights, vectorised. `scale` is positive.
  void compute_weights(const VectorView& absolute_residuals, double scale, VectorRef weights) const;
  // The smallest t >= 0 with this weight.
  double invert_weight(double weight) const;
};

inline constexpr Loss kHuberLoss{Loss::Kind::kHuber, Loss::kHuberConstant};

// 1 - (1 - min(t / c, 1)^2)^3: the bisquare's rho, scaled to end at 1.
template <class Array>
auto bounded_bisquare(const Array& absolute_t_over_constant) {
  return 1 - (1 - absolute_t_over_constant.min(1.0).square()).cube();
}

}  // namespace modelrobust
