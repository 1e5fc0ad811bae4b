#pragma once

#include "fit/gp_state.hpp"
#include "fit/stored_fit.hpp"

namespace modelrobust {

// A stored result of GpFitter. Its variances are the posterior's, which allow for the smooth's
// bias.
class GpFit final : public StoredFit {
 public:
  explicit GpFit(FitRecord fit_record);

  NamedValues get_parameters() const { return export_parameters(get_state(), tuning().mixing); }
  Influence compute_influence() const override;
  Matrix compute_covariance_root() const override;
  Matrix compute_hat_rows(const Matrix* columns) const override;
  Matrix compute_profile(Criterion criterion, const MatrixView& bandwidths,
                         const VectorView& mixings) const override;

 private:
  void predict_parts(const MatrixView& columns, Prediction& out) const override;
  void compute_variances(const MatrixView& columns, Prediction& prediction) const override;
  ErrorEstimates estimate_errors() const override;

  const GpState& get_state() const;
  const gp::Posterior& get_posterior() const;
  const Indices& get_site_of_row() const;
  // The noise's variance at weight 1, in the process's units.
  double get_noise_variance() const;
  // From the process's variances to those of y.
  double get_variance_factor() const;
  // -2 log marginal likelihood against the trend alone, at the best common factor of the variances.
  Matrix compute_deviances(const MatrixView& bandwidths, const VectorView& mixings) const;

  gp::Structure structure_;
  Lazy<GpState> state_;
  Lazy<gp::MeanPredictor> predictor_;
  Lazy<gp::Posterior> posterior_;
  Lazy<Indices> site_of_row_;
};

}  // namespace modelrobust
