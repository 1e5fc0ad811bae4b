#pragma once

#include "solvers/training_data.hpp"

namespace modelrobust {

// A fit with its robust weights fixed, which is linear in y:
//   H = model_fraction A + mixing S (smooths_residuals ? I - A : I),  A = Q Q' V,  Q = P root.
// It refers to the spec and the training data.
class HatOperator {
 public:
  // Empty robust weights stand for 1. Without `with_model` it is the smoother alone, and A = 0.
  HatOperator(const Spec& spec, const TrainingData& training,
              const VectorView& model_robust_weights, const VectorView& smooth_robust_weights,
              bool with_model = true);

  const Spec& spec() const { return spec_; }
  const TrainingData& training() const { return training_; }
  const Vector& model_weights() const { return model_weights_; }
  const Vector& smooth_weights() const { return smooth_weights_; }
  // sum r^2 / sum r of each stage's robust weights r: on average, V W^-1 V is that times V.
  double model_efficiency() const { return model_efficiency_; }
  double smooth_efficiency() const { return smooth_efficiency_; }
  double mean_robust_weight() const { return mean_robust_weight_; }  // of the model

  Index rank() const { return root_.cols(); }
  // root root' = (P'VP)^-1; a column for each term that is not aliased.
  const Matrix& root() const { return root_; }
  Vector compute_basis_column(Index j) const;  // of Q
  bool smooths_residuals() const { return rank() > 0 && spec_.smooths_residuals(); }

  // With the fixed weights set.
  std::unique_ptr<LocalSmoother> make_smoother(const PointSet& targets,
                                               const LocalSmootherOptions& options) const;
  // Dense S, from the rows to the targets.
  Matrix compute_smoother_rows(const PointSet& targets, const Tuning& tuning) const;
  // Dense H, from the model's terms and S at the targets.
  Matrix compute_rows(const Matrix& terms, const Matrix& smooth, double mixing) const;
  // sum_j H_j^2 / w_j for each dense row of H.
  Vector compute_relative_variance(const Matrix& rows) const;

 private:
  const Spec& spec_;
  const TrainingData& training_;
  Vector model_weights_;
  Vector smooth_weights_;
  double model_efficiency_;
  double smooth_efficiency_;
  double mean_robust_weight_ = 1;
  Matrix root_;
};

// left * right, in strips that the job's threads share and can be cancelled between.
Matrix multiply_matrices(const MatrixView& left, const MatrixView& right);

// sum_{j < passes} (I - L)^j, for a square L.
Matrix compute_multipass_matrix(const Matrix& one_pass, int passes);

}  // namespace modelrobust
