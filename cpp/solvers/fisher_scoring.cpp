#include "solvers/fisher_scoring.hpp"

#include <algorithm>
#include <cmath>

#include "losses/huber_moments.hpp"
#include "losses/scale.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr struct {
  double max_move = 2.5;  // of a row's eta in one step
  // A row's weight falls from 1 to 0 as its deviance residual grows from this by the width.
  double gross_residual = 3.3;
  double gross_width = 1.4;
  double min_weight = 1e-8;
  double max_working_residual = 1e8;    // an event where the fit allows none counts for no more
  double overdispersion_quantile = 2;   // normal, so the test's level is 2.3%
  double min_dispersion = 1e-24;        // of a Gamma fit
  double min_smooth_dispersion = 1e-8;  // or a smooth's own errors would look gross
  double min_residual_df = 0.5;
  int undamped_steps = 8;  // later, shorter steps break a cycle
  double min_step_length = 0.1;
  double rounding = 1e-12;  // of eta
  double diverging_move = 0.3;
  double max_diverging_gain = 1e-4;  // in deviance
} kScoringOptions;

constexpr Index kBlockRows = 512;

}  // namespace

// Rows [begin, begin + count) at the current eta.
struct FisherScoring::Block {
  Eigen::ArrayXd means;
  Eigen::ArrayXd errors;       // (y - mean) / link slope
  Eigen::ArrayXd information;  // W0 of one observation
};

FisherScoring::FisherScoring(const Options& options, const VectorView& y, const VectorView& weights)
    : options_(options),
      y_(y),
      weights_(weights),
      is_binary_(options.family == Family::kBinomial && is_binary(y)),
      estimates_dispersion_(!options.dispersion && !is_binary_),
      dispersion_(options.dispersion.value_or(1)),
      predictor_(evaluate_vector(y)),
      fitted_(make_vector(y.size())),
      working_response_(make_vector(y.size())),
      working_weights_(make_vector(y.size())),
      robust_weights_(make_vector(is_robust() ? y.size() : 0)) {
  const auto w = weights.array();
  if (family() == Family::kBinomial) assign(predictor_, (w * y.array() + 0.5) / (w + 1));
  if (family() == Family::kPoisson) {
    const double mean_count = parallel_sum(w * y.array()) / double(y.size());
    assign(predictor_, y.array() + (mean_count > 0 ? std::min(mean_count, 0.5) : 0.5) / w);
  }
  apply_link(family(), predictor_);
}

void FisherScoring::set_predictor(Vector predictor) {
  const double limit = get_link_limit(family());
  predictor_ = std::move(predictor);
  assign(predictor_, predictor_.array().max(-limit).min(limit));
  has_dispersion_ = is_diverging_ = false;
}

FisherScoring::Block FisherScoring::compute_block(Index begin, Index count) const {
  Vector means = predictor_.segment(begin, count);
  apply_inverse_link(family(), means);
  Block block{means, {}, compute_link_slopes(family(), means)};
  block.errors = (y_.segment(begin, count).array() - block.means) / block.information;
  if (family() == Family::kGamma) block.information.setOnes();
  if (!is_binary_) block.information *= weights_.segment(begin, count).array();
  return block;
}

double FisherScoring::compute_taper(Index row, double mean, double residual) const {
  // A deviance residual of counts is at most sqrt(2) times Pearson's.
  if (2 * square(residual) < square(kScoringOptions.gross_residual)) return 1;
  const double y = y_[row], weight = is_binary_ ? 1 : weights_[row];
  const double size = std::sqrt(weight * compute_unit_deviance(family(), y, mean) / dispersion_);
  const double events = weight * (family() == Family::kBinomial && y < mean ? 1 - y : y);
  // Rare events are single, and would all look gross.
  const bool is_single = family() != Family::kGamma && events > 0 && events < 1.5;
  const double excess =
      (size - kScoringOptions.gross_residual) / kScoringOptions.gross_width - double(is_single);
  return std::max(square(1 - square(std::clamp(excess, 0.0, 1.0))), kScoringOptions.min_weight);
}

