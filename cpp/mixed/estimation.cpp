#include "mixed/estimation.hpp"

#include <cmath>

#include "mixed/autocorrelation_tests.hpp"
#include "mixed/outliers.hpp"
#include "support/parallel.hpp"

namespace modelrobust::mixed {
namespace {

constexpr struct {
  double min_smooth_probability = 0.8;
  // Correlated errors can imitate a smooth, so evidence for one is never strong, and leaving out
  // a true one costs far more than adding a false one.
  double min_correlated_smooth_probability = 0.5;
  double min_autocorrelation_gain = 2;  // in log likelihood
  // A strong correlation competes with a smooth that imitates it, so its gain is small. In a short
  // series the converse is as likely.
  double min_strong_gain = 1;
  double min_strong_phi = 0.4;
  Index min_strong_rows = 64;
  // In robust scales of the model's residuals. The second keeps all errors within double precision.
  double initial_clip_limit = 10;
  double clip_limit = 1e8;
  int max_rounds = 10;
  double tolerance = 0.02;  // of the change in the response between rounds, in standard deviations
} kEstimationOptions;

}  // namespace

Estimation::Estimation(const Design& design, const Regression& start, const Loss& loss,
                       bool is_correlated, bool requires_smooth)
    : design_(design), requires_smooth_(requires_smooth) {
  const double max_residual = parallel_max(start.residuals.array().abs());
  const bool is_exact = max_residual <= 4 * start.rounding;
  response_unit_ = is_exact ? 1 : start.scale > start.rounding ? start.scale : max_residual;
  const auto clip_response = [&](double limit) -> Vector {
    if (is_exact) return Vector::Zero(design.size());
    return (start.residuals / response_unit_).cwiseMax(-limit).cwiseMin(limit);
  };
  likelihood_.emplace(design, clip_response(kEstimationOptions.initial_clip_limit), Vector());
  if (const auto effect = find_unidentified_effect(*likelihood_)) {
    throw FitFailure(FitStatus::kUnidentifiedEffect, *effect);
  }
  if (loss.is_robust()) weights_.setOnes(design.size());
  plain_.parameters.structure = Vector::Zero(design.effect_count());
  if (is_exact) return;
  plain_.parameters.structure = make_initial_structure(design, is_correlated);
  estimate_parameters();

  const Vector observed = clip_response(kEstimationOptions.clip_limit);
  has_converged_ = !loss.is_robust();
  for (int round = 0; round < kEstimationOptions.max_rounds && !has_converged_; ++round) {
    const Posterior posterior(*likelihood_,
                              design.basis.size() > 0 ? smooth_.parameters : plain_.parameters);
    CleanResponse clean = reject_outliers(posterior, observed, loss);
    const double change = parallel_sum(
        (clean.y - likelihood_->y()).cwiseAbs2().cwiseProduct(design.training.weights()));
    has_converged_ = change <= square(kEstimationOptions.tolerance) * double(design.size()) *
                                   posterior.error_variance();
    weights_ = clean.weights;
    if (change == 0) break;
    likelihood_.emplace(design, std::move(clean.y), weights_);
    estimate_parameters();
  }
}

void Estimation::estimate_parameters() {
  plain_ = estimate_structure(*likelihood_, plain_.parameters.structure);
  if (design_.basis.size() == 0) return;
  smooth_ = estimate_with_smooth(
      *likelihood_, smooth_.parameters.smooth.size() > 0 ? smooth_.parameters : plain_.parameters);
}

double Estimation::compute_smooth_probability() const {
  if (smooth_.parameters.smooth.size() == 0) return 0;
  return requires_smooth_
             ? 1
             : 1 / (1 + std::exp(smooth_.value + smooth_.occam_penalty - plain_.value));
}

const Optimum& Estimation::get_optimum() const {
  const double threshold = design_.is_correlated(plain_.parameters.structure)
                               ? kEstimationOptions.min_correlated_smooth_probability
                               : kEstimationOptions.min_smooth_probability;
  return compute_smooth_probability() >= threshold ? smooth_ : plain_;
}

bool Estimation::confirms_autocorrelation() {
  const Parameters& parameters = get_parameters();
  if (!(design_.get_phi(parameters.structure) > 0)) return false;
  Optimum independent = estimate_structure(*likelihood_, make_initial_structure(design_, false));
  if (design_.basis.size() > 0) {
    independent.value = std::min(independent.value,
                                 estimate_with_smooth(*likelihood_, independent.parameters).value);
  }
  const Optimum& best = smooth_.value < plain_.value ? smooth_ : plain_;
  const double gain =
      independent.value - best.value + likelihood_->compute_phi_penalty(best.parameters.structure);
  const bool is_strong =
      design_.size() >= kEstimationOptions.min_strong_rows &&
      design_.get_phi(best.parameters.structure) > kEstimationOptions.min_strong_phi;
  if (gain < (is_strong ? kEstimationOptions.min_strong_gain
                        : kEstimationOptions.min_autocorrelation_gain)) {
    return false;
  }
  const Posterior posterior(*likelihood_, parameters);
  const Vector& y = likelihood_->y();
  return are_innovations_white(
      design_.series, posterior.whitening().apply(y - posterior.compute_fitted(posterior.fit(y))));
}

}  // namespace modelrobust::mixed
