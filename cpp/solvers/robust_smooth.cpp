#include "solvers/robust_smooth.hpp"

#include <cmath>

#include "numerics/anderson.hpp"
#include "solvers/irls.hpp"
#include "solvers/robust_weights.hpp"
#include "support/order_statistics.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr struct {
  double tolerance = 1e-4;          // on the largest change, relative to the residuals' spread
  double scale_tolerance = 0.05;    // on the scale's relative change; it is then fixed
  double initial_inflation = 1.15;  // of the residuals, for the initial weights
  double max_leverage = 0.99;       // of a row, when its residual is standardised
  double leverage_exponent = 0.45;  // the odds of a row's leverage grow as passes^this
  double min_step_size = 0.05;      // of a damped step
  int max_scale_steps = 12;         // after which the scale is fixed
  int undamped_steps = 10;          // after the scale is fixed
} kRobustOptions;

void compute_model_residual_weights(const SmoothData& data, RobustWeights& rule, Vector& sizes,
                                    VectorRef weights) {
  assign(sizes, data.weights.array().sqrt() * (data.residuals.array() - data.centre).abs());
  rule.estimate_scales(sizes, std::max<Index>(data.rank - 1, 0), data.rounding);
  assign(sizes, kRobustOptions.initial_inflation * sizes);
  rule.compute_weights(sizes, weights);
}

// Solves weights = proposed(weights): by Anderson acceleration at first, then by damped steps. The
// step size of a row whose step changes sign shrinks.
class WeightUpdater {
 public:
  // Call when the map has changed.
  void reset() { accelerator_.reset(); }

  // Overwrites `proposed`.
  void update(Vector& weights, Vector& proposed) {
    const bool damped = accelerator_.get_count() >= kRobustOptions.undamped_steps;
    if (damped) damp(weights, proposed);
    accelerator_.record(proposed - weights, proposed);
    if (damped || accelerator_.get_count() == 1) return weights.swap(proposed);
    const Eigen::Vector2d coefficients = accelerator_.solve_coefficients().cwiseMax(-1).cwiseMin(1);
    const auto next = proposed - accelerator_.get_correction(coefficients);
    // A rejected row stays at exactly 0.
    assign(weights, next.cwiseMax(0.0).cwiseMin(1.0).cwiseMin(2 * proposed));
  }

 private:
  void damp(const Vector& weights, Vector& proposed) {
    if (step_sizes_.size() == 0) step_sizes_ = Vector::Ones(weights.size());
    const auto step = (proposed - weights).array();
    const auto sizes = (step * accelerator_.get_last_step().array() < 0)
                           .select(0.5 * step_sizes_.array(), 1.2 * step_sizes_.array());
    assign(step_sizes_, sizes.max(kRobustOptions.min_step_size).min(1.0));
    assign(proposed, (weights.array() + step_sizes_.array() * step).max(0.0).min(1.0));
  }

  AndersonAccelerator accelerator_{1};
  Vector step_sizes_;
};

class RobustSmooth {
 public:
  RobustSmooth(const SmoothData& data, const LocalSmootherOptions& options, int passes,
               double mixing)
      : data_(data),
        smoother_(make_local_smoother(data.point_set, options)),
        passes_(passes),
        mixing_(mixing),
        weight_rule_(data.loss, data.point_set.points(), options.bandwidth) {
    for (Vector* each : {&fit_.robust_weights, &fit_.values, &products_, &scratch_, &proposed_}) {
      *each = make_vector(data.target.size());
    }
    compute_model_residual_weights(data, weight_rule_, scratch_, fit_.robust_weights);
    compute_smooth(fit_.values);
    const auto squares = (data.residuals.array() - data.centre).square();
    const double spread =
        std::sqrt(parallel_sum(products_.array() * squares) / parallel_sum(products_));
    change_tolerance_ = std::max(kRobustOptions.tolerance * spread, data.rounding);
  }

  void update_weights() {
    standardise(scratch_);
    if (!is_scale_fixed_) {
      const double before = weight_rule_.scale();
      weight_rule_.estimate_scales(scratch_, 0, change_tolerance_);
      if (weight_rule_.has_clusters()) weight_rule_.set_min_scales(estimate_bias());
      is_scale_fixed_ =
          std::abs(weight_rule_.scale() / before - 1) < kRobustOptions.scale_tolerance ||
          ++scale_steps_ >= kRobustOptions.max_scale_steps;
      updater_.reset();
    }
    weight_rule_.compute_weights(scratch_, proposed_);
    updater_.update(fit_.robust_weights, proposed_);
  }

