#include "smoothers/local/checked_smoother.hpp"

#include <cmath>

#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr double kMaxDowndateLeverage = 0.3;  // above it, leave-one-out fits use direct sums

Indices find_nan_rows(const VectorView& values) {
  return reduce_chunks(
      values.size(),
      [&](Index begin, Index count) {
        Indices rows;
        if (!std::isnan(values.segment(begin, count).sum())) return rows;
        for (Index i = begin; i < begin + count; ++i) {
          if (std::isnan(values[i])) rows.push_back(i);
        }
        return rows;
      },
      [](Indices& all, const Indices& part) { all.insert(all.end(), part.begin(), part.end()); });
}

}  // namespace

CheckedSmoother::Fallback::Fallback(const CheckedSmoother& owner, Indices target_rows)
    : rows(std::move(target_rows)),
      points(take_rows(owner.targets_.points(), rows)),
      smoother(owner.sources_, points, owner.options_, rows) {}

CheckedSmoother::CheckedSmoother(const PointSet& sources, const PointSet& targets,
                                 const LocalSmootherOptions& options)
    : sources_(sources),
      targets_(targets),
      options_(options),
      geometry_(options.kernel, options.bandwidth, options.degree),
      unit_leverages_(make_vector(targets.size())) {}

void CheckedSmoother::leave_rows_out(const VectorView& z, VectorRef out) const {
  const auto h = weights().array() * unit_leverages_.array();
  assign(out, (h <= kMaxDowndateLeverage).select((out.array() - h * z.array()) / (1 - h), kNaN));
}

bool CheckedSmoother::is_direct_slower(double nanoseconds, const Indices& fallback_rows) {
  const Index count = length(fallback_rows);
  if (nanoseconds <= DirectSmoother::estimate_nanoseconds(sources_, count, options_)) return true;
  // The estimate assumes uniform rows. Near a cluster, the exact pair count is needed.
  fallback_ = std::make_unique<Fallback>(*this, fallback_rows);
  if (2 * nanoseconds > fallback_->smoother.nanoseconds()) return false;
  fallback_.reset();
  return true;
}

void CheckedSmoother::compute(const VectorView& z, Scaling scaling, bool new_weights,
                              VectorRef out) {
  for (;; new_weights = true) {
    approximate(z, scaling, new_weights, out, unit_leverages_);
    if (options_.leave_one_out) leave_rows_out(z, out);
    Indices rows = find_nan_rows(out);
    if (rows.empty()) {
      fallback_.reset();
      return;
    }
    if (fallback_ && std::ranges::includes(fallback_->rows, rows)) break;
    fallback_.reset();
    if (try_refine(rows)) continue;
    if (!fallback_) fallback_ = std::make_unique<Fallback>(*this, std::move(rows));
    new_weights = true;
    break;
  }
  if (new_weights) fallback_->smoother.set_weights(weights());
  Vector values(fallback_->points.size());
  fallback_->smoother.apply(z, values);
  out(fallback_->rows) = values;
}

const Vector& CheckedSmoother::get_solved_leverages() {
  if (fallback_) unit_leverages_(fallback_->rows) = fallback_->smoother.get_unit_leverages();
  return unit_leverages_;
}

void CheckedSmoother::sum_squared_weights(const VectorView& variances, VectorRef out) {
  approximate_squared_norms(variances, out);
  if (fallback_) out(fallback_->rows) = fallback_->smoother.compute_squared_norms(variances);
  Indices rows = find_nan_rows(out);
  if (rows.empty()) return;
  Fallback extra(*this, std::move(rows));
  extra.smoother.set_weights(weights());
  out(extra.rows) = extra.smoother.compute_squared_norms(variances);
}

}  // namespace modelrobust
