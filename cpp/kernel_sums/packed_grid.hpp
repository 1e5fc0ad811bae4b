#pragma once

#include <span>

#include "kernel_sums/lattice.hpp"

namespace modelrobust {

// A function on a lattice, stored as one array:
//   for each axis its node count, negated if the axis has levels;
//   the levels of those axes;
//   for each node, in the lattice's layout: the value, then 1 if the cell that starts there cannot
//   be used and 0 if it can.
class PackedGrid {
 public:
  static Vector pack(const Lattice& lattice, const Vector& values, const CellFlags& unusable);
  // Throws std::invalid_argument if the array does not have this layout.
  PackedGrid(std::span<const double> packed, Index variables);

  // The function at points of [0, 1]^d; NaN where the lattice cannot be used.
  void evaluate(const MatrixView& points, VectorRef out) const;

 private:
  Lattice lattice_;
  NodePairs pairs_;
  CellFlags unusable_;
};

}  // namespace modelrobust
