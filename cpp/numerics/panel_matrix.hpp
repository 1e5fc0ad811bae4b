#pragma once

#include "support/simd.hpp"

// Dense Cholesky algebra on matrices that stay in the product kernel's layout. Eigen repacks its
// operands in every call and has no triangular inverse, which triples the cost at these sizes.
namespace modelrobust {

// Panels of kHeight rows, each stored column by column. Padding entries are 0.
class PanelMatrix {
 public:
  static constexpr int kPackets = 3;
  static constexpr Index kHeight = Index{kPackets} * simd::kLanes<double>;
  using Column = Eigen::Array<double, kHeight, 1>;
  using Panel = Eigen::Array<double, kHeight, Eigen::Dynamic>;

  PanelMatrix() = default;
  // A zero matrix.
  PanelMatrix(Index rows, Index cols) : PanelMatrix(rows, cols, false) {}
  // A zero symmetric or lower triangular matrix: each panel ends with its whole diagonal block.
  static PanelMatrix make_lower(Index size) { return {size, size, true}; }
  static PanelMatrix pack(const MatrixView& matrix);
  static PanelMatrix pack_transpose(const MatrixView& matrix);
  Matrix unpack() const;

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }
  bool is_lower() const { return is_lower_; }
  Index panel_count() const { return ceil_div(rows_, kHeight); }
  // The padded number of columns of a panel.
  Index width(Index index) const {
    return is_lower_ ? (index + 1) * kHeight : round_up(cols_, kHeight);
  }
  Index offset(Index index) const {
    return kHeight * (is_lower_ ? kHeight * index * (index + 1) / 2 : index * width(0));
  }
  Eigen::Map<Panel> panel(Index index) { return {&values_[offset(index)], kHeight, width(index)}; }
  Eigen::Map<const Panel> panel(Index index) const {
    return {&values_[offset(index)], kHeight, width(index)};
  }
  double& operator()(Index row, Index col) { return values_[locate(row, col)]; }
  double operator()(Index row, Index col) const { return values_[locate(row, col)]; }
  Vector& values() { return values_; }
  const Vector& values() const { return values_; }

  Vector get_diagonal() const;
  void add_to_diagonal(const VectorView& addends);
  void scale_columns(const VectorView& factors);
  void clear_padding();
  Vector compute_squared_row_norms() const;
  Vector multiply(const VectorView& vector) const;
  Vector multiply_transpose(const VectorView& vector) const;

 private:
  PanelMatrix(Index rows, Index cols, bool is_lower);
  Index locate(Index row, Index col) const {
    return offset(row / kHeight) + col * kHeight + row % kHeight;
  }

  Index rows_ = 0;
  Index cols_ = 0;
  bool is_lower_ = false;
  Vector values_;
};

// out += left right'. `is_upper` says that `left` is upper triangular.
void add_product(const PanelMatrix& left, const PanelMatrix& right, PanelMatrix& out,
                 bool is_upper = false);

// left right'
Matrix multiply_by_transpose(const PanelMatrix& left, const PanelMatrix& right);
Matrix multiply_by_transpose(const MatrixView& left, const MatrixView& right);

// L, with L L' equal to a symmetric matrix.
class CholeskyFactor {
 public:
  // Never fails: a pivot that rounding has made too small is raised, as added noise would raise it.
  explicit CholeskyFactor(PanelMatrix symmetric);

  Index size() const { return lower_.rows(); }
  double compute_log_determinant() const;  // of L L'
  // rows <- rows L^-T, which applies L^-1 to each row.
  void whiten_rows(PanelMatrix& rows) const;
  Vector whiten(const VectorView& vector) const;           // L^-1 vector
  Vector solve_transpose(const VectorView& vector) const;  // L^-T vector
  Vector solve(const VectorView& vector) const { return solve_transpose(whiten(vector)); }
  // L^-T; the rows before `first_row` may be left out.
  PanelMatrix compute_inverse_transpose(Index first_row = 0) const;

 private:
  void substitute(double* panel, Index origin, Index begin, Index end) const;
  void factor_diagonal_block(Index index);

  PanelMatrix lower_;
  Vector inverse_pivots_;
};

}  // namespace modelrobust
