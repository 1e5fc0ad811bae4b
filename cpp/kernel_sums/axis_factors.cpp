#include "kernel_sums/axis_factors.hpp"

#include <Eigen/Eigenvalues>
#include <cmath>
#include <numbers>

namespace modelrobust {
namespace {

// out(i, j) = T_j(2 points_i - 1)
void fill_chebyshev_terms(const VectorView& points, Matrix& out) {
  auto x = out.col(1).array();
  x.head(points.size()) = 2 * points.array() - 1;
  x.tail(out.rows() - points.size()) = x[points.size() - 1];
  out.col(0).setOnes();
  for (Index j = 2; j < out.cols(); ++j) {
    out.col(j) = 2 * x * out.col(j - 1).array() - out.col(j - 2).array();
  }
}

void sum_series(const Matrix& series, const VectorView& points, MatrixRef out) {
  Matrix terms(out.rows(), series.rows());
  fill_chebyshev_terms(points, terms);
  out.noalias() = terms * series;
}

}  // namespace

AxisFactors::AxisFactors(double metric, double inverse_unit, int max_power, double accuracy) {
  const double decay = std::log(30 / accuracy);
  const Index size = max_power + Index(metric * std::sqrt(decay) + decay / 2.5) + 1;
  const auto n = double(size);
  const Vector nodes =
      0.5 + 0.5 * (Eigen::ArrayXd::LinSpaced(size, 0.5, n - 0.5) * (std::numbers::pi / n)).cos();
  Matrix terms(size, size);
  fill_chebyshev_terms(nodes, terms);
  Matrix to_series = terms.transpose() * (2 / n);
  to_series.row(0) /= 2;

  const Eigen::ArrayXXd offsets = nodes.transpose().replicate(size, 1).colwise() - nodes;
  Matrix kernel = (-(metric * offsets).square()).max(-200.0).exp();
  const Matrix functions =
      Eigen::SelfAdjointEigenSolver<Matrix>(kernel).eigenvectors().rowwise().reverse() *
      std::sqrt(n);
  source_series_ = to_series * functions;

  const Index powers = max_power + 1;
  target_series_.resize(size, size * powers);
  bounds_.resize(size, powers);
  for (Index p = 0; p < powers; ++p) {
    const Matrix values = kernel * functions / n;
    target_series_(Eigen::all, Eigen::seqN(p, size, powers)) = Matrix(to_series * values);
    bounds_.col(p) = values.cwiseAbs().colwise().maxCoeff();
    kernel.array() *= inverse_unit * offsets;
  }
  for (Index a = size - 2; a >= 0; --a) bounds_.row(a) = bounds_.row(a).max(bounds_.row(a + 1));
}

void AxisFactors::truncate(Index count) {
  source_series_.conservativeResize(Eigen::NoChange, count);
  target_series_.conservativeResize(Eigen::NoChange, count * bounds_.cols());
}

void AxisFactors::evaluate_sources(const VectorView& points, MatrixRef out) const {
  sum_series(source_series_, points, out);
}

void AxisFactors::evaluate_targets(const VectorView& points, MatrixRef out) const {
  sum_series(target_series_, points, out);
}

}  // namespace modelrobust
