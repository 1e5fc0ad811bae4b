#include "losses/huber_moments.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace modelrobust {
namespace {

constexpr struct {
  double max_summed_ratio = 16;  // of mean to deviation; beyond it Edgeworth's expansion serves
  double min_tabulated_ratio = 0.25;
  Index table_cells = 1024;
  double max_dispersion = 10;  // beyond it the shape hardly changes, and the sums grow long
  double max_correlation = 0.9;
} kMomentOptions;

// Sums over the counts from 0 to `last`, given get_ratio(k) = P(k + 1) / P(k).
template <class Ratio>
HuberMoments sum_over_counts(double constant, double mean, double deviation, double last,
                             const Ratio& get_ratio) {
  double total = 0, psi_sum = 0, slope_sum = 0, psi_squares = 0, squares = 0;
  const double inverse = 1 / deviation, first = std::min(std::floor(mean), last);
  const auto add = [&](double count, double mass) {
    const double residual = (count - mean) * inverse;
    const double psi = std::clamp(residual, -constant, constant);
    total += mass;
    psi_sum += mass * psi;
    slope_sum += mass * psi * residual;
    psi_squares += mass * psi * psi;
    squares += mass * residual * residual;
  };
  add(first, 1);
  const double negligible = 1e-9 * std::min(mean, 1.0);
  double count = first, mass = 1;
  while (count < last && mass > negligible) {
    mass *= get_ratio(count);
    add(++count, mass);
  }
  count = first;
  mass = 1;
  while (count >= 1 && mass > negligible) {
    mass /= get_ratio(--count);
    add(count, mass);
  }
  return {psi_sum / total, slope_sum / squares, (psi_squares - square(psi_sum) / total) / squares};
}

}  // namespace

HuberExpectation::HuberExpectation(Family family, double constant, double dispersion,
                                   Index row_count)
    : family_(family),
      constant_(constant),
      dispersion_(std::clamp(dispersion, 1.0, kMomentOptions.max_dispersion)),
      count_unit_(dispersion / dispersion_),
      normal_density_(std::exp(-square(constant) / 2) / std::sqrt(2 * std::numbers::pi)),
      normal_slope_(std::erf(constant / std::numbers::sqrt2)) {
  const Index cells = kMomentOptions.table_cells;
  if (family == Family::kBinomial || row_count < 4 * cells) return;
  table_.resize(cells + 1);
  for (Index k = 1; k <= cells; ++k)
    table_[k] = compute_exactly(kMomentOptions.max_summed_ratio * double(k) / double(cells));
}

HuberMoments HuberExpectation::evaluate(double signal_to_noise) const {
  if (signal_to_noise >= kMomentOptions.max_summed_ratio) {
    const double factor = family_ == Family::kGamma ? 2 : 2 - 1 / dispersion_;
    return expand_about_normal(factor / signal_to_noise);
  }
  if (table_.empty() || !(signal_to_noise > kMomentOptions.min_tabulated_ratio))
    return compute_exactly(signal_to_noise);
  const double position =
      signal_to_noise * (double(kMomentOptions.table_cells) / kMomentOptions.max_summed_ratio);
  const auto cell = Index(position);
  const double t = position - double(cell);
  const HuberMoments &a = table_[cell], &b = table_[cell + 1];
  return {a.mean + t * (b.mean - a.mean), a.slope + t * (b.slope - a.slope),
          a.variance + t * (b.variance - a.variance)};
}

HuberMoments HuberExpectation::compute_exactly(double signal_to_noise) const {
  if (family_ == Family::kGamma) return compute_gamma(square(signal_to_noise));
  const double mean = dispersion_ * square(signal_to_noise);
  const double offset = mean / dispersion_, growth = 1 - 1 / dispersion_;
  return sum_over_counts(constant_, mean, dispersion_ * signal_to_noise, kInfinity,
                         [&](double k) { return (offset + growth * k) / (k + 1); });
}

HuberMoments HuberExpectation::evaluate_binomial(double trials, double probability) const {
  const double count = std::max(std::round(trials / count_unit_), 1.0);
  const double p = std::min(probability, 1 - probability), q = 1 - p;
  const double variance = dispersion_ * count * p * q;
  HuberMoments moments{};
  if (variance > square(dispersion_ * kMomentOptions.max_summed_ratio)) {
    moments = expand_about_normal((q - p) * (2 * dispersion_ - 1) / std::sqrt(variance));
  } else {
    const double correlation =
        count > 1 ? std::min((dispersion_ - 1) / (count - 1), kMomentOptions.max_correlation) : 0;
    const double growth = correlation / (1 - correlation);
    moments = sum_over_counts(constant_, count * p, std::sqrt(variance), count, [&](double k) {
      return (count - k) * (p + growth * k) / ((k + 1) * (q + growth * (count - k - 1)));
    });
  }
  if (probability > 0.5) moments.mean *= -1;
  return moments;
}

// With T ~ Gamma(shape), r = (T - shape) / sqrt(shape) and g = x^shape e^-x / Gamma(shape):
//   E[r; T < x] = -g / sqrt(shape),  E[r^2; T < x] = P(T < x) - g (x - shape + 1) / shape.
HuberMoments HuberExpectation::compute_gamma(double shape) const {
  const double root = std::sqrt(shape), c = constant_;
  int sign = 0;
  const double log_gamma = lgamma_r(shape, &sign);  // std::lgamma writes a global variable
  const auto compute_partial_moments = [&](double x) -> Eigen::Vector3d {
    if (x <= 0) return {0, 0, 0};
    const double g = std::exp(shape * std::log(x) - x - log_gamma);
    if (g < 1e-100 && x > shape) return {1, 0, 1};
    double term = 1 / shape, series = term;
    for (double a = shape + 1; term > 1e-13 * series; ++a) series += term *= x / a;
    return {g * series, -g / root, g * (series - (x - shape + 1) / shape)};
  };
  const Eigen::Vector3d lower = compute_partial_moments(shape - c * root);
  const Eigen::Vector3d upper = compute_partial_moments(shape + c * root);
  const Eigen::Vector3d inner = upper - lower;
  const double mean = c * (1 - upper[0] - lower[0]) + inner[1];
  return {mean, inner[2] - c * (lower[1] + upper[1]),
          square(c) * (1 - inner[0]) + inner[2] - square(mean)};
}

HuberMoments HuberExpectation::expand_about_normal(double skewness) const {
  const double c = constant_;
  return {-skewness * c * normal_density_ / 3, normal_slope_,
          normal_slope_ - 2 * c * normal_density_ + square(c) * (1 - normal_slope_)};
}

}  // namespace modelrobust
