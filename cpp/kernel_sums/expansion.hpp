#pragma once

#include <cstdint>
#include <optional>

#include "kernel_sums/axis_factors.hpp"
#include "kernel_sums/tile_sums.hpp"

namespace modelrobust {

// Gaussian kernel sums in time linear in the rows, where bandwidths are wide enough. The kernel is
// a product over the axes, so it is a sum of terms that each take one function from every axis's
// AxisFactors. Terms below a threshold are truncated. Sources are summed once into each term, and
// each target then sums over the terms alone.
class Expansion {
 public:
  // What the sources contribute to each term, and the estimated error of any sum computed from it.
  struct Series {
    Vector coefficients;
    double error;
  };

  struct Budget {
    Index sources;
    Index targets;
    double nanoseconds;
  };

  // An expansion for the monomials up to `degree`, or nullopt if it would exceed `budget`.
  // `threshold` is a fraction of the largest term.
  static std::optional<Expansion> plan(const Geometry& geometry, int degree, double threshold,
                                       const Budget& budget);

  double nanoseconds(Index sources, Index targets) const;

  Series project(const Matrix& sources, const Vector& values) const;
  // sums[j] = sum over sources of K value monomial_j, about each target itself. There are at most
  // as many targets as lanes.
  void sum(const Series& series, const MatrixView& targets, Lanes* sums) const;

 private:
  // A sum of this level: sum `below` of the next lower level, times a power of its variable.
  struct Step {
    Index below;
    int power;
  };
  // The terms form a tree, with a level for each axis. Level 0, of the leaves, is the narrowest.
  struct Level {
    Index axis;
    AxisFactors factors;
    std::vector<Step> steps;
    Index nodes = 0;
    Index functions = 0;  // count in use
  };
  class Planner;
  class Projector;
  template <int Degree>
  class Evaluator;

  void plan_steps(const Monomials& basis);

  int degree_ = 0;
  std::vector<Level> levels_;
  std::vector<std::uint8_t> children_;  // of the root and each node above level 0, in preorder
  Indices monomial_indices_;            // for each of the last level's sums
  Indices smallest_terms_;              // a proxy for the truncated terms
  double truncated_norm_ = 0;           // root sum of squares of the truncated bounds
};

}  // namespace modelrobust
