#include "selection/named_rule.hpp"

#include <algorithm>
#include <cmath>

#include "numerics/scalar_minimizer.hpp"
#include "selection/auto_rule.hpp"
#include "selection/criteria.hpp"
#include "solvers/robust_smooth.hpp"
#include "support/job.hpp"

namespace modelrobust {
namespace {

constexpr struct {
  double max_bandwidth = 10;  // in ranges of the variable
  double grid_ratio = 1.6;    // between successive bandwidths
  double min_gain = 4;        // on the n log scale, for a variable to get its own bandwidth
  // With more rows, narrow bandwidths cost minutes. The automatic rule, which merges rows, then
  // gives a start, and the search is local.
  Index max_scanned_rows = 10000;
} kCriterionOptions;

class CriterionSearch {
 public:
  CriterionSearch(const Problem& problem, Criterion criterion, const SmoothFit& pilot)
      : problem_(problem),
        criterion_(criterion),
        smoother_hat_(problem.spec, problem.training, Vector(), pilot.robust_weights, false),
        scale_(pilot.scale) {}

  // A fraction of the spacing of evenly spread rows, and no less than a search can afford.
  static double get_min_bandwidth(const Problem& problem) {
    const PointSet& point_set = problem.training.point_set();
    const double spacing =
        std::pow(double(point_set.size()), -1 / double(point_set.variable_count()));
    return std::max(spacing, 1e-4) * (problem.spec.kernel == Kernel::kGaussian ? 0.3 : 0.7);
  }

  static bool is_local(const Problem& problem) {
    return problem.training.size() > kCriterionOptions.max_scanned_rows;
  }

  void select_shared(Tuning& tuning) {
    const double low = std::log(get_min_bandwidth(problem_));
    const auto score_all = [&](double log_bandwidth) {
      tuning.bandwidth.setConstant(std::exp(log_bandwidth));
      return compute_score(tuning);
    };
    const double start = std::log(tuning.bandwidth[0]);
    if (is_local(problem_)) best_ = score_all(start);
    const Minimum found = minimize(score_all, start, low, 0.01);
    tuning.bandwidth.setConstant(std::exp(found.at));
    tuning.at_bound = found.at == low;
    best_ = found.value;
  }

  void select_per_variable(Tuning& tuning) {
    for (Index k = 0; k < tuning.bandwidth.size(); ++k) {
      const ProgressScope progress(1 / double(tuning.bandwidth.size() - k));
      Tuning trial = tuning;
      const auto score_one = [&](double log_bandwidth) {
        trial.bandwidth[k] = std::exp(log_bandwidth);
        return compute_score(trial);
      };
      const double start = std::log(tuning.bandwidth[k]);
      const Minimum found = minimize(score_one, start, std::log(tuning.bandwidth[k] / 4), 0.1);
      if (!(best_ - found.value > kCriterionOptions.min_gain)) continue;
      tuning.bandwidth[k] = std::exp(found.at);
      best_ = found.value;
    }
  }

 private:
  // Over log bandwidths. A local search needs f(start) in best_.
  Minimum minimize(const std::function<double(double)>& f, double start, double low,
                   double resolution) const {
    const double high = std::log(kCriterionOptions.max_bandwidth);
    const double step = std::log(kCriterionOptions.grid_ratio);
    if (is_local(problem_)) return descend_scalar(f, low, high, {start, best_}, step, resolution);
    return minimize_scalar(f, low, high, 2 + static_cast<int>((high - low) / step), resolution);
  }

  double compute_score(const Tuning& tuning) const {
    const VectorView z = problem_.get_smoothing_target();
    const double value =
        CriterionCurve(criterion_, smoother_hat_, z, z, tuning, scale_, is_local(problem_))(1);
    return double(z.size()) *
           (criterion_ == Criterion::kAicc ? value : std::log(std::max(value, 1e-300)));
  }

  const Problem& problem_;
  Criterion criterion_;
  HatOperator smoother_hat_;
  double scale_;
  double best_ = kInfinity;
};

double find_initial_bandwidth(const Problem& problem, const Tuning& tuning) {
  const double min_bandwidth = CriterionSearch::get_min_bandwidth(problem);
  if (!CriterionSearch::is_local(problem)) return std::sqrt(min_bandwidth) * 0.7;
  Spec spec = problem.spec;
  spec.shared_bandwidth = true;
  const Tuning automatic =
      select_automatically({spec, problem.training, problem.y, problem.model}, tuning);
  return std::clamp(automatic.bandwidth[0], min_bandwidth, kCriterionOptions.max_bandwidth);
}

}  // namespace

Tuning select_by_criterion(const Problem& problem, Criterion criterion, Tuning tuning) {
  const Spec& spec = problem.spec;
  // Under a robust loss, candidates share the weights and the scale of the best fit so far.
  const auto pilot = [&] {
    const ProgressScope progress(0.1);
    return spec.is_robust() ? fit_robust_smooth(problem, tuning) : SmoothFit{};
  };
  if (!spec.has_fixed_bandwidth()) {
    const bool per_variable = !spec.shared_bandwidth && tuning.bandwidth.size() > 1;
    tuning.bandwidth.setConstant(find_initial_bandwidth(problem, tuning));
    for (int rounds = spec.is_robust() ? 2 : 1; rounds > 0; --rounds) {
      CriterionSearch search(problem, criterion, pilot());
      {
        const ProgressScope progress(per_variable || rounds > 1 ? 0.35 : 0.9);
        search.select_shared(tuning);
      }
      if (per_variable && rounds == 1) search.select_per_variable(tuning);
    }
  }
  if (spec.has_free_mixing()) {
    const SmoothFit smooth = pilot();
    const HatOperator whole(spec, problem.training, problem.model.robust_weights,
                            smooth.robust_weights);
    const CriterionCurve curve(criterion, whole, problem.y, problem.model.residuals, tuning,
                               smooth.scale, CriterionSearch::is_local(problem));
    // Negated, so that a tie goes to the plain model.
    tuning.mixing =
        0 - minimize_scalar([&](double negated) { return curve(-negated); }, -1, 0, 11, 1e-4).at;
  }
  return tuning;
}

}  // namespace modelrobust
