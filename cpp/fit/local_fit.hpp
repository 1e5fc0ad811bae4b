#pragma once

#include "fit/regression_fit.hpp"
#include "inference/hat_moments.hpp"
#include "kernel_sums/packed_grid.hpp"

namespace modelrobust {

// A stored result of LocalFitter. With a mixing of 0 it is the model alone.
class LocalFit final : public RegressionFit {
 public:
  explicit LocalFit(FitRecord fit_record);

  Influence compute_influence() const override;
  Matrix compute_hat_rows(const Matrix* columns) const override;

 private:
  void predict_parts(const MatrixView& columns, Prediction& out) const override;
  void compute_variances(const MatrixView& columns, Prediction& prediction) const override;
  ErrorEstimates estimate_errors() const override;
  Influence estimate_influence() const override;
  Vector score_mixings(Criterion criterion, const Problem& problem, const Tuning& candidate,
                       const VectorView& mixings) const override;

  // For one pass to new targets.
  LocalSmootherOptions get_options() const;
  // L smooth_input at scaled points, from the grid: NaN in unusable cells, and empty without one.
  Vector interpolate_grid(const MatrixView& points) const;
  // The same by kernel sums, for these rows of `out`, or for all if `rows` is empty.
  void sum_smooth(const MatrixView& points, const Indices& rows, Prediction& out) const;
  // At `columns`, or at the used rows if that is null.
  Targets make_targets(const Matrix* columns) const;
  // Whether variances come from dense rows of H, since sums would be approximate.
  bool uses_dense_hat() const;
  HatMoments compute_model_part_moments(const ModelMatrix& jacobian, const Targets& targets) const;
  Vector compute_gap_distances2(const MatrixView& columns) const;
  Vector compute_extrapolation_variance(const MatrixView& columns) const;

  std::optional<PackedGrid> grid_;
  Lazy<Vector> smooth_weights_;
  Lazy<double> smooth_variance_;  // over the used rows
  Lazy<SmoothedTerms> smoothed_terms_;
};

}  // namespace modelrobust
