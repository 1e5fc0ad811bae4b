#include "fit/local_fit.hpp"

#include <cmath>

#include "inference/error_scale.hpp"
#include "inference/trace.hpp"
#include "selection/auto_rule.hpp"
#include "smoothers/gp/basis.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr struct {
  Index max_dense_rows = 500;  // up to here, rows of H are formed where sums are approximate
  Index max_automatic_dense_rows = 100;  // the same in an automatic fit, which costs less than H
  Index dense_block_rows = 2048;         // targets whose rows of H are formed at a time
  double max_bias_ratio = 20;            // caps S_xx / |S(x)|^2, which is unbounded in a gap
  double max_double_pairs = 1e7;         // of targets and rows, for predictions in double precision
  int max_passes = 1 << 20;              // in a valid record
} kLocalFitOptions;

}  // namespace

LocalFit::LocalFit(FitRecord fit_record) : RegressionFit(std::move(fit_record)) {
  require(tuning().passes >= 1 && tuning().passes < kLocalFitOptions.max_passes &&
              (spec().span || (tuning().bandwidth.array() > 0).all()),
          "the fit's settings are not valid");
  const std::span<const double> packed = record().smoother_state;
  if (!packed.empty()) grid_.emplace(packed, length(spec().smooth_columns));
}

LocalSmootherOptions LocalFit::get_options() const {
  auto options =
      spec().make_smoother_options(tuning().bandwidth, get_rows().training.size(), tuning().passes);
  options.is_reused = false;
  return options;
}

Vector LocalFit::interpolate_grid(const MatrixView& points) const {
  Vector values = make_vector(grid_ ? points.rows() : 0);
  if (grid_) grid_->evaluate(points, values);
  return values;
}

void LocalFit::predict_parts(const MatrixView& columns, Prediction& out) const {
  if (tuning().mixing == 0) return RegressionFit::predict_parts(columns, out);
  mean_model().evaluate(columns, coefficients(), out.model_part);
  const double model_fraction = spec().get_model_fraction(tuning().mixing);
  if (model_fraction != 1) assign(out.model_part, model_fraction * out.model_part);

  const Matrix points = record().scaling.scale_points(spec(), columns);
  if (grid_) {
    grid_->evaluate(points, out.smooth_part);
    Indices remaining;
    for (Index i = 0; i < points.rows(); ++i) {
      if (std::isnan(out.smooth_part[i])) remaining.push_back(i);
    }
    if (!remaining.empty()) sum_smooth(take_rows(points, remaining), remaining, out);
  } else {
    sum_smooth(points, {}, out);
  }
  assign(out.smooth_part, tuning().mixing * out.smooth_part);
}

void LocalFit::sum_smooth(const MatrixView& points, const Indices& rows, Prediction& out) const {
  const FittedRows& fitted = get_rows();
  const PointSet& sources = fitted.training.point_set();
  LocalSmootherOptions options = get_options();
  options.force_double =
      double(out.smooth_part.size()) * double(sources.size()) < kLocalFitOptions.max_double_pairs;
  const Anchors anchors(sources, options, points);
  Matrix values = Matrix::Zero(anchors.point_set().size(), 1);
  const auto smoother = make_local_smoother(sources, anchors.point_set(), options);
  smoother->set_weights(smooth_weights_.get([&] {
    return std::make_shared<Vector>(fitted.training.combine_weights(fitted.smooth_weights));
  }));
  smoother->apply(fitted.smooth_input, values.col(0));
  values = anchors.combine(std::move(values));
  for (Index i = 0; i < values.rows(); ++i) {
    const Index row = rows.empty() ? i : rows[i];
    out.smooth_part[row] = values(i, 0);
    out.supported[row] = anchors.is_supported(i);
  }
}

Targets LocalFit::make_targets(const Matrix* columns) const {
  const PointSet& sources = get_rows().training.point_set();
  if (columns == nullptr) return {sources, get_options(), std::nullopt};
  require(columns->rows() > 0 && columns->allFinite(), "targets must be finite, and at least one");
  const Matrix points = record().scaling.scale_points(spec(), *columns);
  return {sources, get_options(),
          std::make_optional<Anchors>(sources, get_options(), points, interpolate_grid(points))};
}

