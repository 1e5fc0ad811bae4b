#include "fit/screening.hpp"

#include <algorithm>
#include <cmath>

#include "mean_models/nonlinear_model.hpp"
#include "support/order_statistics.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr struct {
  double min_distance = 20;   // from the median to a far value, in 5-95% ranges
  double min_gap_ratio = 10;  // of that distance to the next value's; a long tail has no gap
  Index min_rows = 8;         // below which no value is far
  double duplicate_tolerance = 1e-9;  // between two variables, as a fraction of the range
} kScreeningOptions;

struct Extent {
  double lower, upper, sum;
};

Extent compute_extent(const VectorView& values) {
  return reduce_chunks(
      values.size(),
      [&](Index begin, Index count) {
        const auto part = values.segment(begin, count);
        return Extent{part.minCoeff(), part.maxCoeff(), sum_reproducibly(part)};
      },
      [](Extent& all, const Extent& part) {
        all = {std::min(all.lower, part.lower), std::max(all.upper, part.upper),
               all.sum + part.sum};
      });
}

// The values beyond which rows are far; infinite if none is.
std::pair<double, double> find_far_limits(const VectorView& values, const Extent& extent) {
  const Index n = values.size();
  constexpr std::pair kNone(-kInfinity, kInfinity);
  if (n < kScreeningOptions.min_rows) return kNone;
  const Index tail = ceil_div(n - 1, 20);
  // Usually one pass shows that the 5-95% range is too wide for any value to be far.
  const double mean = extent.sum / double(n);
  const double margin = (extent.upper - extent.lower) / (2 * kScreeningOptions.min_distance);
  const auto outside = sum_chunks(n, [&](Index begin, Index count) {
    Index below = 0;
    Index above = 0;
    for (const double value : std::span(values.data() + begin, count)) {
      below += static_cast<Index>(value < mean - margin);
      above += static_cast<Index>(value > mean + margin);
    }
    return Eigen::Array<Index, 2, 1>(below, above);
  });
  if (outside.minCoeff() > tail) return kNone;

  const double spread = select_order_statistic(values, double(n - 1 - tail)) -
                        select_order_statistic(values, double(tail));
  if (spread == 0) return kNone;
  const double median = compute_median(values);
  std::vector<double> distances;
  double max_near_distance = 0;
  for (const double value : values) {
    const double distance = std::abs(value - median);
    if (distance > kScreeningOptions.min_distance * spread) {
      distances.push_back(distance);
    } else {
      max_near_distance = std::max(max_near_distance, distance);
    }
  }
  std::ranges::sort(distances);
  for (const double distance : distances) {
    if (distance > kScreeningOptions.min_gap_ratio * max_near_distance)
      return {median - 2 * max_near_distance, median + 2 * max_near_distance};
    max_near_distance = distance;
  }
  return kNone;
}

void mark_unusable(const MatrixView& columns, const VectorView& y, const VectorView& weights,
                   std::span<RowStatus> status) {
  const auto mark_missing = [&](const VectorView& values, const FitFailure& if_infinite) {
    for (Index i = 0; i < values.size(); ++i) {
      if (std::isinf(values[i])) throw FitFailure(if_infinite);
      if (std::isnan(values[i])) status[i] = RowStatus::kMissing;
    }
  };
  for (Index i = 0; i < weights.size(); ++i) {
    if (weights[i] < 0) throw FitFailure(FitStatus::kBadWeight);
    if (weights[i] == 0) status[i] = RowStatus::kZeroWeight;
  }
  for (Index k = 0; k < columns.cols(); ++k) {
    mark_missing(columns.col(k), FitFailure(FitStatus::kInfiniteColumn, k));
  }
  mark_missing(y, FitFailure(FitStatus::kInfiniteResponse));
  mark_missing(weights, FitFailure(FitStatus::kBadWeight));
}

// A curve in the logarithm of this column levels off, so that no dose has a high leverage.
bool has_dose_column(const Spec& spec, Index column) {
  return spec.nonlinear && spec.nonlinear->builtin != nullptr &&
         spec.nonlinear->builtin->has_log_input() && spec.nonlinear->input_columns[0] == column;
}

ColumnScaling compute_column_scaling(const Spec& spec, const std::vector<Extent>& extents,
                                     Index rows) {
  const Index c = length(extents);
  ColumnScaling scaling{{Vector::Zero(c), Vector::Zero(c)}, Vector(c), Vector(c)};
  const bool centred = has_intercept(spec.terms) || !spec.has_model();
  for (Index k = 0; k < c; ++k) {
    const auto [lower, upper, sum] = extents[k];
    scaling.lower[k] = lower;
    scaling.upper[k] = upper;
    const double size = std::max(std::abs(lower), std::abs(upper));
    if (!std::isfinite(sum) || size > 1e300) throw FitFailure(FitStatus::kNotFinite);
    const double centre = centred ? std::clamp(sum / double(rows), lower, upper) : 0;
    const double radius = std::max(upper - centre, centre - lower);
    scaling.centring.centre[k] = centre;
    // A column that varies by rounding alone is constant.
    if (radius > 4e-16 * size && radius > 1e-300) {
      scaling.centring.unit[k] = std::ldexp(1.0, std::ilogb(radius * 0.999) + 1);
    }
  }
  return scaling;
}

}  // namespace

