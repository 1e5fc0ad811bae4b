#pragma once

#include "kernel_sums/lattice.hpp"
#include "kernel_sums/tile_sums.hpp"
#include "smoothers/local/smoother.hpp"

namespace modelrobust {

// A result at a lattice's nodes, and the same interpolated from a lattice of half the density.
struct NodeValues {
  Vector fine;
  Vector coarse;
};

// The local fits at the nodes of a lattice.
class NodeFits {
 public:
  virtual ~NodeFits() = default;

  // L z. The weights are those of the last call, unless `new_weights` is true.
  virtual NodeValues compute_values(const VectorView& weights, bool new_weights,
                                    const VectorView& z, double mean) = 0;
  // The methods below use the last weights.
  virtual NodeValues get_unit_leverages() = 0;
  virtual Vector compute_squared_norms(const VectorView& weights, const VectorView& variances) = 0;
  // 1 where the guard might act but was not applied, and 0 elsewhere.
  virtual Vector flag_unguarded(double max_weight) const = 0;
  // 0 where a source is certainly within sqrt(radius2) bandwidths, and 1 elsewhere.
  virtual Vector flag_unsupported(double radius2) const = 0;
  // Each fine value's error is at most this multiple of its difference from the coarse one.
  virtual Vector compute_error_factors(double max_weight) const = 0;
};

// The arguments of both factories must outlive the result.
// For a Gaussian: the sources are spread onto the nodes, and convolved.
std::unique_ptr<NodeFits> make_convolved_nodes(const Lattice& lattice, const PointSet& sources,
                                               const Geometry& geometry);
// For any kernel or span: direct sums at each node.
std::unique_ptr<NodeFits> make_summed_nodes(const Lattice& lattice, const PointSet& sources,
                                            const LocalSmootherOptions& options);

}  // namespace modelrobust
