#include "batch/fit_all.hpp"

#include <algorithm>
#include <cmath>

#include "batch/stored_fits.hpp"
#include "fit/factory.hpp"
#include "fit/screening.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

// visit(array) for each array of outputs by row that the spec has.
template <class Visit>
void for_each_row_output(BatchFitArrays& arrays, const Visit& visit) {
  arrays.for_each_array([&](const auto& array) {
    if (array.role == array.kRowOutput && !array.is_empty()) visit(array);
  });
}

// Runs fits one after another. Responses without missing values share one TrainingData.
class BatchWorker {
 public:
  BatchWorker(BatchFitArrays& arrays, const Grouping* grouping)
      : arrays_(arrays), grouping_(grouping) {}

  // Returns the fit's smoother state.
  Vector run_fit(Index f) {
    const FitRows rows(arrays_, grouping_, f);
    try {
      Vector smoother_state = fit_and_store(f, rows);
      store_status(f, rows, FitStatus::kOk, 0);
      if (!training_->uses_all_rows()) store_unused_rows(f, rows, smoother_state);
      return smoother_state;
    } catch (const FitFailure& failure) {
      store_failure_values(f, rows);
      Index detail = failure.detail;
      if (failure.status == FitStatus::kResponseOutOfRange)  // from a used row to an input row
        detail = rows.get_row(training_->uses_all_rows() ? detail : training_->rows()[detail]);
      store_status(f, rows, failure.status, detail);
      return {};
    }
  }

 private:
  void prepare_fitter(const FitRows& rows, const VectorView& y) {
    const bool shareable =
        !arrays_.grouped && arrays_.response_count > 1 && std::isfinite(parallel_sum(y));
    if (shareable && is_shared_) return;
    is_shared_ = false;
    fitter_.reset();
    row_status_.assign(rows.size(), RowStatus::kUsed);
    const Spec& all = arrays_.spec;
    ColumnScaling scaling = screen_rows(all, rows.columns(), y, rows.weights(), row_status_);
    inactive_variables_ = find_redundant_variables(all, rows.columns(), row_status_, scaling);
    if (!inactive_variables_.empty()) reduced_spec_ = all.drop_variables(inactive_variables_);
    const Spec& spec = inactive_variables_.empty() ? all : reduced_spec_;
    training_ = std::make_unique<TrainingData>(spec, rows.columns(), rows.weights(), row_status_,
                                               std::move(scaling));
    fitter_ = make_fitter(spec, *training_);
    is_shared_ = shareable;
  }

  Vector fit_and_store(Index f, const FitRows& rows) {
    Vector storage;
    const VectorView all_y = rows.read(arrays_.response, storage);
    prepare_fitter(rows, all_y);
    const bool all_used = training_->uses_all_rows();
    const Vector used_y = all_used ? Vector() : training_->select_used(all_y);
    const VectorView y = all_used ? all_y : VectorView(used_y);
    check_response_size(y);

    const bool contiguous = !arrays_.grouped && all_used;
    Vector fitted_storage = make_vector(contiguous ? 0 : y.size());
    const Eigen::Map<Vector> fitted(
        contiguous ? &rows.at(arrays_.fitted, 0) : fitted_storage.data(), y.size());
    Fit fit = fitter_->fit(y, Eigen::Map<Vector>(fitted));
    if (!std::isfinite(parallel_sum(fitted))) throw FitFailure(FitStatus::kNotFinite);

    const auto store = [&](const BatchArray<double>& array, const Vector& values) {
      if (values.size() == 0) return;
      if (contiguous) return assign(Eigen::Map<Vector>(&rows.at(array, 0), y.size()), values);
      for (Index i = 0; i < values.size(); ++i) {
        rows.at(array, all_used ? i : training_->rows()[i]) = values[i];
      }
    };
    store(arrays_.fitted, fitted_storage);
    store(arrays_.model_weights, fit.model_weights);
    store(arrays_.smooth_weights, fit.smooth_weights);
    store(arrays_.smooth_input, fit.smooth_input);
    store_estimates(f, fit.estimates);
    arrays_.converged[f] = fit.converged;
    return std::move(fit.smoother_state);
  }

