#pragma once

#include "smoothers/gp/input_warp.hpp"
#include "solvers/training_data.hpp"

namespace modelrobust::mixed {

// A Gaussian process as products of cosines whose coefficients have a Matern 5/2 spectrum as their
// variances: a curve for each smoothing variable, their interactions, and curves for each level of
// a factor. The features do not depend on the hyperparameters, so one Gram matrix serves a search.
//
// The hyperparameters are logarithms. For d variables they are the curves' d variances and d length
// scales, the interactions' variance and d length scales, and a variance for each factor.
class SpectralBasis {
 public:
  // Both refer to the spec. The first has no features.
  explicit SpectralBasis(const Spec& spec) : spec_(&spec) {}
  // `log_floors` has a value for each column: see gp::apply_log_transform.
  SpectralBasis(const Spec& spec, const TrainingData& training, const Vector& log_floors);

  Index size() const { return length(features_); }
  Index variable_count() const { return length(spec_->smooth_columns); }
  Index hyperparameter_count() const {
    return 3 * variable_count() + 1 + length(spec_->process.factor_columns);
  }
  bool is_length_scale(Index index) const;
  // Of the curves, as fractions of the variables' ranges.
  Vector get_length_scales(const Vector& hyperparameters) const;

  Matrix compute_features(const MatrixView& columns) const;
  // The logarithm of each coefficient's variance, over the error's. `jacobian` gets a column of
  // derivatives for each.
  Vector compute_log_variances(const Vector& hyperparameters, Matrix* jacobian = nullptr) const;

  void transfer(gp::Archive& archive);

 private:
  static constexpr Index kNoFactor = -1;
  struct Feature {
    Indices variables;
    Indices frequencies;
    Index factor = kNoFactor;  // the feature is 0 except at this factor's `level`
    Index level = 0;
    void transfer(gp::Archive& archive) { archive(variables, frequencies, factor, level); }
  };

  // A smoothing variable's transform, its range after that, and its ranks.
  struct Axis {
    Vector scale(const VectorView& values) const;  // to [0, 1] within the range
    void transfer(gp::Archive& archive) { archive(log_floor, lower, upper, warp); }

    double log_floor = 0, lower = 0, upper = 1;
    gp::RankWarp warp;
  };

  void add_interactions(const Indices& max_frequencies, Index budget);

  const Spec* spec_;
  std::vector<Axis> axes_;
  std::vector<Feature> features_;
};

}  // namespace modelrobust::mixed
