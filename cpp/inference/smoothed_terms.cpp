#include "inference/smoothed_terms.hpp"

#include <Eigen/Cholesky>
#include <cmath>

#include "support/parallel.hpp"
#include "support/subsample.hpp"

namespace modelrobust {
namespace {

constexpr struct {
  Index base_rows = 1000;         // in the regression of R on Q
  Index rows_per_term = 4;        // added to those
  double negligible_norm = 0.02;  // of all of (I - S) Q, where each term has norm 1
  double ridge = 1e-12;           // relative; for terms that are 0 in all of those rows
} kRemainderOptions;

}  // namespace

SmoothedTerms::SmoothedTerms(const HatOperator& hat, const LocalSmootherOptions& options,
                             int passes, int exact_degree)
    : hat_(hat) {
  const TrainingData& training = hat.training();
  const ModelMatrix& model = training.model();
  Indices variables = hat.spec().smooth_columns;
  std::ranges::copy(hat.spec().inactive_columns, std::back_inserter(variables));
  for (Index t = 0; t < model.cols(); ++t) {
    const bool aliased = hat.root().row(t).isZero(0);
    if (aliased || training.mean_model().is_polynomial(t, variables, exact_degree)) continue;
    inexact_terms_.push_back(t);
  }
  loadings_ = hat.root()(inexact_terms_, Eigen::all);
  values_ = make_matrix(model.rows(), length(inexact_terms_));
  if (inexact_terms_.empty()) return;
  model.for_each_block(0, model.rows(), [&](Index first, const MatrixView& block) {
    values_.middleRows(first, block.rows()) = block(Eigen::all, inexact_terms_);
  });
  if (passes == 1) return;

  const Indices rows = select_spread_indices(
      model.rows(), kRemainderOptions.base_rows + kRemainderOptions.rows_per_term * model.cols());
  const Vector roots = take(hat.model_weights(), rows).cwiseSqrt();
  const PointSet points(take_rows(training.point_set().points(), rows));
  const Matrix terms = roots.asDiagonal() * model.select_rows(rows);
  const Matrix one_pass = roots.asDiagonal() * smooth_terms(points, options);
  const Matrix basis = multiply_matrices(terms, hat.root());
  const Matrix gram = basis.transpose() * basis;
  const double ridge = kRemainderOptions.ridge * gram.trace() + 1e-300;
  const Eigen::LLT<Matrix> factor(gram + ridge * Matrix::Identity(hat.rank(), hat.rank()));
  // The second solve removes the rounding errors that the first magnifies in the null space.
  Matrix step = basis.transpose() * compute_remainder(terms, one_pass);
  step = factor.solve(multiply_matrices(gram, Matrix(factor.solve(step))));
  for (int pass = 1; pass < passes; ++pass) loadings_ = multiply_matrices(loadings_, step);

  const double squared_norm = compute_remainder(terms, one_pass).squaredNorm() *
                              double(model.rows()) / double(length(rows));
  if (squared_norm < square(kRemainderOptions.negligible_norm)) values_.resize(0, 0);
}

Matrix SmoothedTerms::smooth_terms(const PointSet& points, LocalSmootherOptions options) const {
  options.is_reused = values_.cols() > 1;
  Matrix smoothed = make_matrix(points.size(), values_.cols());
  hat_.make_smoother(points, options)->apply_to_columns(values_, smoothed);
  return smoothed;
}

Matrix SmoothedTerms::apply_one_pass(const Targets& targets) const {
  if (values_.size() == 0) return {};
  return targets.combine(smooth_terms(targets.get_points(), targets.options));
}

Matrix SmoothedTerms::compute_remainder(const MatrixView& terms, const MatrixView& one_pass) const {
  return multiply_matrices(Matrix(terms(Eigen::all, inexact_terms_) - one_pass), loadings_);
}

}  // namespace modelrobust