// Var r^2 is about 2 + 1 / W0 for counts, which gives the precisions.
FisherScoring::Dispersion FisherScoring::measure_dispersion() const {
  const auto sum_rows = [&](Index begin, Index count) {
    const Block block = compute_block(begin, count);
    const Eigen::ArrayXd squares = block.information * block.errors.square();
    Eigen::ArrayXd tapers = Eigen::ArrayXd::Ones(count);
    for (Index i = 0; is_robust() && i < count; ++i)
      tapers[i] = compute_taper(begin + i, block.means[i], std::sqrt(squares[i] / dispersion_));
    tapers = (tapers > kScoringOptions.min_weight).select(tapers, 0);
    Eigen::ArrayXd precisions = tapers;
    if (family() != Family::kGamma) precisions *= block.information / (block.information + 0.5);
    return Eigen::Array4d(sum_reproducibly(tapers * squares), sum_reproducibly(tapers),
                          sum_reproducibly(precisions * squares), sum_reproducibly(precisions));
  };
  const Eigen::Array4d sums = sum_chunks(y_.size(), sum_rows, 10);
  const double residual_df = double(y_.size()) - edf_, fraction = residual_df / double(y_.size());
  if (residual_df < kScoringOptions.min_residual_df || !(sums[3] > 0)) return {dispersion_, 0, 1};
  const double statistic = sums[2] / sums[3] / fraction;
  return {options_.has_smooth ? statistic : sums[0] / sums[1] / fraction, statistic,
          sums[3] * fraction};
}

double FisherScoring::get_min_dispersion() const {
  if (family() != Family::kGamma) return 1;
  return options_.has_smooth ? kScoringOptions.min_smooth_dispersion
                             : kScoringOptions.min_dispersion;
}

double FisherScoring::estimate_median_dispersion() const {
  Vector sizes = make_vector(y_.size());
  for_each_chunk(y_.size(), [&](Index begin, Index count) {
    const Block block = compute_block(begin, count);
    sizes.segment(begin, count) = block.information.sqrt() * block.errors.abs();
  });
  return square(estimate_median_scale(sizes, std::max<Index>(Index(edf_) - 1, 0)));
}

void FisherScoring::update(Form form) {
  if (estimates_dispersion_) {
    if (is_robust() && !has_dispersion_)
      dispersion_ = std::max(estimate_median_dispersion(), get_min_dispersion());
    dispersion_ = std::max(measure_dispersion().estimate, get_min_dispersion());
    has_dispersion_ = true;
  }
  const double constant = options_.huber_constant;
  const HuberExpectation expectation(family(), constant, dispersion_, is_robust() ? y_.size() : 0);
  const auto update_rows = [&](Index begin, Index count) {
    auto [means, errors, information] = compute_block(begin, count);
    if (is_robust()) {
      const Eigen::ArrayXd ratios = (information / dispersion_).sqrt();
      HuberMoments moments{};
      for (Index i = 0; i < count; ++i) {
        const Index row = begin + i;
        if (family() == Family::kBinomial) {
          moments = expectation.evaluate_binomial(is_binary_ ? 1 : weights_[row], means[i]);
        } else if (i == 0 || ratios[i] != ratios[i - 1]) {
          moments = expectation.evaluate(ratios[i]);
        }
        const double residual = errors[i] * ratios[i];
        const double weight = constant / std::max(std::abs(residual), constant);
        const double taper = rejects_gross_errors_ ? compute_taper(row, means[i], residual) : 1;
        const double slope =
            form == Form::kLongStep ? std::min(moments.slope, weight) : moments.slope;
        const bool is_efficient = options_.has_smooth || form == Form::kUnbiased;
        robust_weights_[row] = weight * taper;
        errors[i] = (weight * residual - moments.mean) / (slope * ratios[i]);
        information[i] *= taper * slope * (is_efficient ? moments.slope / moments.variance : 1);
      }
    }
    const auto weights = weights_.segment(begin, count).array();
    if (is_binary_) information *= weights;
    if (pseudo_counts_.size() > 0) {
      const bool is_binomial = family() == Family::kBinomial;
      const auto pseudo = pseudo_counts_.segment(begin, count).array();
      errors = errors * information + pseudo * (0.5 - double(is_binomial) * means);
      if (is_binomial) information += pseudo * means * (1 - means);
      errors /= information;
    }
    const double limit = options_.has_smooth ? kScoringOptions.max_working_residual : 1e100;
    working_response_.segment(begin, count) =
        predictor_.segment(begin, count).array() + errors.max(-limit).min(limit);
    working_weights_.segment(begin, count) = information;
  };
  const auto update_chunk = [&](Index begin, Index count) {
    for (Index first = begin; first < begin + count; first += kBlockRows)
      update_rows(first, std::min(kBlockRows, begin + count - first));
  };
  for_each_chunk(y_.size(), update_chunk, is_robust() ? 30 : 5);
}

