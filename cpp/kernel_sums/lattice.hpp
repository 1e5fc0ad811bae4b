#pragma once

#include <array>
#include <cstdint>

#include "support/types.hpp"

namespace modelrobust {

// An axis of [0, 1]. Points are interpolated between even nodes. A variable with few values uses
// those as its nodes, with no interpolation error.
struct Axis {
  Index nodes = 0;
  std::vector<double> levels;  // ascending; empty for even nodes

  bool is_even() const { return levels.empty(); }
};

// The last of the ascending levels that is at most the value, or the first. The search is
// branchless, since the comparisons are unpredictable.
inline Index find_level(const std::vector<double>& levels, double value) {
  Index found = 0;
  for (Index remaining = length(levels); remaining > 1; remaining -= remaining / 2) {
    found += static_cast<Index>(levels[found + remaining / 2] <= value) * (remaining / 2);
  }
  return found;
}

// Two interleaved values per node, which one vector load reads together.
using NodePairs = Eigen::Matrix<double, 2, Eigen::Dynamic>;

inline NodePairs make_pairs(Index nodes) {
  NodePairs pairs(2, nodes);
  advise_huge_pages(pairs.data(), pairs.size());
  return pairs;
}

// One for each cell, at the node index of its first corner.
using CellFlags = std::vector<std::uint8_t>;

// Lagrange interpolation through this many nodes, centred except near the ends. It is local, so an
// inaccurate node affects only its neighbourhood.
inline constexpr int kStencil = 6;

// A product of axes. In memory the even axes vary fastest, in their order, then the others.
class Lattice {
 public:
  static constexpr Index kMaxEvenAxes = 5;

  explicit Lattice(std::vector<Axis> axes);

  const std::vector<Axis>& axes() const { return axes_; }
  Index size() const { return size_; }
  Index even_axes() const { return even_axes_; }
  Index stride(Index axis) const { return strides_[axis]; }
  // The axes, fastest first.
  const Indices& layout() const { return layout_; }

  Matrix points() const;  // the nodes, a row for each

  // Every other node of each even axis, whose count must be odd.
  Lattice coarsen() const;
  // Values at the nodes of coarsen(), interpolated to these nodes.
  Vector prolong(Vector values) const;
  // The transpose: masses at these nodes, spread over those of coarsen().
  Vector restrict_masses(Vector masses) const;
  // The values at the nodes of coarsen().
  Vector subsample(Vector values) const;

  // For each cell, from errors at the nodes that are not NaN: the largest in its stencil, weighted
  // by the node's influence there; and the largest at its corners.
  Vector max_over_stencils(Vector errors) const;
  Vector max_over_corners(Vector errors) const;

 private:
  std::vector<Axis> axes_;
  Indices layout_;
  Indices strides_;
  Index size_ = 1;
  Index even_axes_ = 0;
};

// The weights of the stencil's nodes as polynomials in the offset from its middle:
// kStencilPolynomials[node][power].
using StencilPolynomials = std::array<std::array<double, kStencil>, kStencil>;
inline constexpr StencilPolynomials kStencilPolynomials = [] {
  StencilPolynomials table{};
  for (int node = 0; node < kStencil; ++node) {
    auto& poly = table[node];
    poly[0] = 1;
    for (int other = 0; other < kStencil; ++other) {
      if (other == node) continue;
      const double root = other - 0.5 * (kStencil - 1);
      for (int power = kStencil - 1; power >= 0; --power) {
        poly[power] = ((power > 0 ? poly[power - 1] : 0) - root * poly[power]) / (node - other);
      }
    }
  }
  return table;
}();

}  // namespace modelrobust