ErrorEstimates LocalFit::estimate_errors() const {
  if (tuning().mixing == 0) return RegressionFit::estimate_errors();
  const HatOperator& hat = get_hat();
  LocalSmootherOptions options =
      spec().make_smoother_options(tuning().bandwidth, hat.training().size(), 1);
  options.is_reused = hat.smooths_residuals() && tuning().passes == 1;
  const double gain =
      compute_trace_gain(hat, tuning(), *hat.make_smoother(hat.training().point_set(), options));
  const double edf = double(hat.rank()) + tuning().mixing * gain;
  const Loss& loss = spec().regression.loss;
  const Vector sizes = get_rows().compute_residual_sizes();
  const double scale = estimate_error_scale(loss, sizes, hat.rank(), edf);
  if (!loss.is_robust()) return {edf, scale, scale};
  // The smooth's robust weights are the squares of the loss's.
  return {edf, scale, estimate_effective_scale(loss, sizes, get_rows().smooth_weights, 2, edf)};
}

Matrix LocalFit::compute_hat_rows(const Matrix* columns) const {
  if (tuning().mixing == 0) return RegressionFit::compute_hat_rows(columns);
  const Targets targets = make_targets(columns);
  return get_hat().compute_rows(
      compute_jacobian(columns).to_dense(),
      targets.combine(get_hat().compute_smoother_rows(targets.get_points(), tuning())),
      tuning().mixing);
}

bool LocalFit::uses_dense_hat() const {
  return (tuning().passes > 1 || spec().is_robust()) &&
         get_rows().training.size() <= (is_automatic() ? kLocalFitOptions.max_automatic_dense_rows
                                                       : kLocalFitOptions.max_dense_rows);
}

HatMoments LocalFit::compute_model_part_moments(const ModelMatrix& jacobian,
                                                const Targets& targets) const {
  const SmoothedTerms& smoothed = smoothed_terms_.get([&] {
    // In small samples the guard on the local fits acts, and then only constants are exact.
    const bool small = get_rows().training.size() <= kLocalFitOptions.max_dense_rows;
    return std::make_shared<SmoothedTerms>(get_hat(), get_options(), tuning().passes,
                                           small ? 0 : spec().degree);
  });
  return compute_model_moments(get_hat(), jacobian, tuning().mixing, &smoothed, &targets);
}

Influence LocalFit::compute_influence() const {
  if (tuning().mixing == 0 || !uses_dense_hat()) return estimate_influence();
  const Matrix rows = compute_hat_rows(nullptr);
  return make_influence(rows.diagonal(), get_hat().compute_relative_variance(rows));
}

Influence LocalFit::estimate_influence() const {
  const double mixing = tuning().mixing;
  if (mixing == 0) return RegressionFit::compute_influence();
  const HatOperator& hat = get_hat();
  const Targets targets = make_targets(nullptr);
  const HatMoments smoother = compute_smoother_moments(hat, targets, tuning().passes);
  const HatMoments model = compute_model_part_moments(hat.training().model(), targets);
  Vector leverage = mixing * smoother.unit_leverage.cwiseProduct(hat.smooth_weights());
  if (hat.rank() > 0) leverage += model.unit_leverage.cwiseProduct(hat.model_weights());
  return make_influence(std::move(leverage),
                        (model.variance + square(mixing) * smoother.variance).cwiseMax(0.0));
}

void LocalFit::compute_variances(const MatrixView& columns, Prediction& prediction) const {
  const double mixing = tuning().mixing;
  if (mixing == 0) return RegressionFit::compute_variances(columns, prediction);
  const HatOperator& hat = get_hat();
  const Matrix all_columns = columns;
  const Targets targets = make_targets(&all_columns);
  const HatMoments smoother = compute_smoother_moments(hat, targets, tuning().passes);

  auto relative = prediction.variances.col(Prediction::kRelative);
  if (uses_dense_hat()) {
    for (Index first = 0; first < columns.rows(); first += kLocalFitOptions.dense_block_rows) {
      const Index count = std::min(kLocalFitOptions.dense_block_rows, columns.rows() - first);
      const Matrix block = columns.middleRows(first, count);
      relative.segment(first, count) = hat.compute_relative_variance(compute_hat_rows(&block));
    }
  } else {
    const HatMoments model = compute_model_part_moments(compute_jacobian(&all_columns), targets);
    relative = (model.variance + square(mixing) * smoother.variance).cwiseMax(0.0);
  }
  const double error_variance = square(get_error_estimates().effective_scale);
  prediction.variances.col(Prediction::kSampling) = error_variance * relative;

  // The smoothing bias, as in a Bayesian interval: mixing (S_xx - |S(x)|^2).
  const auto excess = hat.smooth_efficiency() * smoother.unit_leverage - smoother.variance;
  const auto bias =
      excess.cwiseMax(0.0).cwiseMin(kLocalFitOptions.max_bias_ratio * smoother.variance);
  auto total = prediction.variances.col(Prediction::kTotal);
  total = error_variance * (relative + mixing * bias) + compute_extrapolation_variance(columns);
  if (mixing < 1) {
    // If the mixing m is the probability that the smooth s is real, m s errs by m (1 - m) s^2.
    const Vector added = prediction.model_part + prediction.smooth_part - evaluate_model(columns);
    total += (1 - mixing) / mixing * added.cwiseAbs2();
  }
}