FisherScoring::Step FisherScoring::step(Form form, const Solver& solve) {
  const double earlier_dispersion = dispersion_, limit = get_link_limit(family());
  update(form);
  solve(fitted_);
  // The weighted squares of the change, the weights, the events, and the counts of rows that move
  // far: at an end of the range, and elsewhere.
  using Sums = Eigen::Array<double, 5, 1>;
  const double upper = family() == Family::kBinomial ? 1 : kInfinity;
  const Sums sums = sum_chunks(y_.size(), [&](Index begin, Index count) {
    auto predictor = predictor_.segment(begin, count).array();
    const Eigen::ArrayXd change =
        fitted_.segment(begin, count).array().max(-limit).min(limit) - predictor;
    predictor += step_length_ * change.max(-kScoringOptions.max_move).min(kScoringOptions.max_move);
    const auto weights = working_weights_.segment(begin, count).array();
    const auto y = y_.segment(begin, count).array();
    Sums part{sum_reproducibly(weights * change.square()), sum_reproducibly(weights),
              sum_reproducibly(weights_.segment(begin, count).array() * y), 0, 0};
    if (change.abs().maxCoeff() < kScoringOptions.diverging_move) return part;
    for (Index i = 0; i < count; ++i) {
      if (std::abs(change[i]) > kScoringOptions.diverging_move)
        ++part[(change[i] < 0 ? y[i] == 0 : y[i] == upper) ? 3 : 4];
    }
    return part;
  });
  const double max_gain =
      kScoringOptions.max_diverging_gain * (sums[2] > 0 ? std::min(sums[2], 1.0) : 1);
  // A Gamma fit that is exact has only rounding errors, whose dispersion means nothing.
  const double unit = std::max(dispersion_, 1e-10);
  return {std::max(std::sqrt(sums[0] / (unit * double(y_.size()))),
                   0.1 * std::abs(dispersion_ - earlier_dispersion) / unit),
          std::sqrt(sums[0] / sums[1]), sums[3] > 0 && sums[4] == 0, sums[0] < max_gain};
}

bool FisherScoring::converge(Form form, const Solver& solve, const StoppingRule& rule) {
  double earlier_rms = kInfinity;
  bool converged = false;
  for (int count = 1; count <= rule.max_steps && !converged; ++count) {
    const ProgressScope progress(0.25);
    const auto [rms, rms_predictor, moves_outwards, is_gain_small] = step(form, solve);
    if (count > kScoringOptions.undamped_steps && rms > 0.98 * earlier_rms)
      step_length_ = std::max(0.7 * step_length_, kScoringOptions.min_step_length);
    // Small weights make any change look small, so eta itself must have converged too.
    converged = (rms <= rule.tolerance && rms_predictor <= 10 * rule.tolerance) ||
                rms_predictor < kScoringOptions.rounding ||
                (rms < rule.noise_floor && rms > 0.7 * earlier_rms);
    if (rule.stops_if_diverging && moves_outwards) converged = is_diverging_ = is_gain_small;
    earlier_rms = rms;
  }
  step_length_ = 1;
  return converged;
}

bool FisherScoring::test_dispersion() {
  if (options_.dispersion || is_binary_ || family() == Family::kGamma) return false;
  const auto [estimate, statistic, df] = measure_dispersion();
  const double variance = 2 / (9 * std::max(df, 1.0));  // Wilson and Hilferty's approximation
  const bool was_overdispersed = estimates_dispersion_;
  estimates_dispersion_ = std::cbrt(statistic) - 1 + variance >
                          kScoringOptions.overdispersion_quantile * std::sqrt(variance);
  dispersion_ = estimates_dispersion_ ? std::max(estimate, 1.0) : 1;
  return estimates_dispersion_ != was_overdispersed;
}

double FisherScoring::reject_gross_errors() {
  rejects_gross_errors_ = true;
  const auto count_rejected = [&](Index begin, Index count) {
    const Block block = compute_block(begin, count);
    const Eigen::ArrayXd residuals = block.errors * (block.information / dispersion_).sqrt();
    double sum = 0;
    for (Index i = 0; i < count; ++i)
      sum += 1 - compute_taper(begin + i, block.means[i], residuals[i]);
    return sum;
  };
  return sum_chunks(y_.size(), count_rejected, 10) / double(y_.size());
}

}  // namespace modelrobust
