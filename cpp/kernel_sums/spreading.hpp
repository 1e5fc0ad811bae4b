#pragma once

#include <cstdint>

#include "kernel_sums/lattice.hpp"

namespace modelrobust {

// Spreads and interpolates values between points of [0, 1]^d and the nodes of a lattice. Both must
// outlive the object.
class Spreader {
 public:
  Spreader(const Lattice& lattice, const MatrixView& points);

  // The masses w and w (z - shift), distributed over each point's stencil.
  NodePairs spread(const VectorView& w, const VectorView& z, double shift) const;
  // The transpose: both values interpolated at each point. The first is NaN in a
  // `skipped` cell, or off the levels of an axis. An empty `second` is not written.
  void gather(const NodePairs& pairs, const CellFlags& skipped, VectorRef first,
              VectorRef second) const;

  static double estimate_point_time(Index even_axes);

 private:
  template <int EvenAxes>
  class Stencils;

  const Lattice& lattice_;
  MatrixView points_;
  std::vector<std::int32_t> level_offsets_;  // each point's first node, by its levels; or empty
};

}  // namespace modelrobust
