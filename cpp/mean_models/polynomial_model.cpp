#include "mean_models/polynomial_model.hpp"

#include <algorithm>
#include <stdexcept>

namespace modelrobust {

// Adds weight * product(chosen) * product over factors[next...] of (x - centre) to `out`.
void PolynomialModel::expand(const Indices& factors, Index next, Indices& chosen,
                             long double weight, long double* out) const {
  if (weight == 0) return;
  if (next == length(factors)) {
    const auto found = std::ranges::find(terms_, chosen);
    if (found == terms_.end()) throw std::invalid_argument("a term's factor is not a term");
    out[found - terms_.begin()] += weight;
    return;
  }
  // (x - c)^k = sum over j of C(k, j) x^j (-c)^(k - j)
  const Index column = factors[next];
  const Index power = std::ranges::count(factors, column);
  chosen.insert(chosen.end(), power, column);
  for (Index j = power; j >= 0; --j) {
    expand(factors, next + power, chosen, weight, out);
    if (j > 0) chosen.pop_back();
    weight = weight * -centring_.centre[column] * j / (power - j + 1);
  }
}

// The sums cancel, so they are wider than double where the platform allows.
Vector PolynomialModel::convert_to_params(const Vector& coefficients) const {
  std::vector<long double> sums(terms_.size());
  Indices chosen;
  for (Index t = 0; t < length(terms_); ++t) {
    long double weight = coefficients[t];
    for (const Index column : terms_[t]) weight *= centring_.get_inverse_unit(column);
    expand(terms_[t], 0, chosen, weight, sums.data());
  }
  Vector params(length(terms_));
  std::ranges::copy(sums, params.begin());
  return params;
}

Matrix PolynomialModel::compute_params_jacobian(const Vector& coefficients) const {
  const Index p = coefficients.size();
  Matrix jacobian(p, p);
  for (Index t = 0; t < p; ++t) jacobian.col(t) = convert_to_params(Vector::Unit(p, t));
  return jacobian;
}

bool PolynomialModel::is_polynomial(Index term, const Indices& variables, int max_degree) const {
  const auto is_variable = [&](Index k) { return std::ranges::count(variables, k) > 0; };
  return length(terms_[term]) <= max_degree && std::ranges::all_of(terms_[term], is_variable);
}

}  // namespace modelrobust
