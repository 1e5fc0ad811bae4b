#include "mixed/posterior.hpp"

#include "support/parallel.hpp"

namespace modelrobust::mixed {

Posterior::Posterior(Likelihood& likelihood, const Parameters& parameters)
    : design_(likelihood.design()),
      whitening_(design_.series, design_.training.weights(), design_.get_phi(parameters.structure)),
      solution_(likelihood.solve(parameters)),
      effect_variances_(design_.get_variances(parameters.structure)),
      level_factor_(likelihood.factor_levels(parameters.structure)),
      loadings_(likelihood.get_cross_products(design_.get_phi(parameters.structure))
                    .mixed.middleRows(1, design_.count_features(parameters))) {
  level_factor_.invert_dense_block();
  level_factor_.solve(loadings_);
}

Coefficients Posterior::solve(Coefficients right_side) const {
  Vector dense = solution_.factor.solve(right_side.dense - loadings_ * right_side.levels);
  Matrix levels = right_side.levels.transpose();
  level_factor_.solve(levels);
  right_side.levels = levels.transpose() - loadings_.transpose() * dense;
  return {std::move(dense), std::move(right_side.levels)};
}

Coefficients Posterior::fit(const VectorView& y) const {
  const Vector weighted = whitening_.apply_precision(y);
  Coefficients sums{design_.features.leftCols(feature_count()).transpose() * weighted,
                    Vector::Zero(design_.pattern.size)};
  for (Index i = 0; i < y.size(); ++i) {
    for (const Index level : design_.levels.col(i)) sums.levels[level] += weighted[i];
  }
  return solve(std::move(sums));
}

Vector Posterior::compute_fitted(const Coefficients& coefficients) const {
  return design_.features.leftCols(feature_count()) * coefficients.dense +
         sum_level_effects(design_.levels, coefficients.levels);
}

Matrix Posterior::whiten_functionals(const MatrixView& functionals) const {
  PanelMatrix packed = PanelMatrix::pack(functionals);
  solution_.factor.whiten_rows(packed);
  return packed.unpack();
}

Matrix Posterior::project(Matrix features, const LevelIndices& levels,
                          const VectorView& indicators) const {
  for (Index effect = 0; effect < levels.rows(); ++effect) {
    for (Index j = 0; j < features.cols(); ++j) {
      for (Index i = 0; i < levels.cols(); ++i) {
        const Index level = levels(effect, i);
        if (level != LevelTable::kUnseen) features(i, j) -= indicators[i] * loadings_(j, level);
      }
    }
  }
  return whiten_functionals(features);
}

Vector Posterior::compute_variances(const MatrixView& features, const LevelIndices& levels) const {
  return project(features.leftCols(feature_count()), levels, Vector::Ones(levels.cols()))
             .rowwise()
             .squaredNorm() +
         level_factor_.compute_variances(levels);
}

Posterior::RowMoments Posterior::compute_row_moments() const {
  const Index n = design_.size();
  // Row i of V^-1 Z is row i of Z times indicators[i].
  const Vector indicators = whitening_.apply_precision(Vector::Ones(n));
  const Vector diagonal = whitening_.compute_precision_diagonal();
  Indices next(n, Series::kNoRow);
  for (Index i = 0; i < n; ++i) {
    if (whitening_.lagged[i] != 0) next[design_.series.previous[i]] = i;
  }
  const Vector couplings = whitening_.own.cwiseProduct(whitening_.lagged);
  const Vector level_variances = level_factor_.compute_variances(design_.levels);
  RowMoments moments{Vector(n), Vector(n), Vector(n)};
  constexpr Index kRows = ModelMatrix::kBlockRows;
  const double nanoseconds = 0.1 * double(n) * square(double(feature_count() + 30));
  parallel_for(ceil_div(n, kRows), nanoseconds, [&](Index block) {
    const Index first = block * kRows, count = std::min(kRows, n - first);
    const LevelIndices levels = design_.levels.middleCols(first, count);
    Matrix weighted(count, feature_count());
    for (Index j = 0; j < feature_count(); ++j) {
      const auto values = design_.features.col(j);
      for (Index i = first; i < first + count; ++i) {
        double sum = diagonal[i] * values[i];
        if (couplings[i] != 0) sum -= couplings[i] * values[design_.series.previous[i]];
        if (next[i] != Series::kNoRow) sum -= couplings[next[i]] * values[next[i]];
        weighted(i - first, j) = sum;
      }
    }
    weighted = project(std::move(weighted), levels, indicators.segment(first, count));
    const Matrix plain = project(design_.features.block(first, 0, count, feature_count()), levels,
                                 Vector::Ones(count));
    for (Index i = first; i < first + count; ++i) {
      double cross = 0, plain_squares = 0, weighted_squares = 0;
      for (Index j = 0; j < feature_count(); ++j) {
        cross += plain(i - first, j) * weighted(i - first, j);
        plain_squares += square(plain(i - first, j));
        weighted_squares += square(weighted(i - first, j));
      }
      moments.leverages[i] = cross + indicators[i] * level_variances[i];
      moments.variances[i] = plain_squares + level_variances[i];
      const double precision =
          diagonal[i] - weighted_squares - square(indicators[i]) * level_variances[i];
      moments.precisions[i] = precision > 1e-9 * diagonal[i] ? precision : 0;
    }
  });
  return moments;
}

}  // namespace modelrobust::mixed
