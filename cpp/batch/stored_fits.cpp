#include "batch/stored_fits.hpp"

#include <algorithm>
#include <cmath>

#include "fit/factory.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

// Owns what a FittedRows refers to.
struct LoadedRows {
  LoadedRows(const BatchFitArrays& arrays, const Grouping* grouping, Index f, const Spec& spec,
             const FitRecord& record)
      : rows(arrays, grouping, f),
        training(spec, rows.columns(), rows.weights(), read_status(arrays), record.scaling,
                 record.estimates.coefficients),
        fitted{training,
               read_used(arrays.response),
               read_used(arrays.fitted),
               read_used(arrays.model_weights),
               read_used(arrays.smooth_weights),
               read_used(arrays.smooth_input)} {
    require(std::isfinite(training.point_set().points().sum()), "a used row is not finite");
  }

  std::vector<RowStatus> read_status(const BatchFitArrays& arrays) const {
    std::vector<RowStatus> status(rows.size());
    for (Index i = 0; i < rows.size(); ++i) status[i] = RowStatus{rows.at(arrays.row_status, i)};
    const Index used = std::ranges::count_if(status, is_used);
    require(used > 0 && (!arrays.spec.span || arrays.spec.count_neighbours(used) > 0),
            "the fit has too few rows");
    return status;
  }

  Vector read_used(const BatchArray<double>& array) const {
    Vector storage;
    return array.is_empty() ? storage : training.select_used(rows.read(array, storage));
  }

  FitRows rows;
  TrainingData training;
  FittedRows fitted;
};

void write_summary(const StoredFit& fit, Index f, Matrix& summary) {
  const ErrorEstimates& errors = fit.get_error_estimates();
  const TrainingData& training = fit.get_rows().training;
  summary.row(f) << errors.edf, errors.scale, double(training.size()) - errors.edf,
      training.weight_unit();
}

}  // namespace

std::unique_ptr<const StoredFit> load_fit(const BatchFitArrays& arrays, const Grouping* grouping,
                                          Index f, std::span<const double> smoother_state) {
  require(Family{arrays.family[f]} <= Family::kGamma, "the fit's family is not valid");
  const auto aliased = arrays.aliased.get_fit(f);
  const auto passes =
      std::clamp<std::int64_t>(arrays.passes[f], 0, std::numeric_limits<int>::max());
  return make_stored_fit(
      {.spec = arrays.spec,
       .scaling = {{arrays.centre.get_fit(f), arrays.unit.get_fit(f)},
                   arrays.lower.get_fit(f),
                   arrays.upper.get_fit(f),
                   arrays.log_floors.get_fit(f)},
       .estimates = {.coefficients = arrays.coefficients.get_fit(f),
                     .aliased = std::vector<bool>(aliased.begin(), aliased.end()),
                     .tuning = {arrays.bandwidth.get_fit(f), arrays.mixing[f], int(passes),
                                arrays.at_bound[f]},
                     .robust_scale = arrays.robust_scale[f],
                     .autocorrelation = arrays.autocorrelation[f],
                     .smoother = arrays.smoother[f] == 1 ? SmootherKind::kGaussianProcess
                                                         : SmootherKind::kLocal,
                     .family = Family{arrays.family[f]},
                     .dispersion = arrays.dispersion[f]},
       .smoother_state = smoother_state,
       .load_rows = [&arrays, grouping, f](const Spec& spec, const FitRecord& record) {
         const auto loaded = std::make_shared<LoadedRows>(arrays, grouping, f, spec, record);
         return std::shared_ptr<const FittedRows>(loaded, &loaded->fitted);
       }});
}

StoredFits::StoredFits(const BatchFitArrays& arrays, std::span<const double> smoother_states)
    : arrays_(arrays), smoother_states_(smoother_states) {
  const std::span offsets(arrays.smoother_state_offsets.data, arrays.fit_count + 1);
  require(offsets.front() == 0 && offsets.back() == length(smoother_states) &&
              std::ranges::is_sorted(offsets),
          "smoother_state_offsets does not match smoother_states");
  if (arrays.grouped)
    grouping_.emplace(std::span(arrays.groups.data, arrays.row_count), arrays.fit_count);
  if (arrays.fit_count > 0 && has_succeeded(0)) first_ = load(0);
}

std::unique_ptr<const StoredFit> StoredFits::load(Index f) const {
  const auto& offsets = arrays_.smoother_state_offsets;
  return load_fit(arrays_, grouping_ ? &*grouping_ : nullptr, f,
                  smoother_states_.subspan(offsets[f], offsets[f + 1] - offsets[f]));
}

