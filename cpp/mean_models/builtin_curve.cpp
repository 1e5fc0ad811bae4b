#include "mean_models/builtin_curve.hpp"

#include <algorithm>
#include <cmath>

namespace modelrobust {
namespace {

using enum BuiltinCurve::Slot;

constexpr double kMinOdds = 0x1p-199;  // just above the least result of simd::exp2

// The shape s, its complement 1 - s, and the derivatives of s.
struct Shape {
  double value, complement, by_location, by_slope, by_extra;
};

// With s = exp(-t), from t and its derivatives.
Shape make_exponential_shape(double t, double by_location, double by_slope, double by_extra = 0) {
  if (t > 700) return {0, 1, 0, 0, 0};
  const double s = std::exp(-t);
  return {s, std::abs(t) > 0.5 ? 1 - s : -std::expm1(-t), -s * by_location, -s * by_slope,
          -s * by_extra};
}

Shape compute_shape(BuiltinCurve::Kind kind, const double* slots, double input) {
  using enum BuiltinCurve::Kind;
  const double slope = slots[kSlope];
  const double offset = input - slots[kLocation];
  const double z = slope * offset;
  if (kind == kMichaelisMenten) {
    const double km = std::exp(slots[kLocation]);
    const double inverse = 1 / (km + input);
    return {input * inverse, km * inverse, -input * inverse * km * inverse, 0, 0};
  }
  if (kind == kExponentialDecay) return make_exponential_shape(slope * input, 0, input);
  if (kind == kLogLogistic5) {
    const double power = std::exp(slots[kExtra]);
    const double tail = std::exp(-std::abs(z));
    const double t = power * (std::max(-z, 0.0) + std::log1p(tail));
    const double by_z = -power * (z > 0 ? tail : 1) / (1 + tail);
    return make_exponential_shape(t, -slope * by_z, offset * by_z, t);
  }
  const double sign = kind == kWeibull ? 1 : -1;
  const double t = std::exp(sign * z);
  return make_exponential_shape(t, -sign * slope * t, sign * offset * t);
}

// s = 1 / (1 + exp(sign z)), a packet of rows at a time.
void evaluate_logistic(const double* slots, double sign, const CurveBlock& block, double* values) {
  using namespace simd;
  const auto bottom = broadcast(slots[kBottom]), top = broadcast(slots[kTop]);
  const auto location = broadcast(slots[kLocation]), slope = broadcast(-slots[kSlope]);
  const auto binary_slope = broadcast(sign * slots[kSlope] * std::numbers::log2e);
  const auto span = broadcast(sign * (slots[kBottom] - slots[kTop]));
  const auto zero = broadcast(0.0), one = broadcast(1.0);
  const CurveBlock rows = block;  // a copy, which the stores cannot alias
  for (Index i = 0; i < rows.count; i += CurveBlock::kLanes) {
    const auto offset = psub(load(rows.inputs + i), location);
    const auto exponent = pmul(binary_slope, offset);
    const auto power = simd::exp2<double>(psub(zero, Eigen::internal::pabs(exponent)));
    const auto odds = pmax(psub(power, broadcast(kMinOdds)), zero);
    const auto larger = Eigen::internal::pdiv(one, padd(one, odds)), smaller = pmul(odds, larger);
    const auto is_above_half = pcmp_le(exponent, zero);
    const auto shape = Eigen::internal::pselect(is_above_half, larger, smaller);
    const auto complement = Eigen::internal::pselect(is_above_half, smaller, larger);
    const auto by_z = pmul(span, pmul(larger, smaller));
    store(rows.get_output(kBottom) + i, complement);
    store(rows.get_output(kTop) + i, shape);
    store(rows.get_output(kLocation) + i, pmul(slope, by_z));
    store(rows.get_output(kSlope) + i, pmul(offset, by_z));
    // The last term passes on a NaN input, which the clamps drop.
    store(values + i, pmadd(bottom, complement, pmadd(top, shape, pmul(zero, offset))));
  }
}

}  // namespace

void BuiltinCurve::transform_input(VectorRef values) const {
  if (!has_log_input()) return;
  for (double& value : values) value = value == 0 ? kLogZero : std::log(value);
}

void BuiltinCurve::evaluate(const double* slots, const CurveBlock& block) const {
  double* values = block.get_output(count_slots());
  if (kind_ == Kind::kLogLogistic4) return evaluate_logistic(slots, -1, block, values);
  const auto output = [&](Index slot, Index row) -> double& { return block.get_output(slot)[row]; };
  if (kind_ == Kind::kBrainCousens) {
    evaluate_logistic(slots, 1, block, values);
    for (Index i = 0; i < block.count; ++i) {
      output(kExtra, i) = std::exp(block.inputs[i]) * output(kTop, i);
      const double added = slots[kExtra] * output(kExtra, i);
      values[i] += added;
      output(kLocation, i) += added * output(kBottom, i) * slots[kSlope];
      output(kSlope, i) -= added * output(kBottom, i) * (block.inputs[i] - slots[kLocation]);
    }
    return;
  }
  const double span = slots[kTop] - slots[kBottom];
  for (Index i = 0; i < block.count; ++i) {
    const Shape shape = compute_shape(kind_, slots, block.inputs[i]);
    output(kBottom, i) = shape.complement;
    output(kTop, i) = shape.value;
    output(kLocation, i) = span * shape.by_location;
    output(kSlope, i) = span * shape.by_slope;
    if (kind_ == Kind::kLogLogistic5) output(kExtra, i) = span * shape.by_extra;
    values[i] = slots[kBottom] * shape.complement + slots[kTop] * shape.value;
  }
}

}  // namespace modelrobust
