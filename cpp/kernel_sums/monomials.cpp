#include "kernel_sums/monomials.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <stdexcept>
#include <string>

namespace modelrobust {
namespace {

constexpr Index kMaxLocalTerms = 231;  // a quadratic in 20 variables

Monomials build_monomials(Index variables, int degree) {
  Monomials basis{variables, degree, 1, {0}, {0}, {Indices{}}, {}};  // the constant monomial
  for (int k = 1; k <= degree; ++k) basis.terms = basis.terms * (variables + k) / k;
  if (basis.terms > kMaxLocalTerms) {
    throw std::invalid_argument("a local polynomial of degree " + std::to_string(degree) + " in " +
                                std::to_string(variables) + " variables has " +
                                std::to_string(basis.terms) + " terms, and the limit is " +
                                std::to_string(kMaxLocalTerms) +
                                "; lower degree, or name fewer variables in smooth_over");
  }

  for (Index j = 0; j < basis.moments() && length(basis.factors[j]) < Index{2} * degree; ++j) {
    for (Index k = basis.axis[j]; k < variables; ++k) {
      basis.parent.push_back(j);
      basis.axis.push_back(k);
      basis.factors.emplace_back(Indices(basis.factors[j])).push_back(k);
    }
  }
  for (Index i = 0; i < basis.terms; ++i) {
    for (Index j = 0; j < basis.terms; ++j) {
      Indices merged;
      std::ranges::merge(basis.factors[i], basis.factors[j], std::back_inserter(merged));
      basis.products.push_back(basis.find(merged));
    }
  }
  return basis;
}

}  // namespace

Index Monomials::find(const Indices& requested) const {
  const auto precedes = [](const Indices& a, const Indices& b) {
    return a.size() != b.size() ? a.size() < b.size() : a < b;
  };
  return std::lower_bound(factors.begin(), factors.end(), requested, precedes) - factors.begin();
}

// The cache is thread-local, since a lock could be held across a fork. A reference into it
// must not outlive the thread.
const Monomials& Monomials::get(Index variables, int degree) {
  thread_local std::map<std::pair<Index, int>, Monomials> cache;
  const std::pair key(variables, degree);
  if (const auto found = cache.find(key); found != cache.end()) return found->second;
  return cache[key] = build_monomials(variables, degree);
}

}  // namespace modelrobust
