#include "mean_models/least_squares.hpp"

#include <Eigen/Householder>
#include <algorithm>
#include <cmath>

#include "mean_models/cross_products.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr double kMinCholeskyPivot = 1e-4;  // squaring the columns then costs about four digits

// Zeroes the column below the row, and applies the same reflection to the columns on its right.
void reflect(MatrixRef matrix, Index row, Index column, Vector& workspace) {
  auto pivot = matrix.col(column).tail(matrix.rows() - row);
  double tau = 0;
  double beta = 0;
  pivot.makeHouseholderInPlace(tau, beta);
  matrix.bottomRightCorner(pivot.size(), matrix.cols() - column - 1)
      .applyHouseholderOnTheLeft(pivot.tail(pivot.size() - 1), tau, workspace.data());
  pivot.setZero();
  pivot[0] = beta;
}

// Folds the rows below the top square into the triangle that stands there.
void triangularise(MatrixRef stacked) {
  Vector workspace(stacked.cols());
  for (Index j = 0; j < stacked.cols(); ++j) {
    if (j % 32 == 31) throw_if_cancelled();
    reflect(stacked, j, j, workspace);
  }
}

}  // namespace

LeastSquares::LeastSquares(const ModelMatrix& model, double tolerance)
    : model_(model),
      tolerance_(tolerance),
      candidates_(model.get_elimination_order()),
      coefficients_(model.cols()) {}

const Vector& LeastSquares::solve(const VectorView& weights, const VectorView& target) {
  if (!factor_by_cholesky(weights, target)) factor_by_reflections(weights, target);
  if (first_solve_) candidates_ = kept_;
  first_solve_ = false;

  coefficients_.setZero();
  auto rotated = factor_.col(rank());
  for (Index j = rank() - 1; j >= 0; --j) {
    const double coefficient = rotated[j] / factor_(j, j);
    for (Index i = 0; i < j; ++i) rotated[i] -= coefficient * factor_(i, j);
    coefficients_[kept_[j]] = coefficient;
  }
  return coefficients_;
}

bool LeastSquares::factor_by_cholesky(const VectorView& weights, const VectorView& target) {
  compute_cross_products(model_, weights, target, products_);
  const Index size = length(candidates_);
  const auto term = [&](Index j) { return j < size ? candidates_[j] : model_.cols(); };
  factor_.resize(size, size + 1);
  min_pivot_ = 1;
  for (Index i = 0; i < size; ++i) {
    if (i % 128 == 127) throw_if_cancelled();
    const auto unexplained = [&](Index j) {
      const double product = products_(std::min(term(i), term(j)), std::max(term(i), term(j)));
      if (i >= 16) return product - factor_.col(i).head(i).dot(factor_.col(j).head(i));
      double rest = product;
      for (Index k = 0; k < i; ++k) rest -= factor_(k, i) * factor_(k, j);
      return rest;
    };
    const double pivot = unexplained(i);
    const double fraction = pivot / products_(term(i), term(i));
    if (!(fraction > kMinCholeskyPivot)) return false;
    min_pivot_ = std::min(min_pivot_, fraction);
    factor_(i, i) = std::sqrt(pivot);
    const double inverse = 1 / factor_(i, i);
    for (Index j = i + 1; j <= size; ++j) factor_(i, j) = unexplained(j) * inverse;
  }
  kept_ = candidates_;
  return true;
}

void LeastSquares::factor_by_reflections(const VectorView& weights, const VectorView& target) {
  const Index size = length(candidates_);
  const Index width = size + 1;
  const Index n = model_.rows();
  const Index step = std::max(kChunkSize, ceil_div(n, 16));
  Matrix triangles = Matrix::Zero(ceil_div(n, step) * width, width);
  parallel_for(ceil_div(n, step), 0.3 * double(n) * square(double(width)), [&](Index part) {
    Matrix stacked = Matrix::Zero(width + std::min(n, ModelMatrix::kBlockRows), width);
    const Index begin = part * step;
    model_.for_each_block(begin, std::min(step, n - begin),
                          [&](Index first, const MatrixView& block) {
                            auto rows = stacked.middleRows(width, block.rows());
                            const Vector root = weights.segment(first, block.rows()).cwiseSqrt();
                            for (Index j = 0; j < size; ++j)
                              rows.col(j) = root.cwiseProduct(block.col(candidates_[j]));
                            rows.col(size) = root.cwiseProduct(target.segment(first, block.rows()));
                            triangularise(stacked.topRows(width + block.rows()));
                          });
    triangles.middleRows(part * width, width) = stacked.topRows(width);
  });

  // The stacked triangles have the products of the whole matrix, and so its rank.
  Vector workspace(width);
  Indices positions;
  kept_.clear();
  min_pivot_ = 1;
  for (Index j = 0; j < size; ++j) {
    const double fraction =
        triangles.col(j).tail(triangles.rows() - rank()).norm() / triangles.col(j).norm();
    if (!(fraction > tolerance_)) continue;
    min_pivot_ = std::min(min_pivot_, square(fraction));
    reflect(triangles, rank(), j, workspace);
    positions.push_back(j);
    kept_.push_back(candidates_[j]);
  }
  positions.push_back(size);
  factor_ = triangles(Eigen::seqN(0, rank()), positions);
}

Matrix LeastSquares::compute_inverse_root() const {
  Matrix root = Matrix::Zero(model_.cols(), rank());
  for (Index j = 0; j < rank(); ++j) {
    Vector column = std::copysign(1.0, factor_(j, j)) * Vector::Unit(j + 1, j);
    factor_.topLeftCorner(j + 1, j + 1).triangularView<Eigen::Upper>().solveInPlace(column);
    for (Index i = 0; i <= j; ++i) root(kept_[i], j) = column[i];
  }
  return root;
}

std::vector<bool> LeastSquares::find_aliased() const {
  std::vector<bool> dropped(model_.cols(), true);
  for (const Index term : candidates_) dropped[term] = false;
  return dropped;
}

}  // namespace modelrobust
