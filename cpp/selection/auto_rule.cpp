// The automatic rule, which docs/automatic.md writes out.
#include "selection/auto_rule.hpp"

#include <cmath>

#include "selection/auto_sample.hpp"
#include "selection/auto_search.hpp"
#include "support/parallel.hpp"

namespace modelrobust {
namespace {

constexpr struct {
  double tuning_penalty = 10;               // deviance, for bandwidths that were optimised
  double min_round_gain = 10;               // deviance, for another round of refinement
  double base_threshold = -1;               // deviance gain for probability 1/2, at 50 rows
  double threshold_growth = 2.5;            // for each factor e in rows, from 50 to 370
  double small_sample_growth = 0.8;         // for each factor e below 50 rows
  double log_odds_slope = 0.7;              // for each unit of deviance
  double min_inclusion_probability = 0.15;  // below which the mixing is 0
  Index small_sample_rows = 40;             // with fewer, the probability stays near its prior, so
  double small_sample_threshold = 2;        // a smooth also needs this deviance gain
  double cp_penalty_factor = 1.5;           // on Mallows' Cp, for HATLINK's mixing
  int max_rounds = 4;                       // of refinement
} kRuleOptions;

// The bandwidth at which a kernel smooths about as much as the Gaussian does at 1.
double get_bandwidth_factor(Kernel kernel) {
  if (kernel == Kernel::kGaussian) return 1;
  return kernel == Kernel::kUniform ? 1.4 : 2;
}

// More passes sharpen the filter. Large data need that least, and pay most for it. The uniform
// and Epanechnikov kernels reverse some waves, which passes would amplify.
std::vector<int> get_pass_candidates(const Problem& problem) {
  const Spec& spec = problem.spec;
  if (spec.passes || spec.has_fixed_bandwidth()) return {spec.passes.value_or(1)};
  if (spec.kernel == Kernel::kUniform || spec.kernel == Kernel::kEpanechnikov) return {2};
  if (problem.training.size() > 8000) return {4};
  if (problem.training.size() > 2000 || spec.kernel != Kernel::kGaussian) return {4, 8};
  return {4, 8, 16};
}

// Even in the logarithm of mixing / (1 - mixing), the ratio of signal to noise, with a thin tail.
// A smooth that is taken whole gets the upper part.
MixingPrior make_mixing_prior(const Problem& problem) {
  const double given = problem.spec.smooths_residuals() ? problem.spec.mixing.value_or(kNaN) : 1;
  if (given < 0.97) return {Vector::Constant(1, given), Vector::Ones(1)};
  Eigen::Array<double, 16, 1> odds;
  odds << 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, 128, 256, 1e3, 1e4, 1e5, 1e7, 1e10;
  const auto kept = odds.tail(std::isnan(given) ? 16 : 9);
  Vector fractions = Vector::Ones(kept.size());
  fractions.tail(4).setConstant(0.1);
  return {kept / (1 + kept), fractions / fractions.sum()};
}

LocalSmootherOptions make_search_options(const Problem& problem, const Vector& bandwidth) {
  LocalSmootherOptions options =
      problem.spec.make_smoother_options(bandwidth, problem.training.size(), 1);
  options.relax_for_search();
  options.is_reused = true;
  return options;
}

// The given bandwidth in the Gaussian kernel's terms, 1 with a span, or else empty.
Vector get_fixed_bandwidth(const Problem& problem, const Tuning& tuning) {
  if (!problem.spec.has_fixed_bandwidth()) return {};
  return problem.make_smoother_options(tuning).bandwidth /
         get_bandwidth_factor(problem.spec.kernel);
}

class AutomaticRule {
 public:
  AutomaticRule(const Problem& problem, const Tuning& tuning)
      : problem_(problem),
        spec_(problem.spec),
        tuning_(tuning),
        data_(SmoothData::of(problem)),
        sample_(problem, data_, get_fixed_bandwidth(problem, tuning),
                spec_.is_robust() ? compute_initial_weights(
                                        data_, problem.make_smoother_options(tuning).bandwidth)
                                  : Vector()),
        likelihood_(make_search_options(problem, tuning.bandwidth), problem.training.size(),
                    get_pass_candidates(problem), make_mixing_prior(problem)),
        search_(likelihood_, spec_.shared_bandwidth, get_bandwidth_factor(spec_.kernel)) {}

