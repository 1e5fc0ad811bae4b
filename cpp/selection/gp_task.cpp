#include "selection/gp_task.hpp"

#include <algorithm>

#include "mean_models/least_squares.hpp"
#include "selection/input_transform.hpp"
#include "smoothers/gp/options.hpp"
#include "smoothers/gp/sites.hpp"
#include "support/order_statistics.hpp"
#include "support/parallel.hpp"

namespace modelrobust::gp {
namespace {

constexpr Index kBasisSampleSize = 2048;  // sites that stand for the columns' distributions
constexpr double kMaxResponse = 1e30;     // so that an outlier's square stays finite

}  // namespace

Task::Task(const Structure& structure, const MatrixView& task_columns, const ModelMatrix& model,
           const Centring& centring, const VectorView& y, const VectorView& weights,
           const RegressionOptions& regression, const std::optional<Indices>& log_columns,
           const Pilot* pilot)
    : columns(task_columns),
      is_robust(regression.loss.is_robust()),
      candidate_floors(Vector::Zero(columns.cols())),
      structure_(structure),
      centring_(centring) {
  Vector robust_weights;
  std::vector<bool> is_suspect(y.size());
  const Vector response =
      standardise(model, y, weights, regression, pilot, robust_weights, is_suspect);
  Indices sample_rows = group_rows(y, response, weights);
  site_rows = sample.get_first_rows();

  for (const Index column : log_columns.value_or(structure.numeric_columns)) {
    const double floor = find_log_floor(columns.col(column));
    if (log_columns || is_log_candidate(take(columns.col(column), sample_rows), floor)) {
      candidate_floors[column] = floor;
    }
  }
  required_floors = log_columns ? candidate_floors : Vector::Zero(columns.cols());
  if (is_robust) {
    mark_remote_rows(columns, structure.numeric_columns, candidate_floors, sample_rows, is_suspect);
    sample.start_reweighting(robust_weights, is_suspect,
                             1 / regression.loss.get_relative_constant());
  }
  for (Index k = 0; sample.size() > kBasisSampleSize && k < columns.cols(); ++k) {
    const auto [lowest, highest] =
        std::minmax_element(columns.col(k).begin(), columns.col(k).end());
    sample_rows.insert(sample_rows.end(),
                       {lowest - columns.col(k).begin(), highest - columns.col(k).begin()});
  }
  basis_sample_ = take_rows(columns, sample_rows);
}

// A named model is fitted alone first, so that the priors see the scale of its residuals.
Vector Task::standardise(const ModelMatrix& model, const VectorView& y, const VectorView& weights,
                         const RegressionOptions& regression, const Pilot* given,
                         Vector& robust_weights, std::vector<bool>& is_suspect) {
  const Index n = y.size();
  Regression pilot;
  if (structure_.shrinks_terms) {
    pilot.coefficients = compute_median(y) * Vector::Unit(model.cols(), 0);
    pilot.residuals = evaluate_vector(y.array() - pilot.coefficients[0]);
  } else if (given != nullptr) {
    pilot = given->fit;
    term_root_ = given->term_root;
  } else {
    pilot = fit_regression(model, y, weights, regression);
    LeastSquares solver(model);
    solver.solve(weights, y);
    term_root_ = std::sqrt(double(n)) * solver.compute_inverse_root();
  }
  for (Index i = 0; regression.high_breakdown && i < pilot.robust_weights.size(); ++i)
    is_suspect[i] = pilot.robust_weights[i] == 0;
  offset_coefficients = std::move(pilot.coefficients);
  const Vector sizes = evaluate_vector(weights.array().sqrt() * pilot.residuals.array().abs());
  const double quantile =
      select_order_statistic(sizes, kOutlierOptions.gross_quantile * double(n - 1));
  const double limit = is_robust && quantile > 0 ? kOutlierOptions.gross_ratio * quantile
                                                 : std::max(parallel_max(sizes), 1e-150);
  scale = std::max(std::sqrt(parallel_sum(sizes.array().min(limit).square()) / double(n)), 1e-150);
  robust_weights = evaluate_vector((limit / sizes.array().max(limit)).square());
  return evaluate_vector((pilot.residuals.array() / scale).max(-kMaxResponse).min(kMaxResponse));
}

// Returns a row of each of the first sites.
Indices Task::group_rows(const VectorView& y, const Vector& response, const VectorView& weights) {
  SiteGrouping sites(columns);
  sites.sort_rows(response);
  sample = Sample(sites.offsets, sites.rows, response, weights, 0);
  const Vector lower = columns.colwise().minCoeff();
  const Vector range = columns.colwise().maxCoeff().transpose() - lower;
  order_ = order_sites(sample.means(), [&](Index site) {
    // Symmetric in the columns, and free of their units.
    double sum = 0;
    for (Index k = 0; k < columns.cols(); ++k) {
      const double value = columns(sites.rows[sites.offsets[site]], k);
      if (centring_.unit[k] > 0) sum += std::sqrt(std::abs((value - lower[k]) / range[k] - 0.382));
    }
    return double(float(sum));
  });
  Indices sample_rows;
  for (const Index site : get_first_sites(kBasisSampleSize))
    sample_rows.push_back(sites.rows[sites.offsets[site]]);
  const TieStatistics ties = measure_ties(take(y, sample_rows));
  // Where the response often ties between sites, it may as well do so within one.
  if (ties.tie_probability < 0.1 && !structure_.is_working_response)
    original_of_row_ = sites.remove_copies(response);
  if (!original_of_row_.empty() || ties.resolution > 0) {
    sample = Sample(sites.offsets, sites.rows, response, weights, ties.resolution / scale);
  }
  site_of_row_ = std::move(sites.site_of_row);
  return sample_rows;
}

Basis Task::make_basis(const Vector& log_floors, double rank_fraction) const {
  return {structure_, basis_sample_, centring_, log_floors, term_root_, rank_fraction};
}

std::span<const Index> Task::get_first_sites(Index count) const {
  return std::span(order_).first(std::min(count, length(order_)));
}

Vector Task::expand_to_rows(const Vector& site_values) const {
  return take(site_values, site_of_row_);
}

Vector Task::get_row_robust_weights() const {
  Vector weights = make_vector(columns.rows());
  sample.write_robust_weights(weights);
  return original_of_row_.empty() ? weights : take(weights, original_of_row_);
}

Vector Task::compute_row_fractions(const VectorView& weights) const {
  Vector fractions = weights.cwiseProduct(get_row_robust_weights()).cwiseMax(kMinWeight);
  if (!original_of_row_.empty()) {
    Vector copy_counts = Vector::Zero(fractions.size());
    for (const Index original : original_of_row_) ++copy_counts[original];
    fractions = take(fractions.cwiseQuotient(copy_counts), original_of_row_);
  }
  return fractions.cwiseQuotient(expand_to_rows(sample.precisions()));
}

}  // namespace modelrobust::gp
