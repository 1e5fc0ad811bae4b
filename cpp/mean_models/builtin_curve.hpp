#pragma once

#include "mean_models/curve.hpp"

namespace modelrobust {

// bottom (1 - s) + top s, for a shape s. With u the input and z = slope (u - location):
//   kind               u       s
//   kLogLogistic4      log x   1 / (1 + exp(-z))
//   kLogLogistic5      log x   1 / (1 + exp(-z))^exp(extra)
//   kWeibull           log x   exp(-exp(z))
//   kBrainCousens      log x   1 / (1 + exp(z)), and top + extra x replaces top
//   kMichaelisMenten   x       u / (exp(location) + u)
//   kExponentialDecay  x       exp(-slope u)
//   kGompertz          x       exp(-exp(-z))
class BuiltinCurve final : public Curve {
 public:
  enum class Kind {
    kLogLogistic4,
    kLogLogistic5,
    kWeibull,
    kBrainCousens,
    kMichaelisMenten,
    kExponentialDecay,
    kGompertz,
  };
  enum Slot { kBottom, kTop, kLocation, kSlope, kExtra };
  static constexpr double kLogZero = -1e30;  // the input for x = 0; finite, so 0 times it is 0

  explicit BuiltinCurve(Kind kind) : kind_(kind) {}

  Kind kind() const { return kind_; }
  bool has_log_input() const { return kind_ <= Kind::kBrainCousens; }

  Index count_slots() const override {
    return kind_ == Kind::kLogLogistic5 || kind_ == Kind::kBrainCousens ? 5 : 4;
  }
  bool is_linear(Index slot) const override { return slot <= kTop; }
  void transform_input(VectorRef values) const override;
  void evaluate(const double* slots, const CurveBlock& block) const override;

 private:
  Kind kind_;
};

}  // namespace modelrobust
