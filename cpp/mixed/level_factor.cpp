#include "mixed/level_factor.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "support/job.hpp"

namespace modelrobust::mixed {

CholeskyFactor factor_symmetric(const MatrixView& matrix) {
  PanelMatrix lower = PanelMatrix::make_lower(matrix.rows());
  for (Index j = 0; j < matrix.cols(); ++j) {
    for (Index i = j; i < matrix.rows(); ++i) lower(i, j) = matrix(i, j);
  }
  return CholeskyFactor(std::move(lower));
}

LevelPattern::LevelPattern(const LevelTable& table, const LevelIndices& levels)
    : size(table.count_levels()) {
  constexpr Index kDenseRatio = 4;  // a column is dense if more than 1 in this many is nonzero
  std::vector<Indices> below(size);
  for (Index i = 0; i < levels.cols(); ++i) {
    for (const Index column : levels.col(i)) {
      for (const Index row : levels.col(i)) {
        if (row > column) below[column].push_back(row);
      }
    }
  }
  Index diagonal_count = 0;  // the first effect's levels share no row
  for (Index effect = 0; effect < table.effect_count(); ++effect) {
    diagonal_count = std::max(diagonal_count, table.count_levels(effect));
  }
  for (Index j = 0; j < size; ++j) {
    Indices column = std::move(below[j]);
    std::ranges::sort(column);
    column.erase(std::ranges::unique(column).begin(), column.end());
    if (j >= diagonal_count && kDenseRatio * length(column) > size - j) break;
    rows.push_back(j);
    rows.insert(rows.end(), column.begin(), column.end());
    offsets.push_back(length(rows));
    if (column.empty()) continue;
    Indices& parent = below[column[0]];
    parent.insert(parent.end(), column.begin() + 1, column.end());
  }
}

Index LevelPattern::locate(Index row, Index column) const {
  if (column >= sparse_count()) {
    return length(rows) + (column - sparse_count()) * dense_count() + row - sparse_count();
  }
  return std::lower_bound(rows.begin() + offsets[column], rows.begin() + offsets[column + 1], row) -
         rows.begin();
}

LevelFactor::LevelFactor(const LevelPattern& pattern, Vector values) : pattern_(pattern) {
  const Indices& rows = pattern.rows;
  for (Index j = 0; j < pattern.sparse_count(); ++j) {
    if (j % 1024 == 0) throw_if_cancelled();
    const Index begin = pattern.offsets[j], end = pattern.offsets[j + 1];
    values[begin] = std::sqrt(std::max(values[begin], 1e-300));
    for (Index a = begin + 1; a < end; ++a) values[a] /= values[begin];
    for (Index a = begin + 1; a < end; ++a) {
      for (Index b = a; b < end; ++b) {
        values[pattern.locate(rows[b], rows[a])] -= values[a] * values[b];
      }
    }
  }
  values_ = values.head(length(rows));
  if (const Index count = pattern.dense_count(); count > 0) {
    dense_factor_ = factor_symmetric(Eigen::Map<Matrix>(&values[length(rows)], count, count));
  }
}

double LevelFactor::compute_log_determinant() const {
  double sum = dense_factor_ ? dense_factor_->compute_log_determinant() : 0;
  for (Index j = 0; j < pattern_.sparse_count(); ++j) {
    sum += 2 * std::log(values_[pattern_.offsets[j]]);
  }
  return sum;
}

void LevelFactor::substitute_forward(Matrix& vectors) const {
  for (Index j = 0; j < pattern_.sparse_count(); ++j) {
    vectors.col(j) /= values_[pattern_.offsets[j]];
    for (Index a = pattern_.offsets[j] + 1; a < pattern_.offsets[j + 1]; ++a) {
      vectors.col(pattern_.rows[a]) -= values_[a] * vectors.col(j);
    }
  }
}

void LevelFactor::whiten(Matrix& vectors) const {
  substitute_forward(vectors);
  if (!dense_factor_) return;
  PanelMatrix block = PanelMatrix::pack(vectors.rightCols(pattern_.dense_count()));
  dense_factor_->whiten_rows(block);
  vectors.rightCols(pattern_.dense_count()) = block.unpack();
}

void LevelFactor::invert_dense_block() {
  if (!dense_factor_) return;
  const PanelMatrix root = dense_factor_->compute_inverse_transpose();
  PanelMatrix inverse = PanelMatrix::make_lower(root.rows());
  add_product(root, root, inverse, true);
  dense_inverse_ = inverse.unpack();
}

void LevelFactor::solve(Matrix& vectors) const {
  substitute_forward(vectors);
  if (dense_factor_) {
    auto block = vectors.rightCols(pattern_.dense_count());
    block = multiply_by_transpose(block, dense_inverse_);
  }
  for (Index j = pattern_.sparse_count() - 1; j >= 0; --j) {
    for (Index a = pattern_.offsets[j] + 1; a < pattern_.offsets[j + 1]; ++a) {
      vectors.col(j) -= values_[a] * vectors.col(pattern_.rows[a]);
    }
    vectors.col(j) /= values_[pattern_.offsets[j]];
  }
}

Vector LevelFactor::compute_variances(const LevelIndices& levels) const {
  const Index sparse_count = pattern_.sparse_count();
  Vector variances = Vector::Zero(levels.cols());
  if (levels.rows() == 0) return variances;
  Vector work = Vector::Zero(pattern_.size);
  std::vector<bool> is_pending(pattern_.size);
  Indices heap, dense;  // the pending sparse columns, smallest first, and the dense ones
  const auto add = [&](Index level, double value) {
    work[level] += value;
    if (is_pending[level]) return;
    is_pending[level] = true;
    (level < sparse_count ? heap : dense).push_back(level);
    if (level < sparse_count) std::ranges::push_heap(heap, std::greater());
  };
  for (Index i = 0; i < levels.cols(); ++i) {
    if (i % 1024 == 0) throw_if_cancelled();
    for (const Index level : levels.col(i)) {
      if (level != LevelTable::kUnseen) add(level, 1);
    }
    while (!heap.empty()) {
      std::ranges::pop_heap(heap, std::greater());
      const Index j = heap.back(), begin = pattern_.offsets[j];
      heap.pop_back();
      const double solved = std::exchange(work[j], 0) / values_[begin];
      is_pending[j] = false;
      variances[i] += square(solved);
      for (Index a = begin + 1; a < pattern_.offsets[j + 1]; ++a) {
        add(pattern_.rows[a], -values_[a] * solved);
      }
    }
    for (const Index a : dense) {
      double sum = 0;
      for (const Index b : dense)
        sum += work[b] * dense_inverse_(b - sparse_count, a - sparse_count);
      variances[i] += work[a] * sum;
    }
    for (const Index a : dense) {
      work[a] = 0;
      is_pending[a] = false;
    }
    dense.clear();
  }
  return variances;
}

}  // namespace modelrobust::mixed
