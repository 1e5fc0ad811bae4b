#include "losses/family.hpp"

#include <cmath>

#include "support/parallel.hpp"

namespace modelrobust {
namespace {

template <class Array>
auto clamp_keeping_nan(const Array& values, double lower, double upper) {
  return values.template max<Eigen::PropagateNaN>(lower).template min<Eigen::PropagateNaN>(upper);
}

}  // namespace

void apply_link(Family family, VectorRef values) {
  const double smallest = std::exp(-get_link_limit(family));
  if (family != Family::kBinomial)
    return assign(values, clamp_keeping_nan(values.array(), smallest, 1 / smallest).log());
  const auto means = clamp_keeping_nan(values.array(), smallest, 1 - smallest);
  assign(values, (means / (1 - means)).log());
}

void apply_inverse_link(Family family, VectorRef values) {
  const double limit = get_link_limit(family);
  const auto predictors = clamp_keeping_nan(values.array(), -limit, limit);
  if (family != Family::kBinomial) return assign(values, predictors.exp());
  assign(values, 1 / (1 + (-predictors).exp()));
}

Vector compute_link_slopes(Family family, const VectorView& means) {
  if (family != Family::kBinomial) return evaluate_vector(means);
  return evaluate_vector(means.array() * (1 - means.array()));
}

Vector compute_unit_variances(Family family, const VectorView& means) {
  return family == Family::kGamma ? evaluate_vector(means.cwiseAbs2())
                                  : compute_link_slopes(family, means);
}

double compute_unit_deviance(Family family, double y, double mean) {
  const auto compute_term = [](double a, double b) { return a > 0 ? a * std::log(a / b) : 0; };
  if (family == Family::kGamma) return 2 * (y / mean - 1 - std::log(y / mean));
  return 2 * (compute_term(y, mean) +
              (family == Family::kBinomial ? compute_term(1 - y, 1 - mean) : mean - y));
}

Index find_invalid_response(Family family, const VectorView& y) {
  const double lower = family == Family::kGamma ? std::numeric_limits<double>::min() : 0;
  const double upper = family == Family::kBinomial ? 1 : kInfinity;
  for (Index i = 0; i < y.size(); ++i) {
    if (y[i] < lower || y[i] > upper) return i;
  }
  return -1;
}

bool is_binary(const VectorView& y) {
  return std::all_of(y.begin(), y.end(), [](double value) { return value == 0 || value == 1; });
}

}  // namespace modelrobust
