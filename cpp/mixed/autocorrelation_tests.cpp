#include "mixed/autocorrelation_tests.hpp"

#include <cmath>

#include "losses/scale.hpp"
#include "support/order_statistics.hpp"
#include "support/parallel.hpp"

namespace modelrobust::mixed {
namespace {

constexpr struct {
  Index min_rows = 32;
  Index max_rows = 4096;  // the earliest, of a larger table
  Index piece_size = 16;
  Index min_quadratic_size = 10;          // a shorter piece loses its mean alone
  double step_tolerance = 0.02;           // within which steps are equal
  double min_equal_step_fraction = 0.75;  // the others may span missing rows
  double clip_limit = 2.5;                // in robust standard deviations
  double min_z_score = 2;
  double min_correlation = 0.06;
  Index lag_count = 12;
  double max_portmanteau = 36;  // chi-squared on 11 degrees of freedom exceeds it once in 6,000
  double max_excess_squares = 0.02;  // of the innovations' autocorrelations
} kTestOptions;

void clip_outliers(Vector& values) {
  const double limit = kTestOptions.clip_limit * estimate_median_scale(values.cwiseAbs(), 0);
  values = values.cwiseMax(-limit).cwiseMin(limit);
}

// The sums over pieces, for independent errors of variance 1.
struct NullMoments {
  double products = 0;  // of successive residuals
  double squares = 0;
};

void remove_polynomial(VectorRef piece, NullMoments& moments) {
  const Index size = piece.size(), degree = size >= kTestOptions.min_quadratic_size ? 2 : 0;
  const Vector line = Vector::LinSpaced(size, -1, 1);
  Vector polynomial = Vector::Ones(size);
  for (Index power = 0; power <= degree; ++power) {
    if (power == 1) polynomial = line;
    if (power == 2) polynomial = line.array().square() - line.squaredNorm() / double(size);
    polynomial.normalize();
    piece -= polynomial.dot(piece) * polynomial;
    moments.products -= polynomial.head(size - 1).dot(polynomial.tail(size - 1));
  }
  moments.squares += double(size - degree - 1);
}

bool is_evenly_spaced(const Series& series) {
  const auto count = ((series.steps.array() - 1).abs() < kTestOptions.step_tolerance).count();
  return double(count) >= kTestOptions.min_equal_step_fraction * double(series.steps.size());
}

Indices select_earliest_rows(const VectorView& times) {
  const double limit = times.size() > kTestOptions.max_rows
                           ? select_order_statistic(times, double(kTestOptions.max_rows))
                           : kInfinity;
  Indices rows;
  for (Index i = 0; i < times.size(); ++i) {
    if (times[i] < limit) rows.push_back(i);
  }
  return rows;
}

}  // namespace

bool screen_autocorrelation(const ErrorStructure& errors, const TrainingData& training,
                            const VectorView& y) {
  if (training.size() < kTestOptions.min_rows) return false;
  const Indices rows = select_earliest_rows(training.columns().col(errors.time_column));
  const Index n = length(rows);
  if (n < std::max(kTestOptions.min_rows, 2 * training.model().cols())) return false;
  const Matrix columns = take_rows(training.columns(), rows);
  if (errors.autocorrelation == ErrorStructure::Autocorrelation::kTestedIfEvenlySpaced) {
    const auto whole = Series::build(
        {.random_effects = {}, .time_column = errors.time_column, .factor_columns = {}}, columns);
    if (!whole || !is_evenly_spaced(*whole)) return false;
  }
  const std::optional<Series> series = Series::build(errors, columns);
  if (!series) return false;

  const Vector weights = take(training.weights(), rows);
  const Regression model =
      fit_regression(ModelMatrix(training.model().select_rows(rows)), take(y, rows), weights, {});
  Vector residuals = take(model.residuals.cwiseProduct(weights.cwiseSqrt()), series->order);
  NullMoments null;
  Indices piece_starts;
  for (Index begin = 0, end = 1; begin < n; begin = end++) {
    while (end < n && series->previous[series->order[end]] != Series::kNoRow) ++end;
    const Index size = end - begin, piece_count = ceil_div(size, kTestOptions.piece_size);
    for (Index piece = 0; piece < piece_count; ++piece) {
      const Index first = piece * size / piece_count, last = (piece + 1) * size / piece_count;
      remove_polynomial(residuals.segment(begin + first, last - first), null);
      piece_starts.push_back(begin + first);
    }
  }
  clip_outliers(residuals);
  double products = residuals.head(n - 1).dot(residuals.tail(n - 1));
  for (const Index start : piece_starts) {
    if (start > 0) products -= residuals[start - 1] * residuals[start];
  }
  const double excess = products / residuals.squaredNorm() - null.products / null.squares;
  return excess > kTestOptions.min_correlation &&
         excess * std::sqrt(double(n)) > kTestOptions.min_z_score;
}

bool are_innovations_white(const Series& series, Vector innovations) {
  clip_outliers(innovations);
  Vector products = Vector::Zero(kTestOptions.lag_count);
  for (Index i = 0; i < innovations.size(); ++i) {
    Index row = series.previous[i];
    for (Index lag = 0; lag < products.size() && row != Series::kNoRow; ++lag) {
      products[lag] += innovations[i] * innovations[row];
      row = series.previous[row];
    }
  }
  const auto n = double(innovations.size());
  const double squares = products.squaredNorm() / square(innovations.squaredNorm());
  return n * squares < kTestOptions.max_portmanteau ||
         squares - double(products.size()) / n < kTestOptions.max_excess_squares;
}

}  // namespace modelrobust::mixed
