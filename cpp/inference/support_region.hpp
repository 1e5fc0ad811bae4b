#pragma once

#include <cstdint>

#include "kernel_sums/tiles.hpp"
#include "solvers/training_data.hpp"

namespace modelrobust {

using Flags = Eigen::Array<bool, Eigen::Dynamic, 1>;

// The points that resemble the training rows in the numeric variables, whatever the model. They
// are the rows themselves, and the points that pass three tests: inside the rows' box; inside their
// Mahalanobis ellipsoid; and near a row in that metric.
class SupportRegion {
 public:
  SupportRegion(const TrainingData& training, Indices variables);

  // Clears the flags of the finite rows of `columns` that are outside.
  void intersect(const MatrixView& columns, Flags& flags) const;

 private:
  // The distinct values of a variable that has few, and their median spacing.
  struct Levels {
    std::vector<double> values;
    double spacing = 0;
  };

  std::uint64_t hash_row(const MatrixView& columns, Index row) const;
  std::size_t find_slot(std::uint64_t hash) const;
  Indices select_reference_rows(const MatrixView& columns);
  void find_levels(const Matrix& reference);
  static Matrix compute_whitening_root(const Matrix& standardized);
  double compute_radius2(const Matrix& whitened, Index row_count) const;
  bool is_inside_box(const Vector& point) const;
  bool snap_to_levels(Vector& point) const;

  Indices variables_;
  Vector lower_;
  Vector upper_;
  std::vector<std::uint64_t> row_hashes_;  // open addressing; 0 is an empty slot
  std::vector<Levels> levels_;
  Vector mean_;
  Vector inverse_std_;
  Matrix whitening_;  // of the standardised variables, which it multiplies from the left
  std::optional<Tiles> tiles_;
  double max_norm2_ = 0;
  double radius2_ = 0;
};

// The points x whose model row P(x) is a linear combination of the training rows'. Elsewhere the
// prediction depends on which of the aliased terms were dropped.
class EstimableSpace {
 public:
  EstimableSpace(const TrainingData& training, const std::vector<bool>& aliased);

  Flags contains(const ModelMatrix& jacobian) const;

 private:
  Matrix null_vectors_;  // a column for each aliased term
  Vector tolerances_;    // above each one's rounding error at the training rows
};

}  // namespace modelrobust
