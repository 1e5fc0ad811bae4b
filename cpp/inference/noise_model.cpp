#include "inference/noise_model.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "mean_models/least_squares.hpp"

namespace modelrobust {
namespace {

constexpr struct {
  Index rank_intervals = 16;
  Index max_terms = 8;  // of a curve
  Index min_rows_per_term = 15;
  int max_steps = 8;  // of forward selection
  // A curve of k terms among c features needs a score statistic above penalty + term_penalty k +
  // 2 log c. With a constant variance, about 2% of fits get one.
  double penalty = 4;
  double term_penalty = 3;
  double max_ratio = 6.635;     // caps z^2 / variance at the 99th percentile of chi-squared
  double capped_mean = 0.9821;  // the mean of the capped ratio, for normal errors
  double min_square = 1e-4;     // added to z^2, so that exact zeros keep the logarithm finite
  double outlier_ratio = 25;    // beyond it, a robust fit's row leaves the last variance fit
  double gross_size = 10;       // beyond it in standard deviations, that row is not in the tail
  int max_iterations = 40;
  double tolerance = 1e-2;  // on the RMS change in the log variance
} kNoiseOptions;

// The working response minus the log variance.
Vector compute_scores(const Vector& squares, const Vector& logs) {
  const auto ratios = squares.array() * (-logs.array()).exp();
  return ratios.min(kNoiseOptions.max_ratio) / kNoiseOptions.capped_mean - 1;
}

// Gram-Schmidt in place, after centring. A dependent column becomes 0.
void orthonormalize(Matrix& basis) {
  for (Index j = 0; j < basis.cols(); ++j) {
    auto column = basis.col(j);
    column.array() -= column.mean();
    for (Index k = 0; k < j; ++k) column -= column.dot(basis.col(k)) * basis.col(k);
    const double norm = column.norm();
    column *= norm > 1e-3 * std::sqrt(double(basis.rows())) ? 1 / norm : 0;
  }
}

// The z with P(|Z| < z) = level, by Newton's method on a concave function.
double compute_normal_quantile(double level) {
  double z = 0, step = 1;
  while (step > 1e-9) {
    step = (std::erfc(z / std::numbers::sqrt2) - (1 - level)) * std::exp(z * z / 2) *
           std::sqrt(std::numbers::pi / 2);
    z += step;
  }
  return z;
}

}  // namespace

NoiseModel::Curve::Curve(Index feature, const VectorView& values) : feature(feature) {
  std::vector<double> sorted(values.begin(), values.end());
  std::ranges::sort(sorted);
  const Index last = length(sorted) - 1;
  for (Index j = 0; j <= kNoiseOptions.rank_intervals; ++j) {
    const double knot = sorted[j * last / kNoiseOptions.rank_intervals];
    if (!knots.empty() && knots.back() == knot) continue;
    const auto ties = std::ranges::equal_range(sorted, knot);
    knots.push_back(knot);
    ranks.push_back((double(ties.begin() - sorted.begin()) + double(ties.size() - 1) / 2) /
                    double(last));
  }
}

Matrix NoiseModel::Curve::compute_basis(const VectorView& values, Index term_count) const {
  Matrix basis(values.size(), term_count);
  for (Index i = 0; i < values.size(); ++i) {
    const Index next = std::ranges::upper_bound(knots, values[i]) - knots.begin();
    double t = next == 0 ? ranks.front() : ranks.back();
    if (next > 0 && next < length(knots)) {
      t = std::lerp(ranks[next - 1], ranks[next],
                    (values[i] - knots[next - 1]) / (knots[next] - knots[next - 1]));
    }
    basis(i, 0) = t - 0.5;
    if (term_count == 1) continue;
    const double cosine = std::cos(std::numbers::pi * t);
    double previous = 1;
    double current = cosine;
    for (Index k = 1; k < term_count; ++k) {
      previous = std::exchange(current, 2 * cosine * current - previous);
      basis(i, k) = current;
    }
  }
  return basis;
}

void NoiseModel::Curve::add_values(const VectorView& values, Vector& logs) const {
  const Matrix basis = compute_basis(values, coefficients.size());
  for (Index k = 0; k < basis.cols(); ++k) logs += coefficients[k] * basis.col(k);
}

NoiseModel::NoiseModel(const Matrix& features, const Vector& errors, bool is_robust) {
  const Index n = errors.size();
  const Index max_terms = std::min(kNoiseOptions.max_terms, n / kNoiseOptions.min_rows_per_term);
  if (max_terms < 2) return;
  std::vector<Curve> candidates;
  std::vector<Matrix> bases;
  for (Index k = 0; k < features.cols(); ++k) {
    const Curve& curve = candidates.emplace_back(k, features.col(k));
    orthonormalize(bases.emplace_back(curve.compute_basis(features.col(k), max_terms)));
  }
  const Vector squares = errors.array().square() + kNoiseOptions.min_square;
  Vector logs = Vector::Zero(n);
  for (int step = 0; step < kNoiseOptions.max_steps; ++step) {
    Vector scores = compute_scores(squares, logs);
    scores.array() -= scores.mean();
    const double variance = scores.squaredNorm() / double(n - 1) + 1e-12;
    double best_gain = kNoiseOptions.penalty + 2 * std::log(double(features.cols()));
    Index best_feature = -1;
    Index best_count = 0;
    for (Index k = 0; k < features.cols(); ++k) {
      double gain = 0;
      for (Index j = candidates[k].coefficients.size(); j < max_terms; ++j) {
        gain += square(bases[k].col(j).dot(scores)) / variance - kNoiseOptions.term_penalty;
        // The margin breaks the ties between features with equal ranks.
        if (gain > best_gain + 1e-6) {
          best_gain = gain;
          best_feature = k;
          best_count = j + 1;
        }
      }
    }
    if (best_feature < 0) break;
    candidates[best_feature].coefficients.setZero(best_count);
    std::erase_if(curves_, [&](const Curve& curve) { return curve.feature == best_feature; });
    curves_.push_back(candidates[best_feature]);
    fit_curves(features, squares, kInfinity, logs);
  }
  if (is_robust && !curves_.empty())
    fit_curves(features, squares, kNoiseOptions.outlier_ratio, logs);
  min_log_ = logs.minCoeff();
  max_log_ = logs.maxCoeff();

  sorted_sizes_ = errors.array().abs() * (-logs.array() / 2).exp();
  std::sort(sorted_sizes_.data(), sorted_sizes_.data() + n);
  if (!is_robust) return;
  sorted_sizes_.conservativeResize((sorted_sizes_.array() < kNoiseOptions.gross_size).count());
}

void NoiseModel::fit_curves(const Matrix& features, const Vector& squares, double max_ratio,
                            Vector& logs) {
  const Index n = squares.size();
  Matrix terms = Matrix::Ones(n, 1);
  for (const Curve& curve : curves_) {
    const Index count = curve.coefficients.size();
    terms.conservativeResize(n, terms.cols() + count);
    terms.rightCols(count) = curve.compute_basis(features.col(curve.feature), count);
  }
  const ModelMatrix model(std::move(terms));
  LeastSquares solver(model, 1e-3);
  const Vector weights = Vector::Ones(n);
  Vector coefficients;
  Vector updated(n);
  for (int iteration = 0; iteration < kNoiseOptions.max_iterations; ++iteration) {
    const auto is_outlier = squares.array() > max_ratio * logs.array().exp();
    const Vector working =
        logs.array() + is_outlier.select(0, compute_scores(squares, logs).array());
    coefficients = solver.solve(weights, working);
    model.multiply(coefficients, updated);
    logs.swap(updated);
    if ((logs - updated).squaredNorm() < square(kNoiseOptions.tolerance) * double(n)) break;
  }
  intercept_ = coefficients[0];
  Index first = 1;
  for (Curve& curve : curves_) {
    curve.coefficients = coefficients.segment(first, curve.coefficients.size());
    first += curve.coefficients.size();
  }
}

double NoiseModel::compute_tail_factor(double level) const {
  const auto n = double(sorted_sizes_.size());
  const double rank = (n + 1) * level - 1;
  const double margin = std::sqrt(n * level * (1 - level)) / 2;
  const double quantile = compute_normal_quantile(level);
  if (n == 0 || quantile == 0) return 1;
  const auto get_factor = [&](double index) { return sorted_sizes_[Index(index)] / quantile; };
  const double lower = std::min(std::floor(rank - margin), n - 1);
  const double upper = std::max(std::ceil(rank + margin), 0.0);
  const double factor = lower >= 0 ? std::max(get_factor(lower), 1.0) : 1;
  return upper < n ? std::min(get_factor(upper), factor) : factor;
}

}  // namespace modelrobust
