#include "smoothers/gp/matern.hpp"

#include "support/parallel.hpp"

namespace modelrobust::gp {
namespace {

using Pack = simd::Pack<double>;
constexpr Index kHeight = PanelMatrix::kHeight;
constexpr int kPackets = PanelMatrix::kPackets;
constexpr Index kLanes = simd::kLanes<double>;

double estimate_nanoseconds(Index entry_count, Index dimension) {
  return double(entry_count) * (1.5 + 0.1 * double(dimension));
}

// Adds one coordinate's term of t^2 to the sum. `limit` caps it for a factor.
template <bool kIsFactor>
EIGEN_ALWAYS_INLINE Pack add_squared_difference(Pack row, Pack column, Pack limit, Pack sum) {
  const Pack difference = simd::psub(row, column);
  if constexpr (kIsFactor) {
    return simd::padd(sum, Eigen::internal::pmin(simd::pmul(difference, difference), limit));
  }
  return simd::pmadd(difference, difference, sum);
}

}  // namespace

MaternKernel::MaternKernel(double variance, const Vector& length_scales, Index numeric_count)
    : variance_(variance),
      inverse_lengths_(std::sqrt(5.0) * length_scales.cwiseInverse()),
      numeric_count_(numeric_count) {}

Matrix MaternKernel::scale_points(const MatrixView& coordinates) const {
  return coordinates * inverse_lengths_.asDiagonal();
}

void MaternKernel::fill_panel(const double* rows, const MatrixView& columns, Index count,
                              double* out, double* slopes) const {
  const Index stride = columns.outerStride();
  for (Index j = 0; j < count; j += 2) {
    const double* pair[] = {columns.data() + j, columns.data() + std::min(j + 1, count - 1)};
    Pack sums[2 * kPackets];
    simd::unroll<2 * kPackets>([&](auto i) { sums[i] = simd::broadcast(0.0); });
    const auto add_coordinate = [&]<bool kIsFactor>(Index k) {
      const Pack limit = simd::broadcast(kIsFactor ? square(inverse_lengths_[k]) : 0.0);
      simd::unroll<2 * kPackets>([&](auto i) {
        sums[i] = add_squared_difference<kIsFactor>(
            simd::load(rows + k * kHeight + i % kPackets * kLanes),
            simd::broadcast(pair[i / kPackets][k * stride]), limit, sums[i]);
      });
    };
    for (Index k = 0; k < numeric_count_; ++k) add_coordinate.template operator()<false>(k);
    for (Index k = numeric_count_; k < columns.cols(); ++k) {
      add_coordinate.template operator()<true>(k);
    }
    simd::unroll<2 * kPackets>([&](auto i) {
      if (j + i / kPackets < count) simd::store(out + j * kHeight + i * kLanes, sums[i]);
    });
  }
  const Pack variance = simd::broadcast(variance_), third = simd::broadcast(1.0 / 3);
  for (Index i = 0; i < count * kHeight; i += kLanes) {
    const Pack squared = simd::load(out + i), t = simd::psqrt(squared);
    const Pack decay = simd::pmul(
        variance, simd::exp2<double>(simd::pmul(t, simd::broadcast(-std::numbers::log2e))));
    const Pack linear = simd::pmadd(t, decay, decay);
    simd::store(out + i, simd::pmadd(simd::pmul(squared, third), decay, linear));
    if (slopes != nullptr) simd::store(slopes + i, simd::pmul(linear, third));
  }
}

void MaternKernel::fill(const PanelMatrix& rows, const MatrixView& columns, PanelMatrix& out,
                        PanelMatrix* slopes) const {
  const double nanoseconds = estimate_nanoseconds(out.values().size(), columns.cols());
  parallel_for(out.panel_count(), nanoseconds, [&](Index i) {
    fill_panel(rows.panel(i).data(), columns, std::min(out.width(i), out.cols()),
               out.panel(i).data(), slopes == nullptr ? nullptr : slopes->panel(i).data());
  });
  out.clear_padding();
}

PanelMatrix MaternKernel::compute_covariance(const MatrixView& rows,
                                             const MatrixView& columns) const {
  PanelMatrix covariance(rows.rows(), columns.rows());
  fill(PanelMatrix::pack(rows), columns, covariance);
  return covariance;
}

PanelMatrix MaternKernel::compute_covariance(const MatrixView& points) const {
  PanelMatrix covariance = PanelMatrix::make_lower(points.rows());
  fill(PanelMatrix::pack(points), points, covariance);
  return covariance;
}

Vector MaternKernel::multiply(const MatrixView& rows, const MatrixView& columns,
                              const VectorView& coefficients) const {
  constexpr Index kStripWidth = 128;
  const PanelMatrix packed = PanelMatrix::pack(rows);
  Vector product(packed.panel_count() * kHeight);
  const double nanoseconds = estimate_nanoseconds(product.size() * columns.rows(), rows.cols());
  parallel_for(packed.panel_count(), nanoseconds, [&](Index i) {
    Eigen::Array<double, kHeight, kStripWidth> strip;
    PanelMatrix::Column sum = PanelMatrix::Column::Zero();
    for (Index first = 0; first < columns.rows(); first += kStripWidth) {
      const Index count = std::min(kStripWidth, columns.rows() - first);
      fill_panel(packed.panel(i).data(), columns.middleRows(first, count), count, strip.data(),
                 nullptr);
      for (Index j = 0; j < count; ++j) sum += strip.col(j) * coefficients[first + j];
    }
    product.segment<kHeight>(i * kHeight) = sum;
  });
  return product.head(rows.rows());
}

Eigen::Matrix2Xd MaternKernel::sum_squared_differences(const PanelMatrix& rows,
                                                       const MatrixView& columns,
                                                       const PanelMatrix& first,
                                                       const PanelMatrix& second) const {
  const Index dimension = columns.cols();
  Eigen::Matrix2Xd parts(2, dimension * first.panel_count());
  const double nanoseconds = estimate_nanoseconds(first.values().size(), dimension);
  parallel_for(first.panel_count(), nanoseconds, [&](Index index) {
    const double* factors[] = {first.panel(index).data(), second.panel(index).data()};
    const Index count = std::min(first.width(index), columns.rows());
    for (Index k = 0; k < dimension; ++k) {
      const double* row = rows.panel(index).data() + k * kHeight;
      const double* column = columns.col(k).data();
      const Pack limit =
          simd::broadcast(k < numeric_count_ ? kInfinity : square(inverse_lengths_[k]));
      Pack sums[2 * kPackets];
      simd::unroll<2 * kPackets>([&](auto i) { sums[i] = simd::broadcast(0.0); });
      for (Index j = 0; j < count; ++j) {
        simd::unroll<kPackets>([&](auto i) {
          const Pack difference =
              simd::psub(simd::load(row + i * kLanes), simd::broadcast(column[j]));
          const Pack term = Eigen::internal::pmin(simd::pmul(difference, difference), limit);
          simd::unroll<2>([&](auto m) {
            sums[m * kPackets + i] = simd::pmadd(
                term, simd::load(factors[m] + j * kHeight + i * kLanes), sums[m * kPackets + i]);
          });
        });
      }
      auto part = parts.col(index * dimension + k).setZero();
      simd::unroll<2 * kPackets>([&](auto i) { part[i / kPackets] += simd::predux(sums[i]); });
    }
  });
  Eigen::Matrix2Xd sums = Eigen::Matrix2Xd::Zero(2, dimension);
  for (Index i = 0; i < first.panel_count(); ++i)
    sums += parts.middleCols(i * dimension, dimension);
  return sums;
}

}  // namespace modelrobust::gp
