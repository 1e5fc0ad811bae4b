#pragma once

#include "fit/stored_fit.hpp"

namespace modelrobust {

// The smoother state of a FamilyFitter: the count of used rows, their working weights, their
// working response, and the state of the fit to that response.
struct WorkingState {
  // Throws std::invalid_argument if the state has another layout.
  explicit WorkingState(std::span<const double> state);
  static Vector pack(const Vector& weights, const Vector& response, const Vector& smoother_state);

  Eigen::Map<const Vector> weights;
  Eigen::Map<const Vector> response;
  std::span<const double> smoother_state;
};

// The least-squares problem on the link scale that each step of IRLS solves.
Spec make_working_spec(const Spec& spec, Family family);
// The rows of a fit to that problem. They refer to the spec and the columns.
std::shared_ptr<const FittedRows> load_working_rows(const Spec& spec, const FitRecord& record,
                                                    const MatrixView& columns,
                                                    const VectorView& weights,
                                                    const VectorView& response, Vector fitted,
                                                    Vector smooth_input);

// A stored result of FamilyFitter. Its predictions, and by the delta method their variances, are on
// the response's scale. Its bases, hat rows, coefficients and criteria are the working fit's.
class FamilyFit final : public StoredFit {
 public:
  explicit FamilyFit(FitRecord fit_record);

  const StoredFit& get_working_fit() const override { return *working_; }
  Vector compute_slopes(const Vector& means) const override {
    return compute_link_slopes(family(), means);
  }
  Vector evaluate_model(const MatrixView& columns) const override;
  Matrix compute_model_basis(const MatrixView& columns) const override {
    return working_->compute_model_basis(columns);
  }
  Vector compute_model_leverage(const MatrixView& columns) const override {
    return working_->compute_model_leverage(columns);
  }
  Influence compute_influence() const override { return working_->compute_influence(); }
  Matrix compute_covariance_root() const override { return working_->compute_covariance_root(); }
  Matrix compute_hat_rows(const Matrix* columns) const override {
    return working_->compute_hat_rows(columns);
  }
  Matrix compute_profile(Criterion criterion, const MatrixView& bandwidths,
                         const VectorView& mixings) const override {
    return working_->compute_profile(criterion, bandwidths, mixings);
  }

 private:
  void predict_parts(const MatrixView& columns, Prediction& out) const override;
  void compute_variances(const MatrixView& columns, Prediction& prediction) const override;
  ErrorEstimates estimate_errors() const override;
  void add_noise(const MatrixView& columns, double level, Prediction& out) const override;

  Family family() const { return record().estimates.family; }

  Spec working_spec_;
  std::unique_ptr<const StoredFit> working_;
};

}  // namespace modelrobust
