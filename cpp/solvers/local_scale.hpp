#pragma once

#include <utility>

#include "support/types.hpp"

namespace modelrobust {

// Finds clusters of neighbouring rows whose residuals are large together. They are signal, or a
// noisier region, and must not be rejected as outliers.
//
// A cluster is a cell of a dyadic partition of the unit cube in which at least half the rows, and
// at least four, are larger than outliers scattered at random would make them in any cell.
class LocalScale {
 public:
  struct RowScale {
    Index row;
    double scale;
  };

  // Cells are about square in units of `widths`. It refers to the points, which must outlive it.
  LocalScale(const MatrixView& points, Vector widths)
      : points_(points), widths_(std::move(widths)) {}

  // The large rows that lie in a cluster, each with its cluster's scale, which exceeds `scale`.
  std::vector<RowScale> estimate_local_scales(const VectorView& sizes, double scale);

  struct Partition {
    std::vector<int> leaf;         // of each row
    std::vector<int> rows_before;  // each leaf, and past the last
  };

 private:
  Partition make_partition(double shift) const;

  MatrixView points_;
  Vector widths_;
  std::vector<Partition> partitions_;  // built on first need
};

}  // namespace modelrobust
