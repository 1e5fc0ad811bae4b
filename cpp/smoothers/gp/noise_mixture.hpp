#pragma once

#include <optional>

#include "support/types.hpp"

namespace modelrobust::gp {

inline constexpr double kMinWeight = 1e-200;

// Errors of predicting observations from the others. Each has the variance model + noise, unless
// it is an outlier.
struct PredictionErrors {
  Eigen::ArrayXd squares;
  Eigen::ArrayXd model_variances;
  Eigen::ArrayXd noise_variances;
};

// Noise as a mixture of normals whose standard deviations are 1, 3, 9, ... times the nominal one.
// The data choose the proportions, so light tails lose no efficiency.
class NoiseMixture {
 public:
  static constexpr int kComponentCount = 5;

  NoiseMixture();
  // Fits the proportions and a factor for all variances by EM.
  void fit(const PredictionErrors& errors);
  double variance_factor() const { return variance_factor_; }

  // Each weight divides its noise variance so that a normal error has the mixture's score.
  // Returns the log density of the errors under the mixture, less that under the incoming weights.
  double compute_weights(const PredictionErrors& errors, VectorRef weights) const;

 private:
  using Table = Eigen::Array<double, Eigen::Dynamic, kComponentCount>;
  static Table compute_precisions(const PredictionErrors& errors);
  // Proportion times density, up to a factor sqrt(2 pi variance_factor).
  Table compute_densities(const PredictionErrors& errors, const Table& precisions) const;

  Eigen::Array<double, 1, kComponentCount> proportions_;
  double variance_factor_ = 1;
};

// Errors beyond the limit are gross. The others count in full, or as the mixture says.
struct OutlierRule {
  // By which the errors' variances exceed the nominal ones.
  double get_variance_factor() const { return mixture ? mixture->variance_factor() : 1; }

  double limit = kInfinity;
  std::optional<NoiseMixture> mixture;
};

}  // namespace modelrobust::gp
