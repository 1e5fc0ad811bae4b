#pragma once

#include "support/types.hpp"

namespace modelrobust {

// How the errors depart from a constant variance and from normal tails, estimated from the
// standardised leave-one-out errors z. Without evidence of a departure, both factors are 1.
//
// The log variance is a sum of curves, each in the rank of one feature, added by score tests and
// fitted by Fisher scoring on the working response that DualModel uses.
class NoiseModel {
 public:
  // `features` has a row for each z. If `is_robust`, gross outliers count in neither factor.
  NoiseModel(const Matrix& features, const Vector& errors, bool is_robust);

  bool has_constant_variance() const { return curves_.empty(); }
  // The variance of z at each row, given get_feature(index), which returns a VectorView.
  template <class GetFeature>
  Vector compute_variance_ratios(Index row_count, const GetFeature& get_feature) const {
    Vector logs = Vector::Constant(row_count, intercept_);
    for (const Curve& curve : curves_) curve.add_values(get_feature(curve.feature), logs);
    return logs.cwiseMax(min_log_).cwiseMin(max_log_).array().exp();
  }
  // The factor on the standard deviation of z for which a normal interval covers `level`: the one
  // nearest to 1 whose coverage of the errors is within half a standard error of `level`.
  double compute_tail_factor(double level) const;

 private:
  struct Curve {
    Curve(Index feature, const VectorView& values);
    // Functions of the rank t in [0, 1]: t - 1/2, and then cos(k pi t) from k = 2.
    Matrix compute_basis(const VectorView& values, Index term_count) const;
    void add_values(const VectorView& values, Vector& logs) const;

    Index feature;
    std::vector<double> knots;  // quantiles; the rank is linear between them, and constant beyond
    std::vector<double> ranks;
    Vector coefficients;
  };

  // Fits the curves' coefficients from the start `logs`, which it updates.
  void fit_curves(const Matrix& features, const Vector& squares, double max_ratio, Vector& logs);

  std::vector<Curve> curves_;
  double intercept_ = 0;
  double min_log_ = 0;
  double max_log_ = 0;
  Vector sorted_sizes_;  // |z| over its fitted standard deviation
};

}  // namespace modelrobust
