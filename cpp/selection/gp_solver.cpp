#include "selection/gp_solver.hpp"

#include "selection/gp_experts.hpp"
#include "selection/gp_low_rank.hpp"
#include "selection/gp_search.hpp"
#include "smoothers/gp/options.hpp"
#include "support/parallel.hpp"

namespace modelrobust::gp {
namespace {

bool is_small(const Task& task) { return task.sample.size() <= kLargeDataOptions.max_exact_sites; }

// Exact leave-one-out errors give the robust weights, from the task's own start. So the result
// depends on the hyperparameters alone, and not on how they were found.
void solve_exactly(Task& task, Solution& solution) {
  Process& process = solution.process;
  Sample& sample = task.sample;
  const Vector& hyperparameters = process.hyperparameters;
  const double noise = hyperparameters[Layout::kNoise], site = hyperparameters[Layout::kSite];
  const bool has_smooth = hyperparameters[Layout::kJoint] > 0;
  if (has_smooth) {
    process.cosine_counts = process.basis.cosine_counts();
    process.centre_rows = task.site_rows;
  }
  const int max_rounds = has_smooth && sample.size() > kSearchOptions.second_size ? 3 : 8;
  for (int round = 1;; ++round) {
    process.site_variances = sample.compute_variances(noise, site);
    const SitePredictions left_out =
        Posterior(process, task.columns).solve(sample.means(), process);
    const Eigen::ArrayXd leverages =
        left_out.variances.array() / (left_out.variances + process.site_variances).array();
    process.edf = sum_reproducibly(leverages);
    solution.site_values =
        left_out.means.array() + leverages * (sample.means() - left_out.means).array();
    if (!task.is_robust || round == max_rounds) return;
    Sample earlier = sample;
    sample.reweight(left_out, noise, site, solution.rule);
    const auto before = earlier.robust_weights().array(), after = sample.robust_weights().array();
    // A small weight matters in proportion, since it multiplies a large error.
    if (((after - before).abs() / after.max(before).sqrt().max(1e-100)).maxCoeff() <
        kOutlierOptions.weight_tolerance) {
      sample = std::move(earlier);
      return;
    }
  }
}

void scale_smooth(double mixing, Process& process) {
  const Layout layout = process.basis.get_layout();
  process.hyperparameters[Layout::kJoint] *= mixing;
  process.hyperparameters.segment(layout.curves(), layout.numeric_count) *= mixing;
}

Solution adopt_candidate(const Task& task, const Candidate& candidate, double mixing) {
  Solution solution{Process(candidate.basis), candidate.rule, mixing};
  Vector& hyperparameters = solution.process.hyperparameters = candidate.hyperparameters;
  solution.process.site_rows = task.site_rows;
  // Without it, replicates are weighted as in least squares.
  if (hyperparameters[Layout::kSite] <
      kSearchOptions.min_site_ratio * hyperparameters[Layout::kNoise]) {
    hyperparameters[Layout::kSite] = 0;
  }
  scale_smooth(mixing, solution.process);
  return solution;
}

Solution solve_small(Task& task, Search& search, std::optional<double> requested_mixing) {
  search.grow(kSearchOptions.last_size);
  const Candidate &trend = search.trend(), &smooth = search.smooth();
  const double log_odds =
      compute_log_odds(search.get_log_bayes_factor(), task.columns.rows(), smooth.basis);
  double mixing = requested_mixing.value_or(compute_mixing(log_odds));
  const bool shares_basis = trend.basis.log_floors() == smooth.basis.log_floors();
  if (!requested_mixing && !shares_basis && mixing > 0) mixing = 1;
  Candidate chosen = mixing > 0 ? smooth : trend;
  if (mixing > 0 && shares_basis) {
    // What the smooth gives up returns to the noise and to the trend.
    const auto blend = [&](Index begin, Index count) {
      chosen.hyperparameters.segment(begin, count) +=
          (1 - mixing) * (trend.hyperparameters - smooth.hyperparameters).segment(begin, count);
    };
    const Layout layout = chosen.basis.get_layout();
    blend(0, Layout::kJoint);
    blend(layout.terms(), layout.term_count);
  }
  Solution solution = adopt_candidate(task, chosen, mixing);
  if (!requested_mixing && log_odds <= 0) {
    const double variance = sum_noise(trend.hyperparameters) - sum_noise(smooth.hyperparameters);
    solution.omitted_variance = std::max(variance, 0.0) / (1 + std::exp(-log_odds));
  }
  solve_given(task, solution);
  return solution;
}

// Returns the log Bayes factor for the smooth, if its variances were searched.
double solve_low_rank(Task& task, Solution& solution, Index max_inducing, const Prior* prior) {
  LowRankSolver solver(task, solution, max_inducing);
  double log_bayes_factor = kInfinity;
  for (int round = 0;; ++round) {
    const ProgressScope progress(0.4);
    solver.include_sites(task.sample.size());
    if (prior != nullptr && round == 0) {
      solver.search(*prior);
      log_bayes_factor = solver.test_smooth(*prior);
    }
    solver.solve();
    if (!task.is_robust || round == 3 || !solver.reweight()) return log_bayes_factor;
  }
}

Index count_inducing_points(const Task& task) {
  const auto& options = kLargeDataOptions;
  return std::clamp(Index(options.inducing_budget / double(task.sample.size())),
                    options.max_inducing_if_huge, options.max_inducing);
}

Solution solve_large(Task& task, Search& search, std::optional<double> mixing) {
  const auto& options = kLargeDataOptions;
  const auto solve_trend = [&] {
    Solution solution = adopt_candidate(task, search.trend(), 0);
    const Prior prior = search.make_candidate_prior(search.trend());
    solve_low_rank(task, solution, 0, &prior);
    return solution;
  };
  const Index dimension = search.smooth().basis.get_layout().dimension;
  if (options.sites_per_variable * dimension > kSearchOptions.first_size)
    search.grow(kSearchOptions.second_size, true);
  if (mixing == 0) return solve_trend();

  // A fit to some thousands of sites shows whether the joint term needs a finer search.
  Solution solution = adopt_candidate(task, search.smooth(), 1);
  const Prior prior = search.make_candidate_prior(search.smooth());
  if (task.is_robust)
    task.sample.admit_responses(solution.rule.limit, sum_noise(solution.process.hyperparameters));
  LowRankSolver pilot(task, solution, options.pilot_inducing);
  const Index pilot_size = std::max(options.pilot_sites, task.sample.size() / 16);
  pilot.include_sites(pilot_size);
  if (task.is_robust) {
    pilot.reweight_included_sites();
    pilot.include_sites(pilot_size);
  }
  pilot.search(prior);
  const bool needs_joint = pilot.test_joint_term(prior);
  if (task.is_robust) {
    pilot.solve();
    pilot.reweight();
  }
  if (needs_joint) {
    search.grow(kSearchOptions.last_size_if_large);
    const Vector pilot_values = std::move(solution.site_values);
    solution = adopt_candidate(task, search.smooth(), 1);
    if (task.is_robust && !solution.rule.mixture) {  // for a noise that is far below the pilot's
      task.sample.limit_gross_errors(pilot_values, solution.rule.limit,
                                     sum_noise(solution.process.hyperparameters), true);
    }
  }
  const double log_bayes_factor = solve_low_rank(
      task, solution, needs_joint ? count_inducing_points(task) : options.min_inducing, &prior);
  if (select_local_hyperparameters(task, solution)) {
    fit_local_experts(task, solution);
  } else if (!mixing &&
             compute_mixing(compute_log_odds(log_bayes_factor, task.sample.size(),
                                             solution.process.basis)) < 0.5 &&
             search.trend().basis.log_floors() == solution.process.basis.log_floors()) {
    return solve_trend();
  }
  solution.mixing = mixing.value_or(1);  // on this many rows the variances have adapted to it
  return solution;
}

}  // namespace

Vector predict_sites(const Task& task, const Process& process) {
  const MeanPredictor predictor(process, task.columns);
  return task.sample.size() == task.columns.rows()
             ? predictor.predict(task.columns)
             : predictor.predict(take_rows(task.columns, task.site_rows));
}

void solve_given(Task& task, Solution& solution) {
  solution.process.site_rows = task.site_rows;
  if (solution.rule.mixture) solution.rule.mixture.emplace();
  if (std::isfinite(solution.rule.limit))
    task.sample.admit_responses(solution.rule.limit, sum_noise(solution.process.hyperparameters));
  if (is_small(task)) return solve_exactly(task, solution);
  solve_low_rank(task, solution, count_inducing_points(task), nullptr);
  if (solution.process.local_hyperparameters.size() > 0) fit_local_experts(task, solution);
}

Solution solve_automatically(Task& task, std::optional<double> mixing) {
  Search search(task);
  return is_small(task) ? solve_small(task, search, mixing) : solve_large(task, search, mixing);
}

}  // namespace modelrobust::gp
