#pragma once

#include <memory>
#include <span>

#include "kernel_sums/kernel.hpp"
#include "kernel_sums/monomials.hpp"
#include "kernel_sums/tiles.hpp"

// Direct kernel sums: for one tile of targets at a time, a block of kernel weights times a block of
// the sources' monomials.
namespace modelrobust {

// One number for each target of a tile.
using Lanes = Eigen::Array<double, Tiles::kSize, 1>;

// Thread-local storage for at least `size` values, one buffer for each `Owner` type. It is valid
// until the next call with that type.
template <class Value, class Owner>
Value* get_scratch(Index size) {
  thread_local std::vector<Value> buffer;
  if (length(buffer) < size) buffer.resize(size);
  return buffer.data();
}

// Distances are in bandwidths. Monomials are of (u - origin) / min(bandwidth, 1), which keeps the
// moments of a well-posed fit near 1.
struct Geometry {
  Geometry(Kernel kernel, const Vector& bandwidth, int degree);

  Kernel kernel;
  Vector metric;        // 1 / bandwidth
  Vector inverse_unit;  // 1 / min(bandwidth, 1)
  const Monomials& basis;
};

// What a tile of targets sums over.
struct TilePlan {
  Index index = 0;
  bool single = false;                   // sum in single precision
  std::vector<Range> sources;            // those within the cutoff radius
  double skipped = 0;                    // upper bound on the total weight of the others
  std::unique_ptr<Lanes> radii2;         // with a span, the squared bandwidth at each target
  std::span<const Index> left_out;       // for each target, a source position to ignore; or empty
  bool cache_weights = false;            // cache the kernel weights in `weights`
  std::unique_ptr<std::byte[]> weights;  // NOLINT(modernize-avoid-c-arrays): not zeroed

  Index source_count() const;
};

// A value for each source position, and how many monomials to multiply it by.
struct Channel {
  const double* values;
  Index monomials;
};

class TileSums {
 public:
  TileSums(const Geometry& geometry, const Tiles& sources, const Tiles& targets)
      : geometry_(geometry), sources_(sources), targets_(targets) {}

  // The polynomial's terms at the targets. The origin is the centre of their tile.
  void fill_target_terms(Index tile, Lanes* terms) const;
  // The squared distance from the tile's centre to its corners, in the monomials' units.
  double get_half_diagonal2(Index tile) const;
  // sums[j] = sum over sources of K value monomial_j, channel after channel; K^2 if `squared`.
  void sum(TilePlan& plan, std::span<const Channel> channels, bool squared, Lanes* sums) const;
  // out(row of target, row of source) = K weight (coefficients . terms of the source).
  void expand(const TilePlan& plan, const double* weights, const Lanes* coefficients,
              MatrixRef out) const;

 private:
  template <class Real>
  class Blocks;
  template <class Real>
  void sum_as(TilePlan& plan, std::span<const Channel> channels, bool squared, Lanes* sums) const;

  const Geometry& geometry_;
  const Tiles& sources_;
  const Tiles& targets_;
};

}  // namespace modelrobust
