#include "mixed/series.hpp"

#include <cmath>
#include <numeric>

#include "mixed/levels.hpp"
#include "support/order_statistics.hpp"

namespace modelrobust::mixed {
namespace {

// Sets the order, the predecessors and the steps in the time column's unit. False for tied times.
bool link_rows(const MatrixView& columns, const Indices& key_columns, Index time_column,
               Series& series) {
  Indices sort_columns = key_columns;
  sort_columns.push_back(time_column);
  sort_rows(columns, sort_columns, series.order);
  for (Index i = 1; i < columns.rows(); ++i) {
    const Index row = series.order[i], before = series.order[i - 1];
    if (!have_equal_keys(columns, key_columns, row, before)) continue;
    series.previous[row] = before;
    series.steps[row] = columns(row, time_column) - columns(before, time_column);
    if (series.steps[row] == 0) return false;
  }
  return true;
}

}  // namespace

Series::Series(Index row_count)
    : order(row_count), previous(row_count, kNoRow), steps(Vector::Zero(row_count)) {
  std::iota(order.begin(), order.end(), 0);
}

std::optional<Series> Series::build(const ErrorStructure& errors, const MatrixView& columns) {
  Indices keys;
  for (const Indices& each : errors.random_effects)
    keys.insert(keys.end(), each.begin(), each.end());
  Series series(columns.rows());
  if (!link_rows(columns, keys, errors.time_column, series)) {
    series = Series(columns.rows());
    keys.insert(keys.end(), errors.factor_columns.begin(), errors.factor_columns.end());
    if (!link_rows(columns, keys, errors.time_column, series)) return {};
  }
  const Index start_count = std::ranges::count(series.previous, kNoRow);
  if (start_count == columns.rows()) return series;
  series.steps /=
      select_order_statistic(series.steps, 0.5 * double(start_count + columns.rows() - 1));
  for (double& step : series.steps) {
    if (std::abs(step - std::round(step)) <= 1e-6 * step) {
      step = std::round(step);
    } else {
      series.has_integer_steps = false;
    }
  }
  return series;
}

double Series::compute_correlation(Index row, double phi) const {
  if (previous[row] == kNoRow) return 0;
  return steps[row] == 1 ? phi : std::min(std::pow(phi, steps[row]), 1 - 1e-10);
}

Whitening::Whitening(const Series& rows, const Vector& weights, double phi)
    : series(rows), own(weights.cwiseSqrt()), lagged(Vector::Zero(weights.size())) {
  if (phi == 0) return;
  for (Index i = 0; i < own.size(); ++i) {
    if (series.previous[i] == Series::kNoRow) continue;
    const double rho = series.compute_correlation(i, phi), variance = 1 - square(rho);
    own[i] /= std::sqrt(variance);
    lagged[i] = rho * std::sqrt(weights[series.previous[i]] / variance);
  }
}

Vector Whitening::apply(const VectorView& values) const {
  Vector whitened = own.cwiseProduct(values);
  for (Index i = 0; i < own.size(); ++i) {
    if (lagged[i] != 0) whitened[i] -= lagged[i] * values[series.previous[i]];
  }
  return whitened;
}

Vector Whitening::apply_precision(const VectorView& values) const {
  const Vector whitened = apply(values);
  Vector product = own.cwiseProduct(whitened);
  for (Index i = 0; i < own.size(); ++i) {
    if (lagged[i] != 0) product[series.previous[i]] -= lagged[i] * whitened[i];
  }
  return product;
}

Vector Whitening::compute_precision_diagonal() const {
  Vector diagonal = own.cwiseAbs2();
  for (Index i = 0; i < own.size(); ++i) {
    if (lagged[i] != 0) diagonal[series.previous[i]] += square(lagged[i]);
  }
  return diagonal;
}

}  // namespace modelrobust::mixed
