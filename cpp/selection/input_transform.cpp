#include "selection/input_transform.hpp"

#include <algorithm>

#include "smoothers/gp/basis.hpp"
#include "smoothers/gp/options.hpp"
#include "support/order_statistics.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr struct {
  double min_ratio = 15;  // of a candidate's largest value to its smallest positive one
  Index min_levels = 4;   // so that designed experiments keep their variables
  double min_nonuniformity = 0.2;
  double min_gain = 0.05;  // in that measure, from the logarithm
  Index min_rows_to_screen = 12;
  double bulk_fraction = 0.75;  // of the rows, which cannot be remote
} kTransformOptions;

}  // namespace

double find_log_floor(const VectorView& values) {
  if (parallel_max(-values) > 0) return 0;
  const double floor = -parallel_max((values.array() > 0).select(-values.array(), -kInfinity));
  return std::isfinite(floor) ? floor : 0;
}

bool is_log_candidate(Vector sample, double floor) {
  if (floor == 0 || sample.maxCoeff() < kTransformOptions.min_ratio * floor) return false;
  std::sort(sample.begin(), sample.end());
  const double raw = gp::measure_nonuniformity(sample);
  if (raw < kTransformOptions.min_nonuniformity) return false;
  gp::apply_log_transform(floor, sample);
  return gp::measure_nonuniformity(sample) < raw - kTransformOptions.min_gain &&
         std::unique(sample.begin(), sample.end()) - sample.begin() >= kTransformOptions.min_levels;
}

void mark_remote_rows(const MatrixView& columns, const Indices& variables, const Vector& log_floors,
                      const Indices& sample_rows, std::vector<bool>& is_remote) {
  const Index n = columns.rows();
  if (length(sample_rows) < kTransformOptions.min_rows_to_screen) return;
  Vector distances = Vector::Zero(n);
  for (const Index column : variables) {
    Vector values = columns.col(column);
    if (log_floors[column] > 0) {
      // The remote rows themselves must not be what makes the column look skewed.
      Vector bulk = take(values, sample_rows);
      std::sort(bulk.begin(), bulk.end());
      bulk.conservativeResize(Index(kTransformOptions.bulk_fraction * double(bulk.size())));
      const double raw = gp::measure_nonuniformity(bulk);
      gp::apply_log_transform(log_floors[column], bulk);
      if (gp::measure_nonuniformity(bulk) <= raw)
        gp::apply_log_transform(log_floors[column], values);
    }
    const Vector sample = take(values, sample_rows);
    const double centre = compute_median(sample);
    const double spread = compute_median((sample.array() - centre).abs().matrix());
    if (spread > 0) distances.array() += ((values.array() - centre) / spread).square();
  }
  double limit = select_order_statistic(distances, kTransformOptions.bulk_fraction * double(n - 1));
  std::vector<double> outer;
  std::ranges::copy_if(distances, std::back_inserter(outer),
                       [&](double value) { return value > 4 * limit; });
  if (outer.empty()) return;
  limit = (distances.array() > 4 * limit).select(0, distances).maxCoeff();
  std::ranges::sort(outer);
  for (const double distance : outer) {
    if (distance > square(gp::kOutlierOptions.remote_gap) * limit) break;
    limit = distance;
  }
  for (Index i = 0; i < n; ++i) is_remote[i] = is_remote[i] || distances[i] > limit;
}

}  // namespace modelrobust