Indices find_redundant_variables(const Spec& spec, const MatrixView& columns,
                                 std::span<const RowStatus> status, const ColumnScaling& scaling) {
  const auto to_unit_range = [&](Index row, Index column) {
    return (columns(row, column) - scaling.lower[column]) /
           (scaling.upper[column] - scaling.lower[column]);
  };
  const auto is_duplicate = [&](Index one, Index other) {
    bool same = true, reversed = true;
    for (Index i = 0; i < columns.rows() && (same || reversed); ++i) {
      if (!is_used(status[i])) continue;
      same = same && std::abs(to_unit_range(i, one) - to_unit_range(i, other)) <
                         kScreeningOptions.duplicate_tolerance;
      reversed = reversed && std::abs(to_unit_range(i, one) + to_unit_range(i, other) - 1) <
                                 kScreeningOptions.duplicate_tolerance;
    }
    return same || reversed;
  };
  Indices redundant, kept_columns;
  for (Index k = 0; k < length(spec.smooth_columns); ++k) {
    const Index column = spec.smooth_columns[k];
    if (!(scaling.centring.unit[column] > 0 && scaling.upper[column] > scaling.lower[column]) ||
        std::ranges::any_of(kept_columns, [&](Index kept) { return is_duplicate(kept, column); })) {
      redundant.push_back(k);
    } else {
      kept_columns.push_back(column);
    }
  }
  if (kept_columns.empty() && !redundant.empty()) redundant.erase(redundant.begin());
  return redundant;
}

void check_response_size(const VectorView& y) {
  const double size = parallel_max(y.array().abs());
  if (size > 1e150 || (size > 0 && size < 1e-100)) throw FitFailure(FitStatus::kExtremeResponse);
}

ColumnScaling screen_rows(const Spec& spec, const MatrixView& columns, const VectorView& y,
                          const VectorView& weights, std::span<RowStatus> status) {
  const Index n = y.size();
  if (n == 0) throw FitFailure(FitStatus::kNoRows);
  std::ranges::fill(status, RowStatus::kUsed);
  std::vector<Extent> extents(columns.cols());
  std::vector<std::pair<double, double>> limits(columns.cols(), {-kInfinity, kInfinity});
  // Each column is screened while it is still in the cache. Returns whether all are finite.
  const auto measure_columns = [&](const MatrixView& values, bool find_far) {
    for (Index k = 0; k < values.cols(); ++k) {
      extents[k] = compute_extent(values.col(k));
      if (!std::isfinite(extents[k].sum)) return false;
      if (find_far && !has_dose_column(spec, k) &&
          std::ranges::count(spec.screened_columns, k) > 0) {
        limits[k] = find_far_limits(values.col(k), extents[k]);
      }
    }
    return true;
  };
  Index used = n;
  const auto measure_used = [&](bool find_far) {
    Indices rows;
    for (Index i = 0; i < n; ++i) {
      if (is_used(status[i])) rows.push_back(i);
    }
    used = length(rows);
    if (used == 0) throw FitFailure(FitStatus::kNoRows);
    if (!measure_columns(take_rows(columns, rows), find_far))
      throw FitFailure(FitStatus::kNotFinite);
  };

  const bool good_weights =
      weights.size() == 0 || (std::isfinite(parallel_sum(weights)) && parallel_max(-weights) < 0);
  if (!good_weights || !std::isfinite(parallel_sum(y)) || !measure_columns(columns, true)) {
    mark_unusable(columns, y, weights, status);
    measure_used(true);
  }

  // The M-estimate with the plain MAD scale is the textbook one, which uses every row.
  const RegressionOptions& regression = spec.regression;
  const bool drops_far = spec.is_robust() && (spec.has_smooth() || regression.adjusted_scale ||
                                              regression.high_breakdown);
  bool any_far = false;
  for (Index k = 0; k < columns.cols(); ++k) {
    const auto [low, high] = limits[k];
    for (Index i = 0; std::isfinite(low) && i < n; ++i) {
      if (status[i] != RowStatus::kUsed || (columns(i, k) >= low && columns(i, k) <= high))
        continue;
      status[i] = drops_far ? RowStatus::kFarDropped : RowStatus::kFarKept;
      any_far = true;
    }
  }
  if (any_far && drops_far) measure_used(false);

  const Index free_count = spec.nonlinear ? spec.nonlinear->count_free() : length(spec.terms);
  // Shrunk terms need no row each.
  const Index term_count = std::min(free_count, spec.process.shrinks_terms ? 3 : free_count);
  if (used < std::max<Index>(term_count, spec.has_smooth() ? 2 : 1)) {
    throw FitFailure(FitStatus::kTooFewRows, used);
  }
  if (spec.span && spec.count_neighbours(used) < 2)
    throw FitFailure(FitStatus::kSpanTooSmall, used);
  return compute_column_scaling(spec, extents, used);
}

}  // namespace modelrobust