  bool refit() {
    compute_smooth(scratch_);
    fit_.values.swap(scratch_);
    return parallel_max((fit_.values - scratch_).array().abs()) <= change_tolerance_;
  }

  SmoothFit finish(bool converged) && {
    fit_.scale = weight_rule_.scale();
    fit_.converged = converged;
    fit_.grid = smoother_->pack_grid();
    return std::move(fit_);
  }

 private:
  void compute_smooth(Vector& values) {
    const ProgressScope progress(0.2);
    assign(products_, data_.weights.cwiseProduct(fit_.robust_weights));
    smoother_->set_weights(products_);
    fit_.input = compute_multipass_input(*smoother_, data_.target, passes_);
    smoother_->apply(fit_.input, values);
  }

  // Where the noise is small, high curvature leaves residuals that are bias and not outliers. One
  // more pass over the smooth shows where it bends; its own passes remove most of that bias.
  Vector estimate_bias() {
    Vector curvature = make_vector(fit_.values.size());
    smoother_->apply(fit_.values, curvature);
    assign(curvature, (fit_.values - curvature).cwiseAbs());
    smoother_->apply(curvature, proposed_);
    assign(curvature,
           curvature.array().max(proposed_.array()) * (data_.weights.array() / passes_).sqrt());
    return curvature;
  }

  // Each row's error when it is left out, r / (1 - h), over that error's spread, 1 / sqrt(1 - h1).
  // h is its leverage and h1 what that would be at full weight, so that the result hardly depends
  // on the row's own robust weight. With o the odds of h1, and v that weight, it is
  // r (1 + v o) / sqrt(1 + o).
  void standardise(Vector& sizes) {
    const double gain = std::pow(passes_, kRobustOptions.leverage_exponent);
    const auto robust = fit_.robust_weights.array();
    const auto unit = (smoother_->get_unit_leverages().array() * data_.weights.array()).max(0.0);
    const auto one_pass = (unit * robust).min(1.0);
    const auto rest = 1 + ((1 - mixing_) * gain - 1) * one_pass;
    assign(sizes, (mixing_ * gain * unit / rest.max(1e-12))
                      .min(kRobustOptions.max_leverage / (1 - kRobustOptions.max_leverage)));
    const auto odds = sizes.array();
    const auto residuals = (1 - mixing_) * data_.residuals + mixing_ * (data_.target - fit_.values);
    assign(sizes, residuals.array().abs() * (1 + robust * odds) *
                      (data_.weights.array() / (1 + odds)).sqrt());
  }

  const SmoothData& data_;
  std::unique_ptr<LocalSmoother> smoother_;
  int passes_;
  double mixing_;
  RobustWeights weight_rule_;
  WeightUpdater updater_;
  SmoothFit fit_;
  Vector products_;  // of the user's and the robust weights
  Vector scratch_;
  Vector proposed_;
  double change_tolerance_ = 0;
  int scale_steps_ = 0;
  bool is_scale_fixed_ = false;
};

}  // namespace

SmoothData SmoothData::of(const Problem& problem) {
  const bool modelled = problem.spec.has_model();
  const double centre = modelled || !problem.spec.is_robust() ? 0 : compute_median(problem.y);
  const double rounding = modelled ? problem.model.rounding : 1e-14 * std::abs(centre);
  return {.point_set = problem.training.point_set(),
          .weights = problem.training.weights(),
          .target = problem.get_smoothing_target(),
          .residuals = modelled ? VectorView(problem.model.residuals) : problem.y,
          .centre = centre,
          .rank = problem.model.rank,
          .rounding = std::max(rounding, 1e-150),
          .loss = problem.spec.regression.loss};
}

Vector compute_initial_weights(const SmoothData& data, const Vector& bandwidth) {
  RobustWeights rule(data.loss, data.point_set.points(), bandwidth);
  Vector sizes = make_vector(data.target.size());
  Vector weights = make_vector(sizes.size());
  compute_model_residual_weights(data, rule, sizes, weights);
  return weights;
}

SmoothFit fit_robust_smooth(const SmoothData& data, const LocalSmootherOptions& options, int passes,
                            double mixing, int max_steps) {
  RobustSmooth iteration(data, options, passes, mixing);
  const bool converged = run_irls(iteration, max_steps);
  return std::move(iteration).finish(converged);
}

}  // namespace modelrobust