  Tuning select_tuning() {
    if (spec_.has_free_mixing()) tuning_.mixing = 0;
    if (is_model_exact()) return tuning_;
    likelihood_.set_rows(sample_.rows());
    const Evidence evidence =
        spec_.has_fixed_bandwidth()
            ? likelihood_.at(problem_.make_smoother_options(tuning_).bandwidth)
            : select_bandwidth();
    if (!std::isfinite(evidence.deviance)) return tuning_;

    tuning_.passes = evidence.passes;
    if (spec_.has_free_mixing()) {
      const double mixing =
          spec_.hatlink ? select_hatlink_mixing(evidence) : shrink_mixing(evidence);
      tuning_.mixing = mixing > 0.999 ? 1 : mixing;
    }
    if (tuning_.mixing == 0) tuning_.passes = spec_.passes.value_or(1);
    return tuning_;
  }

 private:
  // True if the weighted residual sum of squares is below the rounding threshold.
  bool is_model_exact() const {
    const auto squares = (data_.residuals.array() - data_.centre).square();
    return (spec_.has_free_mixing() || !spec_.hatlink) &&
           parallel_sum(sample_.weights().array() * squares) <=
               double(data_.point_set.size()) * square(4 * data_.rounding);
  }

  // From 0, if the model alone explains the data, to 1.
  double compute_inclusion_probability(double deviance) const {
    const double size = std::log(double(data_.point_set.size()) / 50);
    const double growth = size > 0 ? kRuleOptions.threshold_growth * std::min(size, 2.0)
                                   : -kRuleOptions.small_sample_growth * size;
    const double against =
        kRuleOptions.log_odds_slope * (deviance + kRuleOptions.base_threshold + growth);
    return 1 / (1 + std::exp(std::min(against, 50.0)));
  }

  double shrink_mixing(const Evidence& evidence) const {
    if (evidence.dof < 0.01) return 0;  // the model has as many terms as the design has points
    if (data_.point_set.size() < kRuleOptions.small_sample_rows &&
        evidence.deviance > -kRuleOptions.small_sample_threshold) {
      return 0;
    }
    const double excess = std::max(
        compute_inclusion_probability(evidence.deviance) - kRuleOptions.min_inclusion_probability,
        0.0);
    return evidence.mixing * excess / (1 - kRuleOptions.min_inclusion_probability);
  }

  // HATLINK's mixing minimises Mallows' Cp, with a higher penalty for each degree of freedom.
  double select_hatlink_mixing(const Evidence& evidence) const {
    const auto smoother =
        make_local_smoother(data_.point_set, make_search_options(problem_, tuning_.bandwidth));
    smoother->set_weights(sample_.weights());
    Vector gap = make_vector(data_.point_set.size());
    smoother->apply(compute_multipass_input(*smoother, data_.target, evidence.passes), gap);
    assign(gap, gap - (data_.target - data_.residuals));
    const double more_dof = evidence.dof + double(likelihood_.rows().basis.cols() - data_.rank);
    const auto weighted = sample_.weights().cwiseProduct(gap);
    const double gain = parallel_sum(weighted.cwiseProduct(data_.residuals)) -
                        kRuleOptions.cp_penalty_factor * evidence.noise * std::max(more_dof, 1.0);
    return gain > 0 ? std::min(gain / parallel_sum(weighted.cwiseProduct(gap)), 1.0) : 0;
  }

  void reload_rows() {
    likelihood_.set_rows(sample_.rows());
    search_.update_rows();
  }

