#pragma once

#include "support/types.hpp"

namespace modelrobust {

// Each term lists the columns that it multiplies, with repeats; the intercept lists none.
using Terms = std::vector<Indices>;

inline bool has_intercept(const Terms& terms) { return !terms.empty() && terms[0].empty(); }

// Terms are formed from (column - centre) / unit. Units are powers of two, which divide exactly,
// or 0 for a constant column, which then counts as 0.
struct Centring {
  Vector centre;
  Vector unit;

  double get_inverse_unit(Index column) const { return unit[column] > 0 ? 1 / unit[column] : 0; }
};

// The n x p matrix P, read in blocks of rows.
class ModelMatrix {
 public:
  static constexpr Index kBlockRows = 256;

  // Monomials in the columns; a tall matrix is never stored. It refers to its arguments.
  ModelMatrix(const MatrixView& columns, const Terms& terms, const Centring& centring);
  // `free_terms` lists the columns that have a coefficient to fit; empty means all.
  explicit ModelMatrix(Matrix values, Indices free_terms = {})
      : stored_(std::move(values)), columns_(stored_), free_terms_(std::move(free_terms)) {}
  ModelMatrix(const ModelMatrix&) = delete;
  ModelMatrix& operator=(const ModelMatrix&) = delete;

  Index rows() const { return columns_.rows(); }
  Index cols() const { return terms_ != nullptr ? length(*terms_) : stored_.cols(); }
  // The terms in the order of elimination: of dependent terms, the last is aliased.
  Indices get_elimination_order() const;

  // visit(first row, block) over rows [begin, begin + count), at most kBlockRows at a time.
  template <class Visit>
  void for_each_block(Index begin, Index count, const Visit& visit) const {
    Matrix scratch(stored_.size() > 0 ? 0 : std::min(count, kBlockRows), cols());
    for (Index first = begin; first < begin + count; first += kBlockRows) {
      const Index size = std::min(kBlockRows, begin + count - first);
      if (stored_.size() > 0) {
        visit(first, MatrixView(stored_.middleRows(first, size)));
      } else {
        fill(first, scratch.topRows(size));
        visit(first, MatrixView(scratch.topRows(size)));
      }
    }
  }

  // out = P * coefficients
  void multiply(const Vector& coefficients, VectorRef out) const;
  // out = y - P * coefficients
  void subtract(const VectorView& y, const Vector& coefficients, VectorRef out) const;
  Matrix to_dense() const;
  Matrix select_rows(const Indices& rows) const;

 private:
  void fill(Index begin, MatrixRef block) const;

  Matrix stored_;
  MatrixView columns_;
  Indices free_terms_;
  const Terms* terms_ = nullptr;
  const Centring* centring_ = nullptr;
};

}  // namespace modelrobust
