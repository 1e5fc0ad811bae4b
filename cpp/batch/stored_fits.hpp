#pragma once

#include "batch/fit_arrays.hpp"
#include "fit/stored_fit.hpp"

namespace modelrobust {

// Successful fit `f` of the arrays. It refers to its arguments. `grouping` is null without groups.
std::unique_ptr<const StoredFit> load_fit(const BatchFitArrays& arrays, const Grouping* grouping,
                                          Index f, std::span<const double> smoother_state);

// Every fit of a batch. It refers to its arguments.
class StoredFits {
 public:
  // The columns of a summary, which has a row for each fit and NaN for one that was not evaluated.
  enum SummaryColumn { kEdf, kScale, kResidualDf, kWeightUnit, kSummaryColumnCount };

  // Throws std::invalid_argument if the arrays are not consistent.
  StoredFits(const BatchFitArrays& arrays, std::span<const double> smoother_states);

  // Throws std::invalid_argument if that fit failed.
  const StoredFit& get_first() const;
  // Each row by its fit; NaN for fit -1 or one that failed. If `summary` is not null, the rows get
  // predict_intervals at `level`, and it is set for the fits that have a row.
  Prediction predict(const MatrixView& columns, std::span<const std::int64_t> fits,
                     Matrix* summary = nullptr, double level = 0) const;
  Matrix summarize() const;
  // The sampling covariance of g = fit(columns) + model(model_columns) - model(columns), all
  // finite. The rows form consecutive blocks of `block_size`, and entry (i, j) is for row i and row
  // j of its block. A last column has the variance of fit(columns). All are 0 for a smooth of many
  // rows.
  Matrix compute_covariances(const MatrixView& columns, const MatrixView& model_columns,
                             std::span<const std::int64_t> fits, Index block_size) const;

 private:
  bool has_succeeded(Index f) const {
    return arrays_.status[f] == static_cast<int>(FitStatus::kOk);
  }
  std::unique_ptr<const StoredFit> load(Index f) const;
  // visit(f, fit) for the successful fits whose cost, counted in rows, is positive.
  void for_each_fit(const std::function<Index(Index)>& get_cost,
                    const std::function<void(Index, const StoredFit&)>& visit) const;
  Index count_rows(Index f) const {
    return grouping_ ? length(grouping_->rows(f)) : arrays_.row_count;
  }

  const BatchFitArrays& arrays_;
  std::span<const double> smoother_states_;
  std::optional<Grouping> grouping_;
  std::unique_ptr<const StoredFit> first_;
};

}  // namespace modelrobust
