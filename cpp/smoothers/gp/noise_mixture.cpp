#include "smoothers/gp/noise_mixture.hpp"

#include <cmath>

#include "smoothers/gp/options.hpp"
#include "support/parallel.hpp"
#include "support/subsample.hpp"

namespace modelrobust::gp {
namespace {

using Proportions = Eigen::Array<double, 1, NoiseMixture::kComponentCount>;

// The Dirichlet prior, as counts of rows.
Proportions get_prior_counts() {
  const double t = kOutlierOptions.tail_count;
  return {kOutlierOptions.clean_count, t, t * 0.5, t * 0.2, t * 0.1};
}

}  // namespace

NoiseMixture::NoiseMixture() : proportions_(get_prior_counts() / get_prior_counts().sum()) {}

NoiseMixture::Table NoiseMixture::compute_precisions(const PredictionErrors& errors) {
  Table precisions(errors.squares.size(), kComponentCount);
  double ratio = 1;
  for (int k = 0; k < kComponentCount; ++k, ratio *= kOutlierOptions.variance_ratio) {
    precisions.col(k) = errors.model_variances + ratio * errors.noise_variances;
  }
  // The widest component stretches to any error.
  precisions.col(kComponentCount - 1) = precisions.col(kComponentCount - 1).max(errors.squares);
  return precisions.inverse();
}

NoiseMixture::Table NoiseMixture::compute_densities(const PredictionErrors& errors,
                                                    const Table& precisions) const {
  Table densities(precisions.rows(), kComponentCount);
  for (int k = 0; k < kComponentCount; ++k) {
    const auto exponent = errors.squares * precisions.col(k) * (-0.5 / variance_factor_);
    densities.col(k) = proportions_[k] * precisions.col(k).sqrt() * exponent.max(-400.0).exp();
  }
  return densities;
}

void NoiseMixture::fit(const PredictionErrors& errors) {
  constexpr int kMaxSteps = 8;
  // The rows of a site are sorted, so a fixed stride could miss the extremes of every site.
  constexpr Index kMaxErrors = 20000;
  if (const Index ratio = ceil_div(errors.squares.size(), kMaxErrors); ratio > 1) {
    const Indices rows = select_subsample(errors.squares.size(), ratio);
    fit({errors.squares(rows), errors.model_variances(rows), errors.noise_variances(rows)});
    return;
  }
  const Table precisions = compute_precisions(errors);
  const auto count = double(errors.squares.size());
  variance_factor_ = 1;
  for (int step = 0; step < kMaxSteps; ++step) {
    Table posterior = compute_densities(errors, precisions);
    posterior.colwise() /= posterior.rowwise().sum().eval();
    proportions_ = posterior.colwise().sum() + get_prior_counts();
    proportions_ /= proportions_.sum();
    // The prior keeps the factor near 1 when there are few errors.
    const double prior_count = 4;
    const double factor =
        (sum_reproducibly((posterior * precisions).rowwise().sum() * errors.squares) +
         prior_count) /
        (count + prior_count);
    const double change = factor / variance_factor_ - 1;
    variance_factor_ = std::max(factor, 0.1);
    if (step > 1 && std::abs(change) < 0.005) break;
  }
}

double NoiseMixture::compute_weights(const PredictionErrors& errors, VectorRef weights) const {
  const Table precisions = compute_precisions(errors);
  const Table densities = compute_densities(errors, precisions);
  const Eigen::ArrayXd density = densities.rowwise().sum();
  const Eigen::ArrayXd variance = density / (densities * precisions).rowwise().sum();
  const Eigen::ArrayXd earlier =
      errors.model_variances + errors.noise_variances / weights.array().max(kMinWeight);
  weights =
      errors.noise_variances / (variance - errors.model_variances).max(errors.noise_variances);
  return sum_reproducibly((density * (earlier / variance_factor_).sqrt()).log() +
                          0.5 * errors.squares / earlier);
}

}  // namespace modelrobust::gp
