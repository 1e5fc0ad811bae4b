#include "fit/smoother_choice.hpp"

#include <array>
#include <numeric>

#include "fit/gp_fitter.hpp"
#include "fit/local_fitter.hpp"
#include "mean_models/least_squares.hpp"
#include "smoothers/gp/sites.hpp"
#include "support/order_statistics.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr struct {
  Index max_variables = 3;
  Index min_rows = 500;           // below, the Gaussian process is more accurate and fast enough
  Index min_working_rows = 2000;  // a family's working response is noisier, and its noise known
  Index min_grid_rows = 40;  // on a full grid its likelihood cannot tell short waves from noise
  Index min_levels = 5;
  double max_nonuniformity = 0.33;      // Kolmogorov distance; a normal column has under 0.3
  double max_repeated_fraction = 0.02;  // of rows whose variables repeat another's
  double max_tie_probability = 0.1;     // that two responses are equal
  double sample_size = 2000;            // for those two
  double min_skew = 0.15;               // Kolmogorov distance below which no logarithm is tried
  double gross_weight = 0.15;           // Huber's, at 9 scales
  double max_cluster_fraction = 0.02;   // of the rows, and at most max_cluster_size
  double max_cluster_size = 30;
} kChoiceOptions;

struct Spread {
  double nonuniformity = 0;
  Index level_count = 0;  // up to 64
};

// From a histogram of values in [0, 1].
Spread measure_spread(const VectorView& values) {
  constexpr int kBinCount = 64;
  using Counts = Eigen::Array<int, kBinCount, 1>;
  const Counts counts = sum_chunks(values.size(), [&](Index begin, Index count) {
    Counts part = Counts::Zero();
    for (const double value : values.segment(begin, count))
      ++part[int(value * (kBinCount - 1) + 0.4969)];
    return part;
  });
  Spread spread;
  double below = 0;
  for (int bin = 0; bin < kBinCount; below += counts[bin++]) {
    if (counts[bin] == 0) continue;
    ++spread.level_count;
    const double rank = (below + 0.5 * counts[bin]) / double(values.size());
    spread.nonuniformity = std::max(spread.nonuniformity, std::abs(rank - bin / (kBinCount - 1.0)));
  }
  return spread;
}

// Rows with equal variables enter the sample together, whatever the order of rows and columns.
bool has_repeats(const Matrix& points, const VectorView& y) {
  const double fraction = kChoiceOptions.sample_size / double(points.rows());
  const auto sample_chunk = [&](Index begin, Index count) {
    Eigen::ArrayXd hashes = Eigen::ArrayXd::Zero(count);
    for (Index k = 0; k < points.cols(); ++k)
      hashes += 7919 * (points.col(k).segment(begin, count).array() + 0.3183).square();
    hashes -= hashes.floor();
    Indices rows;
    for (Index i = 0; i < count; ++i) {
      if (hashes[i] < fraction) rows.push_back(begin + i);
    }
    return rows;
  };
  const Indices rows = reduce_chunks(
      points.rows(), sample_chunk,
      [](Indices& all, const Indices& part) { all.insert(all.end(), part.begin(), part.end()); });
  if (rows.empty()) return true;
  const auto distinct_count = double(gp::SiteGrouping(take_rows(points, rows)).size());
  return distinct_count < (1 - kChoiceOptions.max_repeated_fraction) * double(rows.size()) ||
         gp::measure_ties(take(y, rows)).tie_probability > kChoiceOptions.max_tie_probability;
}

// The rule of smoother="auto".
bool suits_local_smoother(const Spec& spec, const Matrix& points, const VectorView& y) {
  const Index n = points.rows();
  if (points.cols() > kChoiceOptions.max_variables || !spec.process.adjusted_terms.empty() ||
      n < kChoiceOptions.min_grid_rows || (spec.log_columns && !spec.log_columns->empty())) {
    return false;
  }
  if (spec.working && n < kChoiceOptions.min_working_rows) return false;
  Index cell_count = 1;
  for (Index k = 0; k < points.cols(); ++k) {
    const Spread spread = measure_spread(points.col(k));
    if (spread.level_count < kChoiceOptions.min_levels ||
        spread.nonuniformity > kChoiceOptions.max_nonuniformity)
      return false;
    cell_count *= spread.level_count;
  }
  const bool is_grid = points.cols() > 1 && cell_count == n;
  return (n >= kChoiceOptions.min_rows || is_grid) && !has_repeats(points, y);
}

