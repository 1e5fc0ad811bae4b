#include "numerics/panel_matrix.hpp"

#include <cmath>

#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr Index kHeight = PanelMatrix::kHeight;
constexpr int kPackets = PanelMatrix::kPackets;
constexpr int kTileWidth = simd::kLanes<double> >= 8 ? 8 : kHeight % 4 == 0 ? 4 : 3;
constexpr Index kTileDepth = 1536 / kHeight;  // so that both operands stay in the L1 cache
constexpr double kNanosecondsPerProduct = 0.06;
constexpr double kMinRelativePivot = 1e-13;

// out(i, j) += sum over k in [begin, end) of left(i, k) right(j, k), negated if kSubtract, for one
// square block. The sums of kTileWidth columns stay in registers.
template <bool kSubtract>
void accumulate_block(const double* left, const double* right, Index begin, Index end,
                      double* out) {
  constexpr Index kLanes = simd::kLanes<double>;
  for (; begin < end; begin += kTileDepth) {
    const Index stop = std::min(end, begin + kTileDepth) * kHeight;
    for (Index col = 0; col < kHeight; col += kTileWidth) {
      simd::Pack<double> sums[kPackets * kTileWidth];
      simd::unroll<kPackets * kTileWidth>([&](auto i) { sums[i] = simd::broadcast(0.0); });
#pragma GCC unroll 2
      for (Index k = begin * kHeight; k < stop; k += kHeight) {
        simd::Pack<double> column[kPackets];
        simd::unroll<kPackets>([&](auto i) { column[i] = simd::load(left + k + i * kLanes); });
        simd::unroll<kTileWidth>([&](auto j) {
          const auto factor = simd::broadcast(right[k + col + j]);
          simd::unroll<kPackets>([&](auto i) {
            sums[j * kPackets + i] = simd::pmadd(column[i], factor, sums[j * kPackets + i]);
          });
        });
      }
      simd::unroll<kPackets * kTileWidth>([&](auto i) {
        double* target = out + col * kHeight + i * kLanes;
        simd::store(target, kSubtract ? simd::psub(simd::load(target), sums[i])
                                      : simd::padd(simd::load(target), sums[i]));
      });
    }
  }
}

Eigen::Map<PanelMatrix::Column> map_column(double* panel, Index col) {
  return Eigen::Map<PanelMatrix::Column>(panel + col * kHeight);
}

Vector pad_vector(const VectorView& vector) {
  Vector padded = Vector::Zero(round_up(vector.size(), kHeight));
  padded.head(vector.size()) = vector;
  return padded;
}

// The sum of the panel's first `count` columns, each times its factor.
PanelMatrix::Column combine_columns(const Eigen::Map<const PanelMatrix::Panel>& panel,
                                    const double* factors, Index count) {
  PanelMatrix::Column sum = PanelMatrix::Column::Zero();
  for (Index k = 0; k < count; ++k) sum += panel.col(k) * factors[k];
  return sum;
}

}  // namespace

PanelMatrix::PanelMatrix(Index rows, Index cols, bool is_lower)
    : rows_(rows), cols_(cols), is_lower_(is_lower) {
  values_ = make_vector(offset(panel_count()) + 1);  // one more, so that empty panels have a start
  values_.setZero();
}

PanelMatrix PanelMatrix::pack(const MatrixView& matrix) {
  PanelMatrix packed(matrix.rows(), matrix.cols());
  for (Index i = 0; i < packed.panel_count(); ++i) {
    const Index height = std::min(kHeight, matrix.rows() - i * kHeight);
    if (height == kHeight) {
      packed.panel(i).leftCols(matrix.cols()) = matrix.middleRows<kHeight>(i * kHeight);
    } else {
      packed.panel(i).topLeftCorner(height, matrix.cols()) = matrix.bottomRows(height);
    }
  }
  return packed;
}

PanelMatrix PanelMatrix::pack_transpose(const MatrixView& matrix) {
  PanelMatrix packed(matrix.cols(), matrix.rows());
  for (Index j = 0; j < matrix.cols(); ++j) {
    double* target = &packed(j, 0);
    const double* source = matrix.col(j).data();
    for (Index i = 0; i < matrix.rows(); ++i) target[i * kHeight] = source[i];
  }
  return packed;
}

