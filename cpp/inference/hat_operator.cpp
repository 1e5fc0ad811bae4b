#include "inference/hat_operator.hpp"

#include "mean_models/least_squares.hpp"
#include "smoothers/local/direct_smoother.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

double compute_efficiency(const VectorView& robust_weights) {
  if (robust_weights.size() == 0) return 1;
  return parallel_sum(robust_weights.cwiseAbs2()) / parallel_sum(robust_weights);
}

}  // namespace

Matrix multiply_matrices(const MatrixView& left, const MatrixView& right) {
  constexpr Index kStrip = 192;
  Matrix out = make_matrix(left.rows(), right.cols());
  const double time = 0.03 * double(left.size()) * double(right.cols());
  parallel_for(ceil_div(right.cols(), kStrip), time, [&](Index i) {
    const Index width = std::min(kStrip, right.cols() - i * kStrip);
    out.middleCols(i * kStrip, width).noalias() = left * right.middleCols(i * kStrip, width);
  });
  return out;
}

HatOperator::HatOperator(const Spec& spec, const TrainingData& training,
                         const VectorView& model_robust_weights,
                         const VectorView& smooth_robust_weights, bool with_model)
    : spec_(spec),
      training_(training),
      model_efficiency_(compute_efficiency(model_robust_weights)),
      smooth_efficiency_(compute_efficiency(smooth_robust_weights)),
      root_(length(spec.terms), 0) {
  if (spec.has_smooth()) smooth_weights_ = training.combine_weights(smooth_robust_weights);
  if (!with_model || !spec.has_model()) return;
  model_weights_ = training.combine_weights(model_robust_weights);
  LeastSquares solver(training.model());
  // The user's weights settle which terms are aliased, as they did in the fit.
  solver.solve(training.weights(), training.weights());
  if (model_robust_weights.size() > 0) {
    solver.solve(model_weights_, model_weights_);
    mean_robust_weight_ = parallel_sum(model_robust_weights) / double(training.size());
  }
  root_ = solver.compute_inverse_root();
}

Vector HatOperator::compute_basis_column(Index j) const {
  Vector column = make_vector(training_.size());
  training_.model().multiply(root_.col(j), column);
  return column;
}

std::unique_ptr<LocalSmoother> HatOperator::make_smoother(
    const PointSet& targets, const LocalSmootherOptions& options) const {
  std::unique_ptr<LocalSmoother> smoother =
      make_local_smoother(training_.point_set(), targets, options);
  smoother->set_weights(smooth_weights_);
  return smoother;
}

Matrix compute_multipass_matrix(const Matrix& one_pass, int passes) {
  // With R = I - L, doubling: sum to 2k = (I + R^k) sum to k, and R^k = I - L sum to k.
  const Index n = one_pass.rows();
  if (passes == 1) return Matrix::Identity(n, n);
  if (passes == 2) return 2 * Matrix::Identity(n, n) - one_pass;
  const bool odd = passes % 2 == 1;
  const Matrix part = compute_multipass_matrix(one_pass, odd ? passes - 1 : passes / 2);
  const Matrix smoothed = multiply_matrices(one_pass, part);
  if (odd) return Matrix::Identity(n, n) + part - smoothed;
  return 2 * part - multiply_matrices(smoothed, part);
}

Matrix HatOperator::compute_smoother_rows(const PointSet& targets, const Tuning& tuning) const {
  LocalSmootherOptions options = spec_.make_smoother_options(tuning.bandwidth, training_.size(), 1);
  options.tolerance = 0;
  options.is_reused = false;
  const auto one_pass = [&](const PointSet& at) {
    DirectSmoother smoother(training_.point_set(), at, options);
    smoother.set_weights(smooth_weights_);
    return smoother.to_dense();
  };
  Matrix last = one_pass(targets);
  if (tuning.passes == 1) return last;
  const bool at_rows = &targets == &training_.point_set();
  return multiply_matrices(
      last,
      compute_multipass_matrix(at_rows ? last : one_pass(training_.point_set()), tuning.passes));
}

Matrix HatOperator::compute_rows(const Matrix& terms, const Matrix& smooth, double mixing) const {
  if (rank() == 0) return mixing * smooth;
  const Matrix basis = multiply_matrices(training_.model().to_dense(), root_);
  Matrix loadings = spec_.get_model_fraction(mixing) * multiply_matrices(terms, root_);
  if (mixing > 0 && smooths_residuals()) loadings -= mixing * multiply_matrices(smooth, basis);
  Matrix hat =
      multiply_matrices(loadings, Matrix((model_weights_.asDiagonal() * basis).transpose()));
  if (mixing > 0) hat += mixing * smooth;
  return hat;
}

Vector HatOperator::compute_relative_variance(const Matrix& rows) const {
  Vector variance = Vector::Zero(rows.rows());
  for (Index j = 0; j < rows.cols(); ++j)
    variance += rows.col(j).cwiseAbs2() / training_.weights()[j];
  return variance;
}

}  // namespace modelrobust
