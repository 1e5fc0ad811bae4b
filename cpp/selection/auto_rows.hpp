#pragma once

#include "mean_models/model_matrix.hpp"

namespace modelrobust {

// The rows on which the automatic rule compares its candidates: the data's own, or their means
// over the cells of a lattice.
struct SearchRows {
  Matrix points;
  Vector weights;  // positive
  Vector values;   // less their weighted least-squares fit on the basis
  Matrix basis;    // of the model; orthonormal under the weights

  // What merging lost. Where cells hold only replicates, it is pure error and nothing else.
  double within_squares = 0;
  double within_dof = 0;
  bool exact = true;

  Index size() const { return values.size(); }
};

struct RowSource {
  MatrixView points;
  VectorView values;
  // Null: the polynomial that the smoother itself reproduces, with slopes if `slopes`.
  const ModelMatrix* model;
  bool slopes;
};

// The rows of positive weight, merged over `cells` per variable, or as they are if that is empty.
SearchRows make_search_rows(const RowSource& source, const Vector& weights, const Indices& cells);

// A number in [0, 1) for each row that looks random, but depends only on its position and its
// value. Rows below a threshold are a sample that ignores row order and units.
Vector compute_sampling_ranks(const RowSource& source, const Vector& weights);

// The median gap between a variable's distinct values; 1 for a constant one.
Vector compute_median_gaps(const Matrix& points);

}  // namespace modelrobust
