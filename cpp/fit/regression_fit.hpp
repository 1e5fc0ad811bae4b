#pragma once

#include "fit/stored_fit.hpp"
#include "solvers/problem.hpp"

// The mean model alone.
namespace modelrobust {

// It refers to its arguments.
class RegressionFitter : public Fitter {
 public:
  RegressionFitter(const Spec& spec, const TrainingData& training)
      : spec_(spec), training_(training) {}

  Fit fit(const VectorView& y, VectorRef fitted) override;

 protected:
  const Spec& spec() const { return spec_; }
  const TrainingData& training() const { return training_; }
  static Fit convert_to_fit(Regression model);

 private:
  const Spec& spec_;
  const TrainingData& training_;
};

class RegressionFit : public StoredFit {
 public:
  using StoredFit::StoredFit;

  Influence compute_influence() const override;
  Matrix compute_covariance_root() const override;
  Matrix compute_hat_rows(const Matrix* columns) const override;
  Matrix compute_profile(Criterion criterion, const MatrixView& bandwidths,
                         const VectorView& mixings) const override;

 protected:
  void predict_parts(const MatrixView& columns, Prediction& out) const override;
  void compute_variances(const MatrixView& columns, Prediction& prediction) const override;
  ErrorEstimates estimate_errors() const override;
  // One row of compute_profile.
  virtual Vector score_mixings(Criterion criterion, const Problem& problem, const Tuning& candidate,
                               const VectorView& mixings) const;

  // P at `columns`, or at the used rows if that is null.
  ModelMatrix compute_jacobian(const Matrix* columns) const;
  // From H_ii and sum_j H_ij^2 / w_j.
  Influence make_influence(Vector leverage, const Vector& relative_variance) const;
};

}  // namespace modelrobust
