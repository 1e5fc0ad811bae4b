#include "mixed/design.hpp"

#include <cmath>

#include "mean_models/least_squares.hpp"
#include "support/parallel.hpp"

namespace modelrobust::mixed {
namespace {

LevelIndices find_training_levels(const LevelTable& table, const TrainingData& training) {
  LevelIndices levels = table.find_levels(training.columns());
  gp::require_valid_state((levels.array() != LevelTable::kUnseen).all());
  return levels;
}

}  // namespace

Design::Design(const TrainingData& training_data, const LevelTable& level_table,
               const SpectralBasis& spectral_basis, Series row_series)
    : training(training_data),
      table(level_table),
      basis(spectral_basis),
      series(std::move(row_series)),
      levels(find_training_levels(table, training)),
      pattern(table, levels) {
  LeastSquares solver(training.model());
  solver.solve(training.weights(), Vector::Zero(size()));
  term_root = solver.compute_inverse_root();
  features = make_matrix(size(), rank() + basis.size());
  constexpr Index kRows = ModelMatrix::kBlockRows;
  parallel_for(ceil_div(size(), kRows), 5 * double(features.size()), [&](Index block) {
    const Index first = block * kRows, count = std::min(kRows, size() - first);
    features.middleRows(first, count) =
        compute_features(training.columns().middleRows(first, count), features.cols());
  });
}

double Design::get_phi(const Vector& structure) const {
  if (!is_correlated(structure)) return 0;
  const double value = structure[effect_count()];
  return series.has_integer_steps ? std::tanh(value) : std::exp(-std::exp(-value));
}

Vector Design::get_variances(const Vector& structure) const {
  Vector variances(effect_count());
  for (Index effect = 0; effect < effect_count(); ++effect) {
    variances[effect] =
        std::expm1(structure[effect]) * double(table.count_levels(effect)) / double(size());
  }
  return variances;
}

std::pair<Vector, Vector> Design::get_bounds(Index count) const {
  Vector lower = Vector::Zero(count), upper = Vector::Constant(count, 25);
  if (count > effect_count()) {
    lower[count - 1] = -5;
    upper[count - 1] = series.has_integer_steps ? 5 : 9.3;  // phi = 0.9999
  }
  return {lower, upper};
}

Matrix Design::compute_features(const MatrixView& columns, Index count) const {
  Matrix values(columns.rows(), count);
  values.leftCols(rank()) = multiply_by_transpose(
      training.mean_model().compute_jacobian(columns, {}).to_dense(), term_root.transpose());
  if (count > rank()) values.rightCols(basis.size()) = basis.compute_features(columns);
  return values;
}

Vector sum_level_effects(const LevelIndices& levels, const Vector& effects) {
  Vector sums = Vector::Zero(levels.cols());
  for (Index i = 0; i < levels.cols(); ++i) {
    for (const Index level : levels.col(i)) {
      if (level != LevelTable::kUnseen) sums[i] += effects[level];
    }
  }
  return sums;
}

}  // namespace modelrobust::mixed
