#include "selection/auto_rows.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "inference/hat_operator.hpp"
#include "mean_models/least_squares.hpp"
#include "support/order_statistics.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// Rounds at a fraction on which no design has levels, so that rounding errors move no row.
template <class Integer = Index>
Integer round_to_nearest(double x) {
  return Integer(x + 0.4969);
}

// Each row's group, or -1 without weight. Groups are numbered as they are met.
struct Groups {
  std::vector<int> of_row;
  Indices first_row;
};

Groups group_rows(const MatrixView& points, const Vector& weights, const Indices& cells) {
  Index cell_count = 1;
  for (const Index count : cells) cell_count *= count;
  std::vector<int> of_cell(cell_count, -1);
  Groups groups{std::vector<int>(points.rows()), {}};
  for_each_chunk(points.rows(), [&](Index begin, Index count) {
    int* cell = groups.of_row.data() + begin;
    for (Index k = 0; k < length(cells); ++k) {
      const double* values = points.col(k).data() + begin;
      const auto size = int(cells[k]);
      for (Index i = 0; i < count; ++i)
        cell[i] = cell[i] * size + round_to_nearest<int>(values[i] * (size - 1));
    }
  });
  for (Index i = 0; i < points.rows(); ++i) {
    int& group = of_cell[groups.of_row[i]];
    if (weights[i] > 0 && (cells.empty() || group < 0)) {
      group = int(groups.first_row.size());
      groups.first_row.push_back(i);
    }
    groups.of_row[i] = weights[i] > 0 ? group : -1;
  }
  return groups;
}

// The total of add(begin, end, sums) over parts of the rows; `sums` has a row for each group.
template <class Add>
RowMajor sum_groups(const Groups& groups, Index columns, const Add& add) {
  const Index n = length(groups.of_row), m = length(groups.first_row);
  std::vector<RowMajor> parts(
      std::bit_floor(std::size_t(std::clamp<Index>(n / (8 * m + kChunkSize), 1, 8))));
  parallel_for(length(parts), double(n * columns), [&](Index k) {
    parts[k].setZero(m, columns);
    add(n * k / length(parts), n * (k + 1) / length(parts), parts[k]);
  });
  for (Index k = 1; k < length(parts); ++k) parts[0] += parts[k];
  return std::move(parts[0]);
}

RowMajor sum_terms(const ModelMatrix& model, const Vector& weights, const Groups& groups) {
  return sum_groups(groups, model.cols(), [&](Index begin, Index end, RowMajor& sums) {
    model.for_each_block(begin, end - begin, [&](Index first, const MatrixView& block) {
      for (Index i = 0; i < block.rows(); ++i) {
        const int group = groups.of_row[first + i];
        if (group < 0) continue;
        const double weight = weights[first + i];
        for (Index t = 0; t < block.cols(); ++t) sums(group, t) += weight * block(i, t);
      }
    });
  });
}

// A basis of the columns that is orthonormal under the weights.
Matrix orthonormalize(Matrix columns, const Vector& weights, bool may_repeat = true) {
  constexpr double kRankTolerance = 1e-9;
  const ModelMatrix model(std::move(columns));
  LeastSquares solver(model, kRankTolerance);
  solver.solve(weights, weights);
  Matrix basis = multiply_matrices(model.to_dense(), solver.compute_inverse_root());
  // A second round restores the orthogonality that nearly dependent columns lose.
  if (may_repeat && solver.get_min_pivot() < 0.01) return orthonormalize(basis, weights, false);
  return basis;
}

std::uint64_t combine_hash(std::uint64_t hash, Index value) {
  hash = (hash ^ std::uint64_t(value)) * 0x9e3779b97f4a7c15;
  return (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9;
}

}  // namespace

SearchRows make_search_rows(const RowSource& source, const Vector& weights, const Indices& cells) {
  const Groups groups = group_rows(source.points, weights, cells);
  const Index m = length(groups.first_row), d = source.points.cols();

  // Sums are taken about each group's first row, so that replicates merge without rounding.
  SearchRows rows{
      source.points(groups.first_row, Eigen::all), {}, source.values(groups.first_row), {}};
  enum Column { kCount, kWeight, kValue, kSquare, kScatter, kOffsets };
  const RowMajor sums = sum_groups(groups, kOffsets + d, [&](Index begin, Index end, RowMajor& to) {
    for (Index i = begin; i < end; ++i) {
      const int group = groups.of_row[i];
      if (group < 0) continue;
      double* __restrict sum = &to(group, 0);
      const double weight = weights[i], deviation = source.values[i] - rows.values[group];
      sum[kCount] += 1;
      sum[kWeight] += weight;
      sum[kValue] += weight * deviation;
      sum[kSquare] += weight * square(deviation);
      for (Index k = 0; k < d; ++k) {
        const double offset = source.points(i, k) - rows.points(group, k);
        sum[kOffsets + k] += weight * offset;
        sum[kScatter] += double(std::abs(offset) >= 1e-9);
      }
    }
  });
  rows.weights = sums.col(kWeight);
  const Vector inverse = rows.weights.cwiseInverse();
  rows.points += inverse.asDiagonal() * sums.rightCols(d);
  rows.values += inverse.cwiseProduct(sums.col(kValue));
  rows.within_squares =
      std::max(sums.col(kSquare).sum() - inverse.dot(sums.col(kValue).cwiseAbs2()), 0.0);
  rows.within_dof = sums.col(kCount).sum() - double(m);
  rows.exact = sums.col(kScatter).sum() == 0;

  Matrix terms = Matrix::Ones(m, source.slopes ? d + 1 : 1);
  if (source.model != nullptr) {
    terms = inverse.asDiagonal() * sum_terms(*source.model, weights, groups);
  } else if (source.slopes) {
    terms.rightCols(d) = rows.points;
  }
  rows.basis = orthonormalize(std::move(terms), rows.weights);
  rows.values -= rows.basis * (rows.basis.transpose() * rows.weights.cwiseProduct(rows.values));
  return rows;
}

Vector compute_sampling_ranks(const RowSource& source, const Vector& weights) {
  const double mean = weights.dot(source.values) / weights.sum();
  const Eigen::ArrayXd sizes = (source.values.array() - mean).abs();
  const double scale = (weights.array() * sizes).sum() / weights.sum() + 1e-150;
  Vector ranks = make_vector(source.values.size());
  for (Index i = 0; i < ranks.size(); ++i) {
    std::uint64_t hash = combine_hash(1, round_to_nearest(std::min(100 * sizes[i] / scale, 1e9)));
    for (const double u : source.points.row(i))
      hash = combine_hash(hash, round_to_nearest(1e4 * std::abs(u - 0.5)));
    ranks[i] = double(hash >> 11) * 0x1p-53;
  }
  return ranks;
}

Vector compute_median_gaps(const Matrix& points) {
  Vector typical(points.cols());
  for (Index k = 0; k < points.cols(); ++k) {
    Vector values = points.col(k);
    std::sort(values.begin(), values.end());
    Index count = 0;
    for (Index i = 1; i < values.size(); ++i) {
      const double gap = values[i] - values[i - 1];
      if (gap > 1e-9) values[count++] = gap;
    }
    typical[k] = count > 0 ? compute_median(values.head(count)) : 1;
  }
  return typical;
}

}  // namespace modelrobust