const StoredFit& StoredFits::get_first() const {
  require(first_ != nullptr, "the fit failed, so it cannot be evaluated");
  return *first_;
}

void StoredFits::for_each_fit(const std::function<Index(Index)>& get_cost,
                              const std::function<void(Index, const StoredFit&)>& visit) const {
  for_each_fit_batch(arrays_.fit_count, get_cost, [&](Index begin, Index end) {
    for (Index f = begin; f < end; ++f) {
      if (!has_succeeded(f) || get_cost(f) == 0) continue;
      throw_if_cancelled();
      visit(f, f == 0 ? *first_ : *load(f));
    }
  });
}

Prediction StoredFits::predict(const MatrixView& columns, std::span<const std::int64_t> fits,
                               Matrix* summary, double level) const {
  const Grouping targets(fits, arrays_.fit_count);
  const bool with_variances = summary != nullptr;
  if (with_variances) summary->setConstant(arrays_.fit_count, kSummaryColumnCount, kNaN);
  Prediction all(columns.rows(), with_variances, true);
  for_each_fit(
      [&](Index f) {
        return targets.rows(f).empty() ? 0 : length(targets.rows(f)) + count_rows(f);
      },
      [&](Index f, const StoredFit& fit) {
        const std::span<const Index> rows = targets.rows(f);
        const Matrix part = take_rows(columns, rows);
        all.set_rows(rows, with_variances ? fit.predict_intervals(part, level) : fit.predict(part));
        if (with_variances) write_summary(fit, f, *summary);
      });
  return all;
}

Matrix StoredFits::compute_covariances(const MatrixView& columns, const MatrixView& model_columns,
                                       std::span<const std::int64_t> fits, Index block_size) const {
  constexpr Index kMaxSmoothRows = 2000;  // rows of a smooth's H can cost n^2
  const Grouping targets(fits, arrays_.fit_count);
  Matrix out = Matrix::Constant(columns.rows(), block_size + 1, 0);
  for_each_fit(
      [&](Index f) {
        const bool is_skipped = arrays_.mixing[f] > 0 && count_rows(f) > kMaxSmoothRows;
        return is_skipped ? 0 : length(targets.rows(f)) * count_rows(f);
      },
      [&](Index f, const StoredFit& outer) {
        const StoredFit& fit = outer.get_working_fit();
        const std::span<const Index> rows = targets.rows(f);
        const Matrix points = take_rows(columns, rows), moved = take_rows(model_columns, rows);
        const TrainingData& training = fit.get_rows().training;
        const Vector deviations =
            fit.get_error_estimates().effective_scale * training.weights().array().rsqrt();
        // Column i has the loadings of row i on the standardised errors.
        Matrix loadings = deviations.asDiagonal() * fit.compute_hat_rows(&points).transpose();
        const Prediction parts = outer.predict(points);
        loadings *= outer.compute_slopes(parts.model_part + parts.smooth_part).asDiagonal();
        const auto compute_basis = [&](const Matrix& at) -> Matrix {
          return outer.compute_slopes(outer.evaluate_model(at)).asDiagonal() *
                 fit.compute_model_basis(at);
        };
        for (Index i = 0; i < length(rows); ++i) {
          out(rows[i], block_size) = loadings.col(i).squaredNorm();
        }
        if (points != moved) {
          const Matrix change = compute_basis(moved) - compute_basis(points);
          const Vector weights = training.combine_weights(fit.get_rows().model_weights);
          loadings += deviations.cwiseProduct(weights).asDiagonal() *
                      multiply_matrices(fit.compute_model_basis(training.columns()),
                                        Matrix(change.transpose()));
        }
        for (Index i = 0; i < length(rows); ++i) {
          for (Index j = i; j >= 0 && rows[j] / block_size == rows[i] / block_size; --j) {
            out(rows[i], rows[j] % block_size) = loadings.col(i).dot(loadings.col(j));
            out(rows[j], rows[i] % block_size) = out(rows[i], rows[j] % block_size);
          }
        }
      });
  return out;
}

Matrix StoredFits::summarize() const {
  Matrix summary = Matrix::Constant(arrays_.fit_count, kSummaryColumnCount, kNaN);
  for_each_fit([&](Index f) { return count_rows(f); },
               [&](Index f, const StoredFit& fit) { write_summary(fit, f, summary); });
  return summary;
}

}  // namespace modelrobust
