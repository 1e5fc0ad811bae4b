#include "solvers/training_data.hpp"

#include <algorithm>

#include "mean_models/nonlinear_model.hpp"
#include "mean_models/polynomial_model.hpp"
#include "smoothers/gp/basis.hpp"
#include "solvers/linked_model.hpp"
#include "solvers/nonlinear_regression.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

Indices find_used_rows(std::span<const RowStatus> status) {
  Indices rows;
  if (std::ranges::count_if(status, [](RowStatus one) { return is_used(one); }) == length(status))
    return rows;
  rows.reserve(status.size());
  for (Index i = 0; i < length(status); ++i) {
    if (is_used(status[i])) rows.push_back(i);
  }
  return rows;
}

std::unique_ptr<const ModelMatrix> linearize(const MeanModel& model, const MatrixView& columns,
                                             const Vector& coefficients) {
  // make_unique would move the matrix, which refers to itself.
  return std::unique_ptr<const ModelMatrix>(
      new ModelMatrix(model.compute_jacobian(columns, coefficients)));
}

}  // namespace

Matrix ColumnScaling::scale_points(const Spec& spec, const MatrixView& columns) const {
  Matrix points = make_matrix(columns.rows(), length(spec.smooth_columns));
  for (Index k = 0; k < points.cols(); ++k) {
    const Index column = spec.smooth_columns[k];
    if (log_floors.size() > 0 && log_floors[column] > 0) {
      Eigen::Vector2d ends(lower[column], upper[column]);
      points.col(k) = columns.col(column);
      gp::apply_log_transform(log_floors[column], ends);
      gp::apply_log_transform(log_floors[column], points.col(k));
      points.col(k) = ((points.col(k).array() - ends[0]) / std::max(ends[1] - ends[0], 1e-300))
                          .max(0.0)
                          .min(1.0);
      continue;
    }
    const double width = centring.unit[column] > 0 ? upper[column] - lower[column] : 0;
    assign(points.col(k),
           ((columns.col(column).array() - lower[column]) * (width > 0 ? 1 / width : 0))
               .max(0.0)
               .min(1.0));
  }
  return points;
}

std::unique_ptr<const MeanModel> make_mean_model(const Spec& spec, const ColumnScaling& scaling) {
  if (spec.nonlinear && spec.working)
    return std::make_unique<LinkedModel>(*spec.nonlinear, spec.working->family);
  if (spec.nonlinear) return std::make_unique<NonlinearModel>(*spec.nonlinear);
  return std::make_unique<PolynomialModel>(spec.terms, scaling.centring);
}

TrainingData::TrainingData(const Spec& spec, const MatrixView& columns, const VectorView& weights,
                           std::span<const RowStatus> status, ColumnScaling scaling,
                           const Vector& coefficients)
    : rows_(find_used_rows(status)),
      copied_columns_(take_rows(columns, rows_)),
      columns_(uses_all_rows() ? columns : MatrixView(copied_columns_)),
      scaling_(std::move(scaling)),
      mean_model_(make_mean_model(spec, scaling_)),
      model_(linearize(*mean_model_, columns_, coefficients)),
      point_set_(scaling_.scale_points(spec, columns_)) {
  if (weights.size() == 0) {
    weights_ = evaluate_vector(Vector::Ones(size()));
    return;
  }
  weights_ = select_used(weights);
  set_weights(weights_);
}

void TrainingData::set_weights(const VectorView& weights) {
  const double maximum = parallel_max(weights);  // dividing by it first keeps the sum finite
  const double mean = parallel_sum(weights / maximum) / double(size());
  assign(weights_, weights / maximum / mean);
  weight_unit_ = maximum * mean;
}

Regression TrainingData::fit_model(const Spec& spec, const VectorView& y) const {
  if (!spec.nonlinear) return fit_regression(*model_, y, weights_, spec.regression);
  if (spec.working) {
    const Vector& coefficients = spec.working->curve_coefficients;
    Vector values = make_vector(size());
    mean_model_->evaluate(columns_, coefficients, values);
    return {.coefficients = coefficients,
            .aliased = std::vector<bool>(coefficients.size()),
            .rank = spec.nonlinear->count_free(),
            .residuals = y - values,
            .robust_weights = {},
            .rounding = 1e-14};
  }
  Regression fit =
      fit_nonlinear_regression(*spec.nonlinear, columns_, y, weights_, spec.regression);
  model_ = linearize(*mean_model_, columns_, fit.coefficients);
  return fit;
}

void TrainingData::write_model_values(const Regression& model, const VectorView& y,
                                      VectorRef values) const {
  if (model.coefficients.size() == 0) return assign(values, Vector::Zero(y.size()));
  if (model.robust_weights.size() == 0) return assign(values, y - model.residuals);
  // y - e would round to an outlier's size.
  if (model.param_status.empty()) return model_->multiply(model.coefficients, values);
  mean_model_->evaluate(columns_, model.coefficients, values);
}

Vector TrainingData::combine_weights(const VectorView& robust_weights) const {
  return robust_weights.size() > 0 ? evaluate_vector(weights_.cwiseProduct(robust_weights))
                                   : evaluate_vector(weights_);
}

Vector TrainingData::select_used(const VectorView& values) const {
  return uses_all_rows() ? evaluate_vector(values) : take(values, rows_);
}

}  // namespace modelrobust