Matrix PanelMatrix::unpack() const {
  Matrix matrix = Matrix::Zero(rows_, cols_);
  for (Index i = 0; i < panel_count(); ++i) {
    const Index height = std::min(kHeight, rows_ - i * kHeight), count = std::min(cols_, width(i));
    matrix.block(i * kHeight, 0, height, count) = panel(i).topLeftCorner(height, count);
  }
  for (Index j = 0; is_lower_ && j < cols_; ++j) {
    for (Index i = 0; i < j; ++i) matrix(i, j) = matrix(j, i);
  }
  return matrix;
}

Vector PanelMatrix::get_diagonal() const {
  Vector diagonal(rows_);
  for (Index i = 0; i < rows_; ++i) diagonal[i] = (*this)(i, i);
  return diagonal;
}

void PanelMatrix::add_to_diagonal(const VectorView& addends) {
  for (Index i = 0; i < rows_; ++i) (*this)(i, i) += addends[i];
}

void PanelMatrix::scale_columns(const VectorView& factors) {
  for (Index i = 0; i < panel_count(); ++i) {
    auto block = panel(i);
    for (Index k = 0; k < cols_; ++k) block.col(k) *= factors[k];
  }
}

void PanelMatrix::clear_padding() {
  for (Index i = 0; i < panel_count(); ++i) {
    panel(i).rightCols(std::max<Index>(width(i) - cols_, 0)).setZero();
  }
  if (rows_ > 0) panel(panel_count() - 1).bottomRows(panel_count() * kHeight - rows_).setZero();
}

Vector PanelMatrix::compute_squared_row_norms() const {
  Vector norms(panel_count() * kHeight);
  for (Index i = 0; i < panel_count(); ++i) {
    const auto block = panel(i);
    Column sum = Column::Zero();
    for (Index k = 0; k < cols_; ++k) sum += block.col(k).square();
    norms.segment<kHeight>(i * kHeight) = sum;
  }
  return norms.head(rows_);
}

Vector PanelMatrix::multiply(const VectorView& vector) const {
  Vector product(panel_count() * kHeight);
  for (Index i = 0; i < panel_count(); ++i) {
    product.segment<kHeight>(i * kHeight) = combine_columns(panel(i), vector.data(), cols_);
  }
  return product.head(rows_);
}

Vector PanelMatrix::multiply_transpose(const VectorView& vector) const {
  const Vector padded = pad_vector(vector);
  Vector product = Vector::Zero(cols_);
  for (Index i = 0; i < panel_count(); ++i) {
    const auto block = panel(i);
    const Column factors = padded.segment<kHeight>(i * kHeight);
    for (Index k = 0; k < cols_; ++k) product[k] += (block.col(k) * factors).sum();
  }
  return product;
}

void add_product(const PanelMatrix& left, const PanelMatrix& right, PanelMatrix& out,
                 bool is_upper) {
  const double products = double(out.values().size()) * double(left.cols()) / (is_upper ? 3 : 1);
  parallel_for(out.panel_count(), kNanosecondsPerProduct * products, [&](Index i) {
    for (Index j = 0; j * kHeight < out.width(i); ++j) {
      accumulate_block<false>(left.panel(i).data(), right.panel(j).data(),
                              is_upper ? i * kHeight : 0, left.cols(),
                              out.panel(i).data() + j * kHeight * kHeight);
    }
  });
}

Matrix multiply_by_transpose(const PanelMatrix& left, const PanelMatrix& right) {
  PanelMatrix product(left.rows(), right.rows());
  add_product(left, right, product);
  return product.unpack();
}

Matrix multiply_by_transpose(const MatrixView& left, const MatrixView& right) {
  return multiply_by_transpose(PanelMatrix::pack(left), PanelMatrix::pack(right));
}

// Forward substitution in the panel's blocks [begin, end). It is 0 before the block `origin`.
void CholeskyFactor::substitute(double* panel, Index origin, Index begin, Index end) const {
  for (Index j = begin; j < end; ++j) {
    const Index first = j * kHeight;
    const double* factor = lower_.panel(j).data();
    accumulate_block<true>(panel, factor, origin * kHeight, first, panel + first * kHeight);
    for (Index col = first; col < std::min(first + kHeight, size()); ++col) {
      PanelMatrix::Column sum = map_column(panel, col);
      for (Index k = first; k < col; ++k) {
        sum -= map_column(panel, k) * factor[k * kHeight + col - first];
      }
      map_column(panel, col) = sum * inverse_pivots_[col];
    }
  }
}