  // The evidence's deviance allows for the search.
  Evidence select_bandwidth() {
    double coarse_deviance = kInfinity;
    bool promising = false;
    for (bool first = true; first || sample_.grow(); first = false) {
      const ProgressScope progress(0.3);
      if (!first) reload_rows();
      if (!promising && sample_.is_search_cheap({})) {
        coarse_deviance = search_coarsely();
      } else if (!promising && sample_.is_sample_fraction_small()) {
        coarse_deviance = std::min(coarse_deviance, search_.search_subsets());
      }
      promising = !spec_.has_free_mixing() || spec_.hatlink ||
                  compute_inclusion_probability(
                      std::min(coarse_deviance, search_.cost() + kRuleOptions.tuning_penalty)) >
                      0.7 * kRuleOptions.min_inclusion_probability;
      if (promising) refine();
    }

    Evidence evidence = search_.evidence();
    const double refined = search_.cost() + kRuleOptions.tuning_penalty;
    evidence.deviance = std::min(coarse_deviance, 0.5 * (coarse_deviance + refined));
    // From the sample to all rows, at the rate that suits a filter of this order.
    tuning_.bandwidth = get_bandwidth_factor(spec_.kernel) * search_.bandwidth() *
                        std::pow(sample_.get_fraction(), 1.0 / (2 * evidence.passes + 4));
    tuning_.at_bound = search_.is_at_lower_bound();
    return evidence;
  }

  double search_coarsely() {
    double deviance = search_.search_coarsely();
    while (sample_.refine_for_noise(likelihood_.rows(), search_.evidence().noise)) {
      likelihood_.set_rows(sample_.rows());
      deviance = search_.search_coarsely();
    }
    return deviance;
  }

  void refine() {
    for (int round = 0; round < kRuleOptions.max_rounds; ++round) {
      const ProgressScope progress(0.5);
      while (sample_.refine_for_bandwidth(likelihood_.rows(), search_.bandwidth())) {
        reload_rows();
        search_.search_common_scale();
      }
      const bool small =
          sample_.is_search_cheap(search_.bandwidth()) || sample_.is_sample_fraction_small();
      if (small) update_weights();
      const double before = search_.cost();
      if (small) search_.search_each_axis();
      search_.search_common_scale();
      if (!small || !(before - search_.cost() > kRuleOptions.min_round_gain)) break;
    }
  }

  // Over merged rows that costs more than the search, and matters only if the signal hid outliers.
  void update_weights() {
    if (!spec_.is_robust() || !std::isfinite(search_.cost())) return;
    const SearchRows& rows = likelihood_.rows();
    const Evidence& evidence = search_.evidence();
    const double signal = (1 - evidence.unexplained) * rows.weights.dot(rows.values.cwiseAbs2());
    if (signal < rows.within_squares) return;
    sample_.update_weights(
        make_search_options(problem_, get_bandwidth_factor(spec_.kernel) * search_.bandwidth()),
        evidence.passes, spec_.smooths_residuals() ? evidence.mixing : 1);
    reload_rows();
  }

  const Problem& problem_;
  const Spec& spec_;
  Tuning tuning_;
  SmoothData data_;
  SearchSample sample_;
  Likelihood likelihood_;
  BandwidthSearch search_;
};

}  // namespace

Tuning select_automatically(const Problem& problem, const Tuning& tuning) {
  return AutomaticRule(problem, tuning).select_tuning();
}

Vector compute_automatic_scores(const Problem& problem, const Tuning& tuning,
                                const VectorView& mixings, const VectorView& robust_weights) {
  const SmoothData data = SmoothData::of(problem);
  const Vector bandwidth = problem.make_smoother_options(tuning).bandwidth;
  SearchSample sample(problem, data, bandwidth / get_bandwidth_factor(problem.spec.kernel),
                      robust_weights);
  // A mixing of 1 stands for a ratio of signal to noise of 1000.
  const MixingPrior each{mixings.cwiseMin(0.999), Vector::Ones(mixings.size())};
  Likelihood likelihood(make_search_options(problem, bandwidth), data.point_set.size(),
                        {tuning.passes}, each);
  likelihood.set_rows(sample.rows());
  return likelihood.compute_deviances(bandwidth);
}

}  // namespace modelrobust