// The squared distance, in bandwidths, by which each point is more than one from its nearest row.
Vector LocalFit::compute_gap_distances2(const MatrixView& columns) const {
  Vector distances2 = Vector::Zero(columns.rows());
  if (spec().span) return distances2;
  const Matrix points = record().scaling.scale_points(spec(), columns);
  const Vector gridded = interpolate_grid(points);  // usable cells are near the rows
  if (grid_ && !gridded.hasNaN()) return distances2;
  const Vector metric = tuning().bandwidth.cwiseInverse();
  const auto tiles = get_rows().training.point_set().get_tiles(metric);
  const auto search = [&](Index begin, Index count) {
    std::vector<Tiles::Neighbour> nearest;
    Vector point;
    for (Index i = begin; i < begin + count; ++i) {
      if (grid_ && !std::isnan(gridded[i])) continue;
      point = points.row(i);
      tiles->find_nearest(point.data(), metric, 1, 1, nearest);
      distances2[i] = square(std::max(std::sqrt(nearest[0].distance2) - 1, 0.0));
    }
  };
  for_each_chunk(columns.rows(), search, 200);
  return distances2;
}

// Outside the data's box and in wide gaps the smooth is clamped. At r bandwidths out, it and the
// truth are taken as two values of the smooth with the correlation exp(-r^2 / 2). Just outside the
// box, the truth continues along the smooth's slope: that adds the smooth's squared change over the
// same distance inwards, up to half a bandwidth.
Vector LocalFit::compute_extrapolation_variance(const MatrixView& columns) const {
  Vector squared_distances = compute_gap_distances2(columns);
  Matrix reflected = columns;
  for (Index k = 0; k < tuning().bandwidth.size(); ++k) {
    const Index column = spec().smooth_columns[k];
    const double lower = record().scaling.lower[column];
    const double upper = record().scaling.upper[column];
    if (upper <= lower) continue;
    const double bandwidth = spec().span ? spec().span.value_or(0) / 2 : tuning().bandwidth[k];
    const auto x = columns.col(column).array();
    const double width = (upper - lower) * bandwidth;
    const Eigen::ArrayXd excess = x - x.max(lower).min(upper);
    Vector scaled = x;
    Eigen::Vector2d ends(lower, upper);
    if (const Vector& floors = record().scaling.log_floors;
        floors.size() > 0 && floors[column] > 0) {
      gp::apply_log_transform(floors[column], scaled);
      gp::apply_log_transform(floors[column], ends);
    }
    scaled -= scaled.cwiseMax(ends[0]).cwiseMin(ends[1]);
    squared_distances += (scaled / ((ends[1] - ends[0]) * bandwidth)).cwiseAbs2();
    reflected.col(column) = x.max(lower).min(upper) - excess.max(-width / 2).min(width / 2);
  }
  if (squared_distances.isZero(0)) return squared_distances;
  const double variance = smooth_variance_.get([&] {
    const Vector smooth = get_rows().fitted - evaluate_model(get_rows().training.columns());
    const auto n = double(smooth.size());
    return std::make_shared<double>(
        parallel_sum((smooth.array() - parallel_sum(smooth) / n).square()) / n);
  });
  Vector variances =
      squared_distances.unaryExpr([&](double r2) { return -2 * variance * std::expm1(-r2 / 2); });
  Indices outside;
  for (Index i = 0; i < columns.rows(); ++i) {
    if (reflected.row(i) != columns.row(i)) outside.push_back(i);
  }
  const Vector change = predict(take_rows(columns, outside)).smooth_part -
                        predict(take_rows(reflected, outside)).smooth_part;
  for (Index i = 0; i < length(outside); ++i) variances[outside[i]] += square(change[i]);
  return variances;
}

Vector LocalFit::score_mixings(Criterion criterion, const Problem& problem, const Tuning& candidate,
                               const VectorView& mixings) const {
  return criterion == Criterion::kAuto
             ? compute_automatic_scores(problem, candidate, mixings, get_rows().smooth_weights)
             : RegressionFit::score_mixings(criterion, problem, candidate, mixings);
}

}  // namespace modelrobust