void CholeskyFactor::factor_diagonal_block(Index index) {
  const Index first = index * kHeight, count = std::min(kHeight, size() - first);
  double* panel = lower_.panel(index).data();
  double* block = panel + first * kHeight;
  PanelMatrix::Column min_pivots;
  for (Index i = 0; i < count; ++i) {
    min_pivots[i] = kMinRelativePivot * block[i * kHeight + i] + 1e-300;
  }
  accumulate_block<true>(panel, panel, 0, first, block);
  for (Index col = 0; col < count; ++col) {
    PanelMatrix::Column sum = map_column(block, col);
    for (Index k = 0; k < col; ++k) sum -= map_column(block, k) * block[k * kHeight + col];
    // A negative pivot shows the size of the rounding errors; a smaller one would amplify them.
    const double pivot = std::sqrt(std::max(std::abs(sum[col]), min_pivots[col]));
    inverse_pivots_[first + col] = 1 / pivot;
    map_column(block, col) = sum * inverse_pivots_[first + col];
    std::fill_n(block + col * kHeight, col, 0.0);
    block[col * kHeight + col] = pivot;
  }
}

CholeskyFactor::CholeskyFactor(PanelMatrix symmetric)
    : lower_(std::move(symmetric)), inverse_pivots_(lower_.rows()) {
  constexpr Index kGroupSize = 8;  // panels that the threads share before they must synchronise
  for (Index first = 0; first < lower_.panel_count(); first += kGroupSize) {
    const Index count = std::min(kGroupSize, lower_.panel_count() - first);
    const double products = 0.5 * double(count * kHeight) * square(double(first * kHeight));
    parallel_for(count, kNanosecondsPerProduct * products,
                 [&](Index i) { substitute(lower_.panel(first + i).data(), 0, 0, first); });
    for (Index i = first; i < first + count; ++i) {
      substitute(lower_.panel(i).data(), 0, first, i);
      factor_diagonal_block(i);
    }
  }
}

double CholeskyFactor::compute_log_determinant() const {
  return -2 * sum_reproducibly(inverse_pivots_.array().log());
}

void CholeskyFactor::whiten_rows(PanelMatrix& rows) const {
  const double products = double(rows.rows()) * square(double(size())) / 2;
  parallel_for(rows.panel_count(), kNanosecondsPerProduct * products,
               [&](Index i) { substitute(rows.panel(i).data(), 0, 0, lower_.panel_count()); });
}

Vector CholeskyFactor::whiten(const VectorView& vector) const {
  Vector solution = pad_vector(vector);
  for (Index i = 0; i < lower_.panel_count(); ++i) {
    const auto panel = lower_.panel(i);
    const Index first = i * kHeight;
    PanelMatrix::Column rest =
        solution.segment<kHeight>(first).array() - combine_columns(panel, solution.data(), first);
    for (Index col = first; col < std::min(first + kHeight, size()); ++col) {
      solution[col] = rest[col - first] * inverse_pivots_[col];
      rest -= panel.col(col) * solution[col];
    }
  }
  return solution.head(size());
}

Vector CholeskyFactor::solve_transpose(const VectorView& vector) const {
  Vector solution = vector;
  for (Index i = lower_.panel_count() - 1; i >= 0; --i) {
    const auto panel = lower_.panel(i);
    const Index first = i * kHeight;
    PanelMatrix::Column known = PanelMatrix::Column::Zero();
    for (Index col = std::min(first + kHeight, size()) - 1; col >= first; --col) {
      solution[col] = (solution[col] - (panel.col(col) * known).sum()) * inverse_pivots_[col];
      known[col - first] = solution[col];
    }
    for (Index col = 0; col < first; ++col) solution[col] -= (panel.col(col) * known).sum();
  }
  return solution;
}

PanelMatrix CholeskyFactor::compute_inverse_transpose(Index first_row) const {
  PanelMatrix inverse(size(), size());
  for (Index i = first_row; i < size(); ++i) inverse(i, i) = 1;
  const Index first = first_row / kHeight;
  const double products = std::pow(double(size() - first_row), 3) / 6;
  parallel_for(inverse.panel_count() - first, kNanosecondsPerProduct * products, [&](Index i) {
    substitute(inverse.panel(first + i).data(), first + i, first + i, lower_.panel_count());
  });
  return inverse;
}

}  // namespace modelrobust