  void store_estimates(Index f, const Estimates& estimates) const {
    const ColumnScaling& scaling = training_->scaling();
    arrays_.centre.get_fit(f) = scaling.centring.centre;
    arrays_.unit.get_fit(f) = scaling.centring.unit;
    arrays_.lower.get_fit(f) = scaling.lower;
    arrays_.upper.get_fit(f) = scaling.upper;
    arrays_.coefficients.get_fit(f) = estimates.coefficients;
    arrays_.params.get_fit(f) = training_->mean_model().convert_to_params(estimates.coefficients);
    std::ranges::copy(estimates.aliased, arrays_.aliased.get_fit(f).data());
    std::ranges::transform(estimates.param_status, arrays_.param_status.get_fit(f).data(),
                           [](CurveStatus one) { return static_cast<std::uint8_t>(one); });
    arrays_.bandwidth.get_fit(f).setConstant(kInfinity)(
        arrays_.spec.get_complement_indices(inactive_variables_)) = estimates.tuning.bandwidth;
    arrays_.smoother[f] = static_cast<int>(estimates.smoother);
    arrays_.log_floors.get_fit(f).setZero().head(estimates.log_floors.size()) =
        estimates.log_floors;
    arrays_.mixing[f] = estimates.tuning.mixing;
    arrays_.passes[f] = estimates.tuning.passes;
    arrays_.at_bound[f] = estimates.tuning.at_bound;
    arrays_.robust_scale[f] = estimates.robust_scale;
    arrays_.family[f] = static_cast<std::uint8_t>(estimates.family);
    arrays_.dispersion[f] = estimates.dispersion;
    arrays_.separated[f] = estimates.separated;
    arrays_.autocorrelation[f] = estimates.autocorrelation;
    arrays_.variance_components.get_fit(f) = estimates.variance_components;
  }

  void store_status(Index f, const FitRows& rows, FitStatus status, Index detail) const {
    arrays_.status[f] = static_cast<int>(status);
    arrays_.status_detail[f] = detail;
    const auto to_code = [](RowStatus one) { return static_cast<std::uint8_t>(one); };
    if (arrays_.grouped) {
      for (Index i = 0; i < rows.size(); ++i)
        rows.at(arrays_.row_status, i) = to_code(row_status_[i]);
    } else if (rows.size() > 0) {
      std::ranges::transform(row_status_, &rows.at(arrays_.row_status, 0), to_code);
    }
  }

  // A missing row gets NaN. Any other unused row gets zeros, and its prediction.
  void store_unused_rows(Index f, const FitRows& rows, const Vector& smoother_state) const {
    Indices unused, predicted;
    for (Index i = 0; i < rows.size(); ++i) {
      if (is_used(row_status_[i])) continue;
      unused.push_back(i);
      if (row_status_[i] != RowStatus::kMissing) predicted.push_back(i);
    }
    for_each_row_output(arrays_, [&](const auto& array) {
      for (const Index i : unused) rows.at(array, i) = array.failure_value;
      for (const Index i : predicted) rows.at(array, i) = 0;
    });
    if (predicted.empty()) return;
    const std::span state(smoother_state.data(), smoother_state.size());
    const Prediction parts =
        load_fit(arrays_, grouping_, f, state)->predict(take_rows(rows.columns(), predicted));
    for (Index i = 0; i < length(predicted); ++i) {
      rows.at(arrays_.fitted, predicted[i]) = parts.model_part[i] + parts.smooth_part[i];
    }
  }

  void store_failure_values(Index f, const FitRows& rows) const {
    arrays_.for_each_array([&](const auto& array) {
      if (array.role == array.kFitOutput) array.get_fit(f).setConstant(array.failure_value);
    });
    for_each_row_output(arrays_, [&](const auto& array) {
      for (Index i = 0; i < rows.size(); ++i) rows.at(array, i) = array.failure_value;
    });
  }

  BatchFitArrays& arrays_;
  const Grouping* grouping_;
  std::vector<RowStatus> row_status_;
  Indices inactive_variables_;  // indices into smooth_columns
  Spec reduced_spec_;
  std::unique_ptr<TrainingData> training_;
  std::unique_ptr<Fitter> fitter_;
  bool is_shared_ = false;
};

}  // namespace

Vector fit_all(BatchFitArrays& arrays) {
  const Index fit_count = arrays.fit_count;
  std::optional<Grouping> grouping;
  if (arrays.grouped) grouping.emplace(std::span(arrays.groups.data, arrays.row_count), fit_count);
  Indices ungrouped;
  for (Index i = 0; arrays.grouped && i < arrays.row_count; ++i) {
    if (arrays.groups[i] >= 0) continue;
    arrays.row_status[i] = static_cast<std::uint8_t>(RowStatus::kMissing);
    ungrouped.push_back(i);
  }
  for_each_row_output(arrays, [&](const auto& array) {
    for (const Index i : ungrouped) array[i] = array.failure_value;
  });

  std::vector<Vector> states(fit_count);
  for_each_fit_batch(
      fit_count, [&](Index f) { return grouping ? length(grouping->rows(f)) : arrays.row_count; },
      [&](Index first, Index last) {
        BatchWorker worker(arrays, grouping ? &*grouping : nullptr);
        for (Index f = first; f < last; ++f) {
          throw_if_cancelled();
          states[f] = worker.run_fit(f);
        }
      });

  const auto& offsets = arrays.smoother_state_offsets;
  offsets[0] = 0;
  for (Index f = 0; f < fit_count; ++f) offsets[f + 1] = offsets[f] + states[f].size();
  if (fit_count == 1) return std::move(states[0]);
  Vector values = make_vector(offsets[fit_count]);
  for (Index f = 0; f < fit_count; ++f) values.segment(offsets[f], states[f].size()) = states[f];
  return values;
}

}  // namespace modelrobust
