#pragma once

#include "support/types.hpp"

namespace modelrobust {

// The monomials in d variables up to twice a local polynomial's degree, lower degrees first.
// The first `terms` are the polynomial's own: 1, x_1, ..., x_d, ...; all of them are its moments.
struct Monomials {
  static const Monomials& get(Index variables, int degree);

  Index moments() const { return length(parent); }
  // The monomial that is term i times term j.
  Index product(Index i, Index j) const { return products[i * terms + j]; }
  // The monomial with these variables, in ascending order.
  Index find(const Indices& requested) const;

  Index variables = 0;
  int degree = 0;
  Index terms = 0;
  // Monomial j > 0 is monomial parent[j] times variable axis[j].
  Indices parent;
  Indices axis;
  std::vector<Indices> factors;
  Indices products;
};

}  // namespace modelrobust
