#include "solvers/s_estimate.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "solvers/m_regression.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr struct {
  Index subsample_rows = 2000;  // at least; 20 for each term if that is more
  Index finalists = 5;          // candidates that are refined to convergence
  Index draws_per_task = 25;    // which share a random generator
} kFastSOptions;

// The rows that the search sees.
struct Subsample {
  Matrix columns;
  Vector y;
  Vector weights;
};

// Rows evenly spaced in the order of y, with ties broken by the terms.
Subsample draw_subsample(const ModelMatrix& model, const VectorView& y, const VectorView& weights) {
  const Index n = y.size();
  const Index p = model.cols();
  Vector tie_break = make_vector(n);
  model.multiply(Vector::LinSpaced(p, 2, double(p + 1)).cwiseSqrt(), tie_break);
  struct Key {
    double y, tie_break;
    Index row;
  };
  std::vector<Key> keys(n);
  for (Index i = 0; i < n; ++i) keys[i] = {y[i], tie_break[i], i};
  const Index size = std::min(n, std::max(kFastSOptions.subsample_rows, 20 * p));
  const auto get_position = [&](Index k) { return (2 * k + 1) * n / (2 * size); };
  const auto partition_keys = [&](const auto& self, Index first, Index last, Index begin,
                                  Index end) {
    if (first == last) return;
    if (end - begin > kChunkSize) throw_if_cancelled();
    const Index middle = (first + last) / 2;
    std::nth_element(keys.begin() + begin, keys.begin() + get_position(middle), keys.begin() + end,
                     [](const Key& a, const Key& b) {
                       return a.y < b.y || (a.y == b.y && a.tie_break < b.tie_break);
                     });
    self(self, first, middle, begin, get_position(middle));
    self(self, middle + 1, last, get_position(middle) + 1, end);
  };
  partition_keys(partition_keys, 0, size, 0, n);

  Indices rows(size);
  for (Index k = 0; k < size; ++k) rows[k] = keys[get_position(k)].row;
  return {model.select_rows(rows), take(y, rows), take(weights, rows)};
}

// The fit through random rows, passing over any row that the earlier ones span. Directions that no
// row reaches keep the coefficients of `fallback`.
Vector fit_elemental_subset(const Subsample& sample, const Regression& fallback,
                            std::mt19937_64& random, Indices& order) {
  const Index p = sample.columns.cols();
  Vector coefficients = fallback.coefficients;
  Matrix basis(p, fallback.rank);
  Vector row(p);
  Index found = 0;
  for (Index k = 0; k < length(order) && found < fallback.rank; ++k) {
    std::swap(order[k], order[k + static_cast<Index>(random() % (order.size() - k))]);
    for (Index t = 0; t < p; ++t) row[t] = fallback.aliased[t] ? 0 : sample.columns(order[k], t);
    const double residual = sample.y[order[k]] - row.dot(coefficients);
    const double norm = row.norm();
    for (Index j = 0; j < found; ++j) row -= basis.col(j).dot(row) * basis.col(j);
    const double rest = row.norm();
    if (rest <= 1e-7 * norm) continue;
    basis.col(found) = row / rest;
    coefficients += residual / rest * basis.col(found++);
  }
  return coefficients;
}

struct Candidate {
  double scale = kInfinity;
  Vector coefficients;
};

// Improves starts by steps of IRLS on the subsample.
class Refiner {
 public:
  Refiner(const Subsample& sample, const ModelMatrix& model, Index rank)
      : solver_(model), iteration_(model, sample.y, sample.weights, solver_, fit_) {
    solver_.solve(sample.weights, sample.y);  // settles which terms are aliased
    fit_.rank = rank;
    fit_.residuals.resize(sample.y.size());
  }

  Candidate refine(const Vector& start, int steps) {
    iteration_.start_from(start);
    iteration_.run(kBreakdownLoss, ScaleRule::kBreakdown, 1e-4, steps);
    iteration_.update_weights();
    return {std::isfinite(fit_.scale) ? fit_.scale : kInfinity, fit_.coefficients};
  }

 private:
  Regression fit_;
  LeastSquares solver_;
  MRegression iteration_;
};

}  // namespace

Vector find_s_estimate_start(const ModelMatrix& model, const VectorView& y,
                             const VectorView& weights, const Regression& least_squares) {
  const Subsample sample = draw_subsample(model, y, weights);
  const ModelMatrix small(sample.columns);
  // Enough draws that one is free of outliers when half the rows are bad, where that is affordable.
  const auto draws =
      static_cast<Index>(std::clamp(10 * std::pow(2.0, double(least_squares.rank)), 100.0, 500.0));
  const double step_time = double(small.rows()) * (10 + 0.02 * square(double(small.cols())));

  std::vector<Candidate> candidates(round_up(draws, kFastSOptions.draws_per_task));
  parallel_for(length(candidates) / kFastSOptions.draws_per_task, 2 * double(draws) * step_time,
               [&](Index task) {
                 std::mt19937_64 random(task);
                 Indices order(small.rows());
                 std::iota(order.begin(), order.end(), 0);
                 Refiner refiner(sample, small, least_squares.rank);
                 for (Index k = 0; k < kFastSOptions.draws_per_task; ++k) {
                   candidates[task * kFastSOptions.draws_per_task + k] = refiner.refine(
                       fit_elemental_subset(sample, least_squares, random, order), 1);
                 }
               });

  const auto smaller = [](const Candidate& a, const Candidate& b) { return a.scale < b.scale; };
  std::stable_sort(candidates.begin(), candidates.end(), smaller);
  candidates.resize(kFastSOptions.finalists);
  Refiner refiner(sample, small, least_squares.rank);
  for (Candidate& candidate : candidates) candidate = refiner.refine(candidate.coefficients, 100);
  return std::min_element(candidates.begin(), candidates.end(), smaller)->coefficients;
}

}  // namespace modelrobust
