#pragma once

#include "mixed/level_factor.hpp"
#include "mixed/series.hpp"
#include "mixed/spectral_basis.hpp"

// The linear mixed model y = Q b + F c + Z u + e. Q is the model's terms made orthonormal, F the
// smooth's features and Z the level indicators; c and u are random, and e is AR(1). Every variance
// is relative to that of e.
namespace modelrobust::mixed {

struct Parameters {
  // log(1 + variance * mean rows per level) for each random effect. If the errors are correlated,
  // then atanh(phi), or -log(-log(phi)) for steps that are not integers.
  Vector structure;
  Vector smooth;  // the SpectralBasis's hyperparameters; empty without a smooth

  void transfer(gp::Archive& archive) { archive(structure, smooth); }
};

// The model's matrices at the training rows. It refers to its arguments, except the series.
struct Design {
  Design(const TrainingData& training_data, const LevelTable& level_table,
         const SpectralBasis& spectral_basis, Series row_series);

  Index size() const { return training.size(); }
  Index rank() const { return term_root.cols(); }
  Index effect_count() const { return table.effect_count(); }
  // The columns of [Q, F] that these parameters use.
  Index count_features(const Parameters& parameters) const {
    return rank() + (parameters.smooth.size() > 0 ? basis.size() : 0);
  }
  bool is_correlated(const Vector& structure) const { return structure.size() > effect_count(); }
  double get_phi(const Vector& structure) const;
  Vector get_variances(const Vector& structure) const;  // of the random effects
  // The lower and upper bounds of a `structure` of this size.
  std::pair<Vector, Vector> get_bounds(Index count) const;
  // The first `count` columns of [Q, F] at any rows.
  Matrix compute_features(const MatrixView& columns, Index count) const;

  const TrainingData& training;
  const LevelTable& table;
  const SpectralBasis& basis;
  Series series;
  LevelIndices levels;
  LevelPattern pattern;
  Matrix term_root;  // Q = P term_root
  Matrix features;   // [Q, F]
};

// The sum of each column's seen levels' effects.
Vector sum_level_effects(const LevelIndices& levels, const Vector& effects);

}  // namespace modelrobust::mixed
