#pragma once

#include <memory>
#include <span>

#include "mean_models/mean_model.hpp"
#include "solvers/spec.hpp"

namespace modelrobust {

// How a fit sees its columns: centred for the model, and mapped to [0, 1] for the smooth.
struct ColumnScaling {
  Centring centring;
  Vector lower;
  Vector upper;
  Vector log_floors{};  // of the local smoother's variables; see gp::apply_log_transform

  // The smoothing variables on [0, 1], clamped to the data's box.
  Matrix scale_points(const Spec& spec, const MatrixView& columns) const;
};

// The spec's mean model. It refers to its arguments.
std::unique_ptr<const MeanModel> make_mean_model(const Spec& spec, const ColumnScaling& scaling);

// The rows that a fit uses, without their response. It may refer to the spec and the columns.
class TrainingData {
 public:
  // `weights` may be empty, and `status` too if all rows are used. model() is the Jacobian at
  // `coefficients`, which a model that is linear in them ignores.
  TrainingData(const Spec& spec, const MatrixView& columns, const VectorView& weights,
               std::span<const RowStatus> status, ColumnScaling scaling,
               const Vector& coefficients = {});

  // Replaces the weights, given one for each used row.
  void set_weights(const VectorView& weights);
  // Fits the spec's mean model. For a nonlinear one, model() is then the Jacobian at that fit.
  Regression fit_model(const Spec& spec, const VectorView& y) const;
  // The values of a model that was fitted to y.
  void write_model_values(const Regression& model, const VectorView& y, VectorRef values) const;

  Index size() const { return columns_.rows(); }
  bool uses_all_rows() const { return rows_.empty(); }
  // The indices of the used rows; empty if all are used.
  const Indices& rows() const { return rows_; }
  // From a value for each of all rows to one for each used row.
  Vector select_used(const VectorView& values) const;

  const ColumnScaling& scaling() const { return scaling_; }
  MatrixView columns() const { return columns_; }
  const Vector& weights() const { return weights_; }   // the user's, over weight_unit()
  double weight_unit() const { return weight_unit_; }  // the mean of the user's weights
  // weights() times the robust weights, which stand for 1 if empty.
  Vector combine_weights(const VectorView& robust_weights) const;
  const MeanModel& mean_model() const { return *mean_model_; }
  const ModelMatrix& model() const { return *model_; }
  const PointSet& point_set() const { return point_set_; }

 private:
  Indices rows_;
  Matrix copied_columns_;
  MatrixView columns_;
  ColumnScaling scaling_;
  Vector weights_;
  double weight_unit_ = 1;
  std::unique_ptr<const MeanModel> mean_model_;
  mutable std::unique_ptr<const ModelMatrix> model_;
  PointSet point_set_;
};

}  // namespace modelrobust
