#pragma once

#include <optional>

#include "mixed/levels.hpp"
#include "numerics/panel_matrix.hpp"

namespace modelrobust::mixed {

// Of a symmetric matrix, of which the lower triangle is read.
CholeskyFactor factor_symmetric(const MatrixView& matrix);

// The nonzeros of the Cholesky factor of Z'Z, for level indicators Z: sparse leading columns, and
// a dense block from the first column that fill-in has made dense.
struct LevelPattern {
  LevelPattern(const LevelTable& table, const LevelIndices& levels);

  Index sparse_count() const { return length(offsets) - 1; }
  Index dense_count() const { return size - sparse_count(); }
  Index value_count() const { return length(rows) + dense_count() * dense_count(); }
  // The index among the values of an entry with row >= column.
  Index locate(Index row, Index column) const;

  Index size;
  Indices offsets{0};  // of each sparse column in `rows`
  Indices rows;        // ascending, from the diagonal
};

// L with L L' = A, a symmetric matrix of that pattern. Its arguments have a column for each level.
class LevelFactor {
 public:
  // It refers to the pattern.
  LevelFactor(const LevelPattern& pattern, Vector values);

  double compute_log_determinant() const;
  void whiten(Matrix& vectors) const;  // applies L^-1 to each row

  // The methods after it need this call.
  void invert_dense_block();
  void solve(Matrix& vectors) const;  // applies A^-1 to each row
  // z' A^-1 z for each column of `levels`, with z the indicator of its seen levels.
  Vector compute_variances(const LevelIndices& levels) const;

 private:
  void substitute_forward(Matrix& vectors) const;

  const LevelPattern& pattern_;
  Vector values_;  // of the sparse columns
  std::optional<CholeskyFactor> dense_factor_;
  Matrix dense_inverse_;
};

}  // namespace modelrobust::mixed
