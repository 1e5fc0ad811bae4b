#pragma once

#include "smoothers/gp/features.hpp"
#include "smoothers/gp/local_experts.hpp"

namespace modelrobust::gp {

// A fitted process, in the units of the standardised response. Its mean is
//   features(x)' feature_coefficients + sum over centres of k(x, centre) coefficient + experts(x).
struct Process {
  explicit Process(Basis fitted_basis) : basis(std::move(fitted_basis)) {}

  Basis basis;
  Vector hyperparameters;
  double edf = 0;         // the trace of the hat matrix
  Indices cosine_counts;  // empty without a smooth
  Indices site_rows;      // a row of each site
  Vector site_variances;  // of each site's mean about the process
  // Rows of the joint term's centres: every site if it is exact, else the inducing points.
  Indices centre_rows;
  Vector centre_coefficients;
  Vector feature_coefficients;  // of the trend and the cosines

  // A second joint term, for what the inducing points leave.
  Vector local_hyperparameters;
  Vector local_site_variances;
  LocalExperts experts;

  bool is_exact() const { return centre_rows.size() == site_rows.size(); }
  bool has_experts() const { return !experts.experts().empty(); }
  // Throws std::invalid_argument unless it fits training columns of this shape.
  void validate(Index row_count, Index column_count) const;
  void transfer(Archive& archive) {
    archive(basis, hyperparameters, edf, cosine_counts, site_rows, site_variances, centre_rows,
            centre_coefficients, feature_coefficients, local_hyperparameters, local_site_variances,
            experts);
  }
};

// The rows' coordinates, scaled by the hyperparameters' length scales.
Matrix compute_points(const Basis& basis, const Vector& hyperparameters, const MatrixView& columns);
// The same for every site of a process, from the training columns.
Matrix compute_site_points(const Process& process, const Vector& hyperparameters,
                           const MatrixView& columns);
// From one of the points to each.
void compute_squared_distances(const Matrix& points, Index origin, VectorRef distances);

// Evaluates a process's mean. It refers to the process.
class MeanPredictor {
 public:
  // `columns` are the training rows.
  MeanPredictor(const Process& process, const MatrixView& columns);

  Vector predict(const MatrixView& columns) const;

 private:
  const Process& process_;
  FeatureMap features_;
  Matrix centres_;
  Matrix expert_points_;  // of every site
};

// The factorisations behind a process's coefficients, variances and hat matrix. With F the
// features and V the covariance of the rest (diagonal unless the process is exact), they are those
// of V and of A = F'V^-1 F + prior precisions. It refers to the process and the training columns.
class Posterior {
 public:
  Posterior(const Process& process, const MatrixView& columns);

  // For an exact process, or one without a smooth: sets its coefficients, and predicts each site
  // from the others.
  SitePredictions solve(const Vector& means, Process& process) const;

  Vector compute_variances(const MatrixView& columns) const;
  Vector compute_site_leverages() const;
  // The prediction's derivative in each site's mean.
  Matrix compute_hat_rows(const MatrixView& columns) const;
  // Rows whose products are the covariances of the functionals of the trend's coefficients.
  Matrix compute_trend_root(const Matrix& functionals) const;

 private:
  struct Projection {
    PanelMatrix joint;     // covariances with the sites, whitened by V; exact processes only
    PanelMatrix features;  // what those leave of the features, whitened by A
    Vector joint_variances;
  };
  SitePredictions solve_trend(const Vector& means, Process& process) const;
  // The posterior variance of the features' part, and that of the joint term or else the experts.
  std::pair<Vector, Vector> split_variances(const MatrixView& columns) const;
  Projection project(const MatrixView& columns) const;
  // compute(factor of an expert's covariance, its covariances with the targets), blended.
  Matrix blend_experts(
      const MatrixView& columns, Index column_count,
      const std::function<Matrix(const LocalExperts::Expert&, const CholeskyFactor&, PanelMatrix&)>&
          compute) const;
  PanelMatrix compute_gram();

  const Process& process_;
  MatrixView columns_;
  MaternKernel kernel_;
  Matrix centres_;
  FeatureMap features_;
  std::optional<CholeskyFactor> site_factor_;
  PanelMatrix whitened_features_;  // (V^-1/2 F)'
  // What the inducing points leave of the joint term's variance at the sites; the noise includes
  // it.
  double noise_fraction_ = 0;
  CholeskyFactor feature_factor_;
};

// The factor of an expert's covariance matrix, noise included.
CholeskyFactor factor_expert(const MaternKernel& kernel, const Matrix& points,
                             const Vector& variances);

}  // namespace modelrobust::gp
