// What StoredFit adds to the variances of any smoother: the support, and the noise.

#include <algorithm>
#include <cmath>

#include "fit/mixed_fit.hpp"
#include "fit/stored_fit.hpp"
#include "inference/noise_model.hpp"
#include "inference/support_region.hpp"
#include "support/order_statistics.hpp"
#include "support/parallel.hpp"
#include "support/subsample.hpp"

namespace modelrobust {
namespace {

constexpr struct {
  Index min_rows = 30;          // for a noise model
  double min_residual_df = 15;  // without a smooth, whose leave-one-out errors need none
  Index max_rows = 8192;        // that it is fitted to
  Index max_columns = 64;       // that the variance may depend on; the variables come first
  double min_fraction =
      1e-8;  // of the error variance in a residual; below it a row is interpolated
  double rejected_weight = 1e-6;  // a row with a lower robust weight is not noise, if its error
  double rejected_size = 10;      // also exceeds this many scales
  double bias_fraction = 0.25;  // of a smooth's variance, which does not fall with the local noise
  double max_inefficiency = 1.25;  // of a robust fit with normal errors, as a ratio of variances
  double typical_quantile = 0.9;   // of the mean's variance over the training rows
} kIntervalOptions;

}  // namespace

struct StoredFit::Noise {
  Indices columns;  // the features of `model`; the fitted value follows them
  std::optional<NoiseModel> model;
  double typical_variance = 0;  // of the mean, among the training rows
  // For the model alone: Q' V S V Q, with the variance ratios in S and with S = I.
  Matrix sandwich;
  Matrix plain_sandwich;