// Then there is nothing to shrink, and the model's own fit keeps every digit. Under a robust loss
// most rows suffice, unless they merely share one response.
bool is_model_exact(const Spec& spec, const TrainingData& training, const VectorView& y) {
  const ModelMatrix& model = training.model();
  const auto is_exact = [&](const ModelMatrix& terms, const VectorView& response) {
    const Index n = response.size();
    const Regression fit = fit_regression(terms, response, Vector::Ones(n), {spec.regression.loss});
    const double median = compute_median(response);
    // Nearly collinear terms can make the rounding error as large as the response's spread.
    const double tolerance =
        std::min(100 * fit.rounding,
                 1e-6 * (response.array() - median).abs().mean() + 1e-13 * std::abs(median));
    const Index exact_count = (fit.residuals.array().abs() <= tolerance).count();
    const Index tie_count = (response.array() == median).count();
    return fit.rank < n && (exact_count == n ||
                            4 * (exact_count - std::max(tie_count, fit.rank)) > 3 * (n - fit.rank));
  };
  Indices rows(std::min(y.size(), 2 * model.cols() + 100));
  std::iota(rows.begin(), rows.end(), 0);
  if (length(rows) < y.size() && !is_exact(ModelMatrix(model.select_rows(rows)), take(y, rows)))
    return false;
  return is_exact(model, y);
}

// The smooth follows a few rows that the model rejects. They may be a cluster of outliers, and one
// bandwidth narrow enough for them would roughen the whole fit.
bool follows_small_cluster(const Fit& fit) {
  const Index n = fit.model_weights.size();
  if (n == 0 || fit.smooth_weights.size() != n) return false;
  const auto count = double(
      (fit.model_weights.array() < kChoiceOptions.gross_weight && fit.smooth_weights.array() > 0.5)
          .count());
  return count > 2 && count <= std::min(kChoiceOptions.max_cluster_size,
                                        kChoiceOptions.max_cluster_fraction * double(n));
}

class SmoothFitter final : public Fitter {
 public:
  SmoothFitter(const Spec& spec, const TrainingData& training)
      : spec_(spec), training_(training), local_(spec, training) {}

  Fit fit(const VectorView& y, VectorRef fitted) override {
    if (spec_.smoother == SmootherKind::kLocal) return fit_locally(y, fitted);
    if (spec_.smoother == SmootherKind::kAuto) {
      if (suits_local_smoother(spec_, training_.point_set().points(), y)) {
        Fit fit = local_.fit(y, fitted);
        if (!follows_small_cluster(fit)) return fit;
      } else if (!spec_.nonlinear && is_model_exact(spec_, training_, y)) {
        return local_.fit(y, fitted);
      }
    }
    return GpFitter(spec_, training_).fit(y, fitted);
  }

 private:
  bool may_transform() const {
    if (spec_.log_columns) return !spec_.log_columns->empty();
    const Matrix& points = training_.point_set().points();
    for (Index k = 0; k < points.cols(); ++k) {
      if (training_.scaling().lower[spec_.smooth_columns[k]] >= 0 &&
          measure_spread(points.col(k)).nonuniformity > kChoiceOptions.min_skew)
        return true;
    }
    return false;
  }

  Fit fit_locally(const VectorView& y, VectorRef fitted) {
    if (!may_transform()) return local_.fit(y, fitted);
    ColumnScaling scaling = training_.scaling();
    scaling.log_floors = select_log_floors(spec_, training_, y);
    const TrainingData transformed(spec_, training_.columns(), training_.weights(), {}, scaling);
    Fit fit = LocalFitter(spec_, transformed).fit(y, fitted);
    fit.estimates.log_floors = std::move(scaling.log_floors);
    return fit;
  }

  const Spec& spec_;
  const TrainingData& training_;
  LocalFitter local_;
};

}  // namespace

std::unique_ptr<Fitter> make_smooth_fitter(const Spec& spec, const TrainingData& training) {
  return std::make_unique<SmoothFitter>(spec, training);
}

}  // namespace modelrobust
