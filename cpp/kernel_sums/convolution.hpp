#pragma once

#include "kernel_sums/lattice.hpp"
#include "kernel_sums/tile_sums.hpp"

namespace modelrobust {

// Gaussian moment sums between the nodes of a lattice, one axis at a time.
class Convolution {
 public:
  // The weights are K, or K^2 if `squared`. `lattice` must outlive the object.
  Convolution(const Lattice& lattice, const Geometry& geometry, bool squared = false);

  // For each monomial up to the degree, in the order of Monomials: at every node, the sum over
  // nodes of mass * K * monomial of the offset.
  std::vector<Vector> compute_moments(Vector masses, int degree) const;

  // The number of nodes in one sum along an axis.
  static Index count_taps(const Axis& axis, double metric);

 private:
  // weight(out, in) along one axis, for one power of the offset. Even nodes need only a window of
  // it, with `margin` more columns on each side, which slides along the diagonal.
  struct Filter {
    Matrix weights;
    Index margin = 0;
  };
  Vector filter_slowest_axis(const Vector& field, Index nodes, const Filter& filter) const;

  const Lattice& lattice_;
  std::vector<std::vector<Filter>> filters_;  // by axis and power
};

}  // namespace modelrobust