  Vector compute_ratios(const MatrixView& at, const Vector& means) const {
    return model->compute_variance_ratios(at.rows(), [&](Index k) {
      return k < length(columns) ? VectorView(at.col(columns[k])) : VectorView(means);
    });
  }
};

Flags StoredFit::find_estimable(const MatrixView& columns) const {
  const std::vector<bool>& aliased = record_.estimates.aliased;
  // Shrunk terms have a proper prior, which bounds every prediction.
  const bool is_shrunk =
      record_.estimates.smoother == SmootherKind::kGaussianProcess && spec().process.shrinks_terms;
  if (is_shrunk || std::ranges::count(aliased, true) == 0)
    return Flags::Constant(columns.rows(), true);
  const EstimableSpace& space = estimable_space_.get(
      [&] { return std::make_shared<EstimableSpace>(get_rows().training, aliased); });
  Flags flags = space.contains(mean_model_->compute_jacobian(columns, coefficients()));
  // The model's terms count a constant column as 0, whatever its value.
  const ColumnScaling& scaling = record_.scaling;
  for (const Indices& term : record_.spec.terms) {
    for (const Index k : term) {
      if (scaling.centring.unit[k] > 0) continue;
      const double slack = 1e-12 * std::abs(scaling.upper[k]);
      flags = flags && columns.col(k).array() >= scaling.lower[k] - slack &&
              columns.col(k).array() <= scaling.upper[k] + slack;
    }
  }
  return flags;
}

const SupportRegion& StoredFit::get_support_region() const {
  return support_region_.get([&] {
    return std::make_shared<SupportRegion>(get_rows().training, record_.spec.screened_columns);
  });
}

Flags StoredFit::find_supported(const MatrixView& columns) const {
  Flags flags = find_estimable(columns);
  for (Index i = 0; i < columns.rows(); ++i) flags[i] &= columns.row(i).allFinite();
  get_support_region().intersect(columns, flags);
  return flags;
}

bool StoredFit::is_automatic() const {
  return spec().has_smooth() && !spec().has_fixed_bandwidth() &&
         spec().criterion == Criterion::kAuto;
}

StoredFit::Noise StoredFit::estimate_noise() const {
  const FittedRows& rows = get_rows();
  const ErrorEstimates& errors = get_error_estimates();
  const Index n = rows.training.size();
  Noise noise;
  if (has_error_structure(record_)) return noise;  // the noise model needs independent residuals
  if (!is_automatic() || n < kIntervalOptions.min_rows ||
      (tuning().mixing == 0 && double(n) - errors.edf < kIntervalOptions.min_residual_df) ||
      !(errors.scale > 1e-13 * parallel_max(rows.fitted.cwiseAbs()))) {
    return noise;
  }
  // With the smooth's bias as in a Bayesian interval, the residual's variance is 1 - H_ii.
  const Influence influence = estimate_influence();
  const Vector fractions =
      influence.residual_variance_fraction.array().max(1 - influence.leverage.array());
  Indices sample = select_spread_indices(n, kIntervalOptions.max_rows);
  const Vector sizes = rows.compute_residual_sizes();
  const Vector& robust_weights = tuning().mixing > 0 ? rows.smooth_weights : rows.model_weights;
  std::erase_if(sample, [&](Index i) {
    // A cluster of rejected rows would pass for a noisy region.
    const bool is_rejected = robust_weights.size() > 0 &&
                             robust_weights[i] < kIntervalOptions.rejected_weight &&
                             sizes[i] > kIntervalOptions.rejected_size * errors.scale;
    return is_rejected || !(fractions[i] > kIntervalOptions.min_fraction);
  });
  if (length(sample) < kIntervalOptions.min_rows) return noise;

  const Matrix columns = take_rows(rows.training.columns(), sample);
  const Vector fitted = take(rows.fitted, sample);
  for (Index k = 0; k < std::min(columns.cols(), kIntervalOptions.max_columns); ++k) {
    if (record_.scaling.centring.unit[k] > 0) noise.columns.push_back(k);
  }
  Matrix features(length(sample), length(noise.columns) + 1);
  for (Index k = 0; k < length(noise.columns); ++k) features.col(k) = columns.col(noise.columns[k]);
  features.rightCols(1) = fitted;
  const Vector sampled_fractions = take(fractions, sample);
  const Vector standardized =
      take(sizes, sample).array() / (errors.scale * sampled_fractions.array().sqrt());
  noise.model.emplace(features, standardized, spec().is_robust());
  noise.typical_variance =
      square(errors.scale) *
      select_order_statistic((sampled_fractions.array().inverse() - 1).max(0.0).matrix(),
                             kIntervalOptions.typical_quantile * double(length(sample) - 1));
  if (tuning().mixing > 0 || noise.model->has_constant_variance()) return noise;

  Matrix basis = compute_model_basis(columns);
  basis.array().colwise() *= take(rows.training.weights(), sample).array().sqrt();
  if (rows.model_weights.size() > 0) {
    basis.array().colwise() *= take(rows.model_weights, sample).array();
  }
  const Matrix transposed = basis.transpose();
  noise.plain_sandwich = multiply_matrices(transposed, basis);
  basis.array().colwise() *= noise.compute_ratios(columns, fitted).array();
  noise.sandwich = multiply_matrices(transposed, basis);
  return noise;
}

const StoredFit::Noise& StoredFit::get_noise() const {
  return noise_.get([&] { return std::make_shared<Noise>(estimate_noise()); });
}

Vector StoredFit::compute_variance_ratios(const MatrixView& columns) const {
  const Noise& noise = get_noise();
  if (!noise.model || noise.model->has_constant_variance()) return Vector::Ones(columns.rows());
  const Prediction parts = predict(columns);
  return noise.compute_ratios(columns, parts.model_part + parts.smooth_part);
}

void StoredFit::add_noise(const MatrixView& columns, double level, Prediction& out) const {
  const double variance = square(get_error_estimates().scale);
  out.variances.col(Prediction::kError).setConstant(variance);
  out.variances.col(Prediction::kNoise).setConstant(variance);
  const Noise& noise = get_noise();
  if (!noise.model) return;
  const double tail_factor = square(noise.model->compute_tail_factor(level));
  if (tail_factor == 1 && noise.model->has_constant_variance()) return;

  const Vector ratios = noise.compute_ratios(columns, out.model_part + out.smooth_part);
  // The factor on the variance of the mean.
  Vector factors = ratios.array() + kIntervalOptions.bias_fraction * (1 - ratios.array()).max(0.0);
  if (noise.sandwich.size() > 0) {
    const Matrix basis = compute_model_basis(columns);
    const auto compute_form = [&](const Matrix& matrix) -> Vector {
      return multiply_matrices(basis, matrix).cwiseProduct(basis).rowwise().sum().array() + 1e-300;
    };
    factors = compute_form(noise.sandwich).cwiseQuotient(compute_form(noise.plain_sandwich));
  }
  if (!noise.model->has_constant_variance()) {
    // A changing spread looks like heavy tails to the effective scale, which would count it twice.
    const double effective_variance = square(get_error_estimates().effective_scale);
    factors *= std::min(kIntervalOptions.max_inefficiency * variance / effective_variance, 1.0);
  }
  for (Index i = 0; i < columns.rows(); ++i) {
    auto row = out.variances.row(i);
    row[Prediction::kSampling] *= factors[i];
    row[Prediction::kError] *= ratios[i];
    const double error = row[Prediction::kNoise] *= tail_factor * ratios[i];
    if (tuning().mixing == 0) {
      row[Prediction::kTotal] *= factors[i];
      continue;
    }
    // The factors describe the error of predicting a row among the others, the mean's included.
    // They do not scale the variance that is added away from the rows.
    const double typical = std::min(row[Prediction::kTotal], noise.typical_variance);
    const double combined = tail_factor * ratios[i] * typical + error;
    const double mean = std::min(factors[i] * typical, combined - error / 2);
    row[Prediction::kTotal] =
        (row[Prediction::kTotal] - typical) * std::max(factors[i], 1.0) + mean;
    row[Prediction::kNoise] = combined - mean;
  }
}

Prediction StoredFit::predict_intervals(const MatrixView& columns, double level) const {
  Prediction out = predict(columns, true);
  add_noise(columns, level, out);
  const Flags estimable = find_estimable(columns);
  for (Index i = 0; i < columns.rows(); ++i) {
    if (estimable[i]) continue;
    out.supported[i] = false;
    out.variances.row(i).head(Prediction::kTotal + 1).setConstant(kInfinity);
  }
  get_support_region().intersect(columns, out.supported);
  return out;
}

}  // namespace modelrobust
