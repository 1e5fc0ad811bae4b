#include "kernel_sums/kernel.hpp"

#include <algorithm>

#include "support/job.hpp"

namespace modelrobust {

void apply_kernel(Kernel kernel, VectorRef r2) {
  constexpr Index kLanes = simd::kLanes<double>;
  const auto convert = [&](double* at) {
    simd::store(at, evaluate_kernel<double>(kernel, simd::load(at)));
  };
  const Index packed_size = r2.size() / kLanes * kLanes;
  for (Index i = 0; i < packed_size; i += kLanes) convert(r2.data() + i);
  double tail[kLanes] = {};
  std::copy(r2.data() + packed_size, r2.data() + r2.size(), tail);
  convert(tail);
  std::copy_n(tail, r2.size() - packed_size, r2.data() + packed_size);
}

Matrix compute_kernel_weights(Kernel kernel, const MatrixView& points, const MatrixView& targets,
                              const VectorView& bandwidth) {
  Matrix transposed = make_matrix(points.rows(), targets.rows());
  for (Index t = 0; t < targets.rows(); ++t) {
    auto row = transposed.col(t);
    row.setZero();
    for (Index k = 0; k < points.cols(); ++k) {
      row.array() += ((points.col(k).array() - targets(t, k)) / bandwidth[k]).square();
    }
    if (kernel == Kernel::kGaussian) row.array() -= row.minCoeff();  // so that none underflows
    apply_kernel(kernel, row);
    if (const double sum = row.sum(); sum > 0) row /= sum;
  }
  return transposed.transpose();
}

}  // namespace modelrobust
