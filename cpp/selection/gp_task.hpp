#pragma once

#include "smoothers/gp/basis.hpp"
#include "smoothers/gp/sample.hpp"
#include "solvers/regression.hpp"

namespace modelrobust::gp {

// A model's fit alone, and R with P R orthonormal at a mean square of 1.
struct Pilot {
  Regression fit;
  Matrix term_root;
};

// One fit's data, standardised and grouped as the search and the solvers read them:
//   y = model * offset_coefficients + scale * (the sample's response).
// It refers to its arguments.
class Task {
 public:
  // `log_columns` are to be transformed; if they are absent, skewed columns are candidates. Without
  // a pilot it fits `model` itself.
  Task(const Structure& structure, const MatrixView& columns, const ModelMatrix& model,
       const Centring& centring, const VectorView& y, const VectorView& weights,
       const RegressionOptions& regression, const std::optional<Indices>& log_columns,
       const Pilot* pilot = nullptr);

  Basis make_basis(const Vector& log_floors, double rank_fraction) const;
  // The first sites of the order that order_sites gives, or all if there are fewer.
  std::span<const Index> get_first_sites(Index count) const;
  // From a value for each site to one for each row.
  Vector expand_to_rows(const Vector& site_values) const;
  Vector get_row_robust_weights() const;
  // Each row's weight in its site's mean.
  Vector compute_row_fractions(const VectorView& weights) const;

  MatrixView columns;
  bool is_robust;
  Vector offset_coefficients;
  double scale = 1;
  Sample sample;      // of every site
  Indices site_rows;  // a row of each
  // A floor for each column that may be transformed, and for each that must be; else 0.
  Vector candidate_floors, required_floors;

 private:
  Vector standardise(const ModelMatrix& model, const VectorView& y, const VectorView& weights,
                     const RegressionOptions& regression, const Pilot* given,
                     Vector& robust_weights, std::vector<bool>& is_suspect);
  Indices group_rows(const VectorView& y, const Vector& response, const VectorView& weights);

  const Structure& structure_;
  const Centring& centring_;
  Matrix term_root_;
  Matrix basis_sample_;
  Indices order_;
  Indices site_of_row_;
  Indices original_of_row_;  // empty unless rows are copies of others
};

}  // namespace modelrobust::gp
