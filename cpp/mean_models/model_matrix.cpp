#include "mean_models/model_matrix.hpp"

#include <algorithm>
#include <numeric>

#include "support/parallel.hpp"

namespace modelrobust {

ModelMatrix::ModelMatrix(const MatrixView& columns, const Terms& terms, const Centring& centring)
    : columns_(columns), terms_(&terms), centring_(&centring) {
  constexpr Index kMaxStoredEntries = 65536;
  if (rows() * cols() <= kMaxStoredEntries) stored_ = to_dense();
}

Indices ModelMatrix::get_elimination_order() const {
  if (!free_terms_.empty()) return free_terms_;
  Indices order(cols());
  std::iota(order.begin(), order.end(), 0);
  if (terms_ == nullptr) return order;
  // Lower degrees, then earlier columns: of two equal columns, the second loses all its terms.
  std::ranges::sort(order, {}, [&](Index t) {
    const Indices& factors = (*terms_)[t];
    return std::tuple(factors.size(), factors.size() < 2 ? 0 : factors.back(), t);
  });
  return order;
}

void ModelMatrix::fill(Index begin, MatrixRef block) const {
  const auto centred = [&](Index column) {
    return (columns_.col(column).segment(begin, block.rows()).array() - centring_->centre[column]) *
           centring_->get_inverse_unit(column);
  };
  // The hardware prefetcher misses the next block: each column is read too briefly.
  const auto prefetch_next = [&](Index column) {
    const Index end = std::min(rows(), begin + block.rows() + kBlockRows);
    for (Index i = begin + block.rows(); i < end; i += 8) {
      Eigen::internal::prefetch(columns_.col(column).data() + i);
    }
  };
  for (Index t = 0; t < cols(); ++t) {
    const Indices& factors = (*terms_)[t];
    if (factors.empty()) {
      block.col(t).setOnes();
      continue;
    }
    if (factors.size() == 1) {
      prefetch_next(factors[0]);
      block.col(t) = centred(factors[0]);
      continue;
    }
    block.col(t) = centred(factors[0]) * centred(factors[1]);
    for (Index k = 2; k < length(factors); ++k) block.col(t).array() *= centred(factors[k]);
  }
}

void ModelMatrix::multiply(const Vector& coefficients, VectorRef out) const {
  for_each_chunk(rows(), [&](Index begin, Index count) {
    for_each_block(begin, count, [&](Index first, const MatrixView& block) {
      out.segment(first, block.rows()).noalias() = block * coefficients;
    });
  });
}

void ModelMatrix::subtract(const VectorView& y, const Vector& coefficients, VectorRef out) const {
  for_each_chunk(rows(), [&](Index begin, Index count) {
    for_each_block(begin, count, [&](Index first, const MatrixView& block) {
      auto part = out.segment(first, block.rows());
      part = y.segment(first, block.rows());
      part.noalias() -= block * coefficients;
    });
  });
}

Matrix ModelMatrix::to_dense() const {
  if (terms_ == nullptr) return stored_;
  Matrix all = make_matrix(rows(), cols());
  for_each_chunk(rows(),
                 [&](Index begin, Index count) { fill(begin, all.middleRows(begin, count)); });
  return all;
}

Matrix ModelMatrix::select_rows(const Indices& rows) const {
  Matrix selected(length(rows), cols());
  for (Index i = 0; i < length(rows); ++i) {
    for_each_block(rows[i], 1, [&](Index, const MatrixView& row) { selected.row(i) = row; });
  }
  return selected;
}

}  // namespace modelrobust
